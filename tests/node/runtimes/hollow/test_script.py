import pytest

from hushkube.node.runtimes.hollow.script import JOB_RUN_TIME, HollowScript, script_of
from hushkube.node.sandbox.protocol import Blocked
from tests.rigs.nodes import hollow

JOB = [{"kind": "Job", "controller": True}]
SPEC = {"initContainers": [{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}]}


def pod(owners=(), **script):
    return {"metadata": {"annotations": hollow(**script), "ownerReferences": owners}, "spec": SPEC}


@pytest.mark.parametrize(
    ("given", "container", "expected"),
    [
        (pod(), "main", HollowScript()),
        (pod(JOB), "main", HollowScript(run_time=JOB_RUN_TIME)),
        (pod(JOB, run_time="forever"), "main", HollowScript()),
        (pod(JOB), "sidecar", HollowScript()),
        (pod(exit_code=2), "main", HollowScript(run_time=JOB_RUN_TIME, exit_code=2)),
        (pod(run_time="1h", exit_code=2), "init", HollowScript(run_time=0)),
        (pod(run_time="1m30s", run_time__other=1), "main", HollowScript(run_time=90)),
        (pod(run_time="1m", run_time__main="250ms"), "main", HollowScript(run_time=0.25)),
        (pod(fail_probes="startup, preStop"), "main", HollowScript(failing=frozenset(["startup", "preStop"]))),
    ],
)
def test_annotations_and_owners_decide_what_a_container_does(given, container, expected):
    assert script_of(given, container) == expected


@pytest.mark.parametrize(
    "script",
    [
        {"run_time": "soon"},
        {"stop_time": -1},
        {"start_delay": ""},
        {"exit_code": 256},
        {"fail_probes": "all"},
        {"fail_pull": "yes"},
        {"runtime": 1},
    ],
)
def test_a_bad_annotation_is_named(script):
    with pytest.raises(Blocked, match=next(iter(hollow(**script)))):
        script_of(pod(**script), "main")
