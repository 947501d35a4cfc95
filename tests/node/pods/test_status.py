import pytest

from hushkube.node.pods.states import Admitted, ContainerRecord
from hushkube.node.pods.status import lifecycle_status
from hushkube.node.sandbox.specs import ContainerRole, containers_of
from hushkube.node.status.merge import merge_pod_status

THEN = "2001-01-01T00:00:00Z"
NOW = "1970-01-01T00:00:00Z"
ENDED = {"exitCode": 1, "reason": "Error", "containerID": "x://0", "startedAt": THEN, "finishedAt": None}
USUAL = {
    "name": "main",
    "image": "i",
    "imageID": "",
    "ready": False,
    "started": False,
    "restartCount": 1,
    "lastState": {},
}


@pytest.mark.parametrize(
    ("fields", "alive"),
    [
        ({"state": {"waiting": {"reason": "ContainerCreating"}}}, False),
        ({"state": {"waiting": {"reason": "ContainerCreating"}}, "containerID": "x://1"}, True),
        (
            {
                "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                "containerID": "x://0",
                "lastState": {"terminated": ENDED},
            },
            False,
        ),
        ({"state": {"running": {"startedAt": THEN}}, "containerID": "x://1", "started": True, "ready": True}, True),
        ({"state": {"terminated": ENDED}, "containerID": "x://0"}, False),
    ],
)
def test_a_container_is_read_back_from_its_status(fields, alive):
    record = ContainerRecord({"name": "main"}, ContainerRole.MAIN, USUAL | fields)
    assert (record.status(initialized=True), record.alive) == (USUAL | fields, alive)


def test_as_with_the_kubelet_only_the_main_statuses_are_sorted_by_name():
    pod = {"spec": {"initContainers": [{"name": "z"}, {"name": "y"}], "containers": [{"name": "b"}, {"name": "a"}]}}
    status = lifecycle_status(
        pod, Admitted(), [ContainerRecord(*each) for each in containers_of(pod)], has_sandbox=False
    )
    assert [each["name"] for each in status["initContainerStatuses"] + status["containerStatuses"]] == list("zyab")


@pytest.mark.parametrize(("owned", "since"), [({}, THEN), ({"reason": "Other"}, THEN), ({"status": "True"}, NOW)])
def test_a_condition_has_a_new_time_only_when_its_status_changes(owned, since):
    ready = {"type": "Ready", "status": "False"}
    foreign = {"type": "x.io/other", "status": "True"}
    current = {"conditions": [foreign, ready | {"lastProbeTime": None, "lastTransitionTime": THEN}]}
    merged = merge_pod_status(current, {"conditions": [ready | owned]}, 0)
    assert merged["conditions"] == [foreign, ready | owned | {"lastProbeTime": None, "lastTransitionTime": since}]


def test_a_node_that_is_back_takes_away_the_word_that_it_was_lost():
    lost = {"phase": "Unknown", "reason": "NodeLost", "message": "gone", "qosClass": "BestEffort"}
    assert merge_pod_status(lost, {"phase": "Running"}, 0) == {"phase": "Running", "qosClass": "BestEffort"}
