import subprocess
import sys
from pathlib import Path

import pytest

from hushkube.api import kinds
from hushkube.api.builtin.conversion import convert
from hushkube.api.builtin.strategy import conform_body, strategy_for, validate_body
from hushkube.api.status import BadRequest
from tests.api.samples import REMOVE, SAMPLES, changed, faults, kind_of, sample, sample_id, write

ROOT = Path(__file__).parents[2]
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "a"},
    "spec": {"containers": [{"name": "a", "image": "a"}]},
}


@pytest.mark.parametrize("obj", SAMPLES, ids=sample_id)
def test_conforming_a_stored_object_again_gives_the_very_same_object(obj):
    stored = write(obj)
    rules = strategy_for(kind_of(obj))
    assert rules.conform(stored, None) == (stored, [])
    assert rules.conform(stored, None).obj is stored


def test_a_pod_is_stored_as_upstream_spells_it():
    body = changed(POD, "spec.containers.0.resources", {"limits": {"cpu": 0.5, "memory": "1024Mi"}})
    pod = write({**body, "spec": {**body["spec"], "hostPID": False, "volumes": [], "nodeName": None}})
    amounts = {"cpu": "500m", "memory": "1Gi"}
    assert pod["spec"]["containers"][0]["resources"] == {"limits": amounts, "requests": amounts}
    assert not pod["spec"].keys() & {"hostPID", "volumes", "nodeName"} and pod["spec"]["securityContext"] == {}
    assert pod["status"] == {"phase": "Pending", "qosClass": "Guaranteed"}


def test_a_status_write_shares_all_else_and_spells_times_in_utc():
    pod = write(POD)
    condition = {"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-02T04:04:05.5+01:00"}
    new = write(changed(changed(pod, "status.conditions", [condition]), "spec.hostname", "b"), pod, "status")
    assert new["spec"] is pod["spec"] and new["metadata"]["generation"] == 1
    assert new["status"]["conditions"] == [
        {**condition, "lastTransitionTime": "2025-01-02T03:04:05Z", "lastProbeTime": None}
    ]


def test_replicas_share_the_defaulted_parts_of_their_template():
    body = changed(POD, "spec.containers.0.resources", {"limits": {"cpu": "1"}})
    first, second = (write(changed(body, "metadata.name", name)) for name in "ab")
    assert first["spec"]["containers"] is second["spec"]["containers"]


@pytest.mark.parametrize(
    ("image", "policy"),
    [
        ("a", "Always"),
        ("a:latest", "Always"),
        ("host:1/a", "Always"),
        ("a:1", "IfNotPresent"),
        ("a@sha256:1", "IfNotPresent"),
    ],
)
def test_the_pull_policy_follows_the_tag(image, policy):
    assert write(changed(POD, "spec.containers.0.image", image))["spec"]["containers"][0]["imagePullPolicy"] == policy


@pytest.mark.parametrize(
    ("kind", "path", "value", "field"),
    [
        ("Pod", "spec.containers.0.name", 1, "spec.containers[0].name"),
        ("Pod", "spec.containers.0.ports.0.containerPort", 2**31, "spec.containers[0].ports[0].containerPort"),
        ("Pod", "spec.containers.0.resources.limits.cpu", "lots", "spec.containers[0].resources.limits.cpu"),
        ("Pod", "spec.hostPID", 1, "spec.hostPID"),
        ("Pod", "spec.volumes", {}, "spec.volumes"),
        ("Pod", "status.startTime", "2025-02-30T00:00:00Z", "status.startTime"),
        ("Deployment", "spec.replicas", True, "spec.replicas"),
        ("Secret", "data.a", "not base64", "data.a"),
    ],
)
def test_a_wrong_type_is_a_bad_request_that_names_the_field(kind, path, value, field):
    with pytest.raises(BadRequest) as refusal:
        write(changed(sample(kind), path, value))
    assert field in refusal.value.message and refusal.value.details["causes"][0]["field"] == field


def test_unknown_fields_are_dropped_and_listed():
    body = changed(changed(POD, "spec.containers.0.imag", "a"), "extra", None)
    obj, unknown = strategy_for(kinds.PODS).conform(body, None)
    assert unknown == ["spec.containers[0].imag", "extra"] and "imag" not in obj["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("kind", "path", "value", "expected"),
    [
        ("ConfigMap", "metadata.name", "A", {"metadata.name": "Invalid"}),
        ("ConfigMap", "data.big", "x" * (1 << 20), {"[]": "TooLong"}),
        ("ConfigMap", "metadata.finalizers", ["mine"], {"metadata.finalizers[0]": "Invalid"}),
        (
            "Pod",
            "spec.containers",
            [None],
            {"spec.containers[0].name": "Required", "spec.containers[0].image": "Required"},
        ),
        ("Pod", "spec.volumes.0.name", "other", {"spec.containers[0].volumeMounts[0].name": "NotFound"}),
        ("Pod", "spec.containers.0.resources.requests.cpu", 1, {"spec.containers[0].resources.requests": "Invalid"}),
        ("Pod", "spec.containers.0.readinessProbe", {}, {"spec.containers[0].readinessProbe": "Required"}),
        (
            "Deployment",
            "spec.strategy.rollingUpdate.maxSurge",
            "x",
            {"spec.strategy.rollingUpdate.maxSurge": "Invalid"},
        ),
        ("Deployment", "spec.template.metadata.labels.app", "x", {"spec.template.metadata.labels": "Invalid"}),
        (
            "ReplicationController",
            "spec.template.spec.restartPolicy",
            "Never",
            {"spec.template.spec.restartPolicy": "NotSupported"},
        ),
        ("Service", "spec.ports.1.name", REMOVE, {"spec.ports[1].name": "Required"}),
        ("CronJob", "spec.schedule", "61 * * * *", {"spec.schedule": "Invalid"}),
        ("CronJob", "spec.schedule", "0 0 31 2 *", {}),
        ("CronJob", "spec.timeZone", "../Paris", {"spec.timeZone": "Invalid"}),
        ("PodDisruptionBudget", "spec.minAvailable", "101%", {"spec.minAvailable": "Invalid"}),
        ("RoleBinding", "roleRef.kind", "Pod", {"roleRef.kind": "NotSupported"}),
    ],
    ids=lambda value: "removed" if type(value) is object else str(value)[:30],
)
def test_a_create_is_refused_with_the_path_of_each_fault(kind, path, value, expected):
    assert faults(changed(sample(kind), path, value)) == expected


@pytest.mark.parametrize(
    ("kind", "path", "value", "expected"),
    [
        ("Pod", "spec.containers.0.image", "shop:2", {}),
        ("Pod", "spec.containers.0.command", ["bash"], {"spec": "Forbidden"}),
        ("Pod", "spec.activeDeadlineSeconds", 101, {"spec.activeDeadlineSeconds": "Invalid"}),
        ("Pod", "spec.nodeSelector.more", "a", {}),
        ("Secret", "data.more", "eA==", {"data": "Forbidden"}),
        ("Deployment", "spec.selector.matchExpressions", REMOVE, {"spec.selector": "Invalid"}),
        ("StatefulSet", "spec.serviceName", "other", {"spec": "Forbidden"}),
        ("Job", "spec.template.spec.nodeSelector", {"a": "b"}, {}),
        ("Job", "spec.template.spec.containers.0.image", "b", {"spec.template": "Invalid"}),
        ("PersistentVolumeClaim", "spec.resources.requests.storage", "2Gi", {"spec": "Forbidden"}),
    ],
)
def test_what_an_update_may_change(kind, path, value, expected):
    stored = write(sample(kind))
    assert faults(changed(stored, path, value), stored) == expected


def test_resize_takes_only_resources_and_keeps_the_class():
    pod = write(sample("Pod"))
    body = changed(changed(pod, "spec.containers.0.resources.limits.cpu", "2"), "spec.hostname", "other")
    resized = write(body, pod, "resize")
    assert resized["spec"] == changed(pod["spec"], "containers.0.resources.limits.cpu", "2")
    plain = write(POD)
    assert faults(changed(plain, "spec.containers.0.resources.requests.cpu", "1"), plain, "resize") == {
        "spec": "Invalid"
    }


def test_an_ephemeral_container_can_be_added_and_never_removed():
    pod = write(POD)
    debugged = write(
        changed(pod, "spec.ephemeralContainers", [{"name": "b", "image": "b"}]), pod, "ephemeralcontainers"
    )
    assert debugged["metadata"]["generation"] == 2
    assert faults(pod, debugged, "ephemeralcontainers") == {"spec.ephemeralContainers": "Forbidden"}


def test_a_body_that_is_not_stored_is_conformed_and_validated():
    request = conform_body("authentication.k8s.io/v1", "TokenRequest", {"spec": {}}).obj
    assert request["spec"]["expirationSeconds"] == 3600 and not validate_body(request)
    scale = conform_body("autoscaling/v1", "Scale", {"spec": {"replicas": -1}}).obj
    assert [fault.field for fault in validate_body(scale)] == ["spec.replicas"]
    assert (
        conform_body("v1", "DeleteOptions", {"apiVersion": "apps/v1", "gracePeriodSeconds": 0}).obj[
            "gracePeriodSeconds"
        ]
        == 0
    )


@pytest.mark.parametrize(
    ("name", "other"), [("Event", kinds.EVENTS_V1), ("HorizontalPodAutoscaler", kinds.HORIZONTAL_POD_AUTOSCALERS_V1)]
)
def test_conversion_loses_nothing(name, other):
    stored = write(
        changed(sample(name), "spec.metrics", sample(name)["spec"]["metrics"][::-1])
        if "spec" in sample(name)
        else sample(name)
    )
    shown = convert(stored, other.stored_as, other)
    assert shown["apiVersion"] == other.api_version and convert(shown, other, other.stored_as) == stored


def test_only_a_write_that_sets_an_inert_field_is_warned():
    rules = strategy_for(kinds.PERSISTENT_VOLUMES)
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/srv"}}
    plain = {**sample("PersistentVolume"), "spec": spec}
    volume = write({**plain, "spec": {**spec, "hostPath": None, "nfs": {"server": "a", "path": "/"}}})
    assert [warning.split()[0] for warning in rules.warnings(volume, None)] == ["spec.nfs"]
    assert not rules.warnings(volume, volume)
    assert not rules.warnings(write(plain), None)


def test_the_page_of_kinds_is_current():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/generate_kinds_page.py", "--print"], text=True)
    assert page == (ROOT / "docs/reference/kinds.md").read_text(), "run scripts/generate_kinds_page.py"


def test_the_rules_of_every_kind_need_no_heavy_library():
    script = (
        "import sys; from hushkube.api.kinds import BUILT_IN; from hushkube.api.builtin.strategy import strategy_for; "
        "import hushkube.api.codecs.yaml; [strategy_for(kind) for kind in BUILT_IN]; "
        "print(sorted(sys.modules.keys() & {'yaml', 're2', 'hushkube.api.cel', 'cryptography'}))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_pods_own_requests_default_to_its_containers_or_else_to_its_limits():
    body = changed(POD, "spec.resources", {"limits": {"cpu": "1", "memory": "1Gi"}})
    pod = write(changed(body, "spec.containers.0.resources.requests.cpu", "100m"))
    assert pod["spec"]["resources"]["requests"] == {"cpu": "100m", "memory": "1Gi"}
    assert faults(changed(pod, "spec.resources.requests.cpu", "50m")) == {"spec.resources.requests[cpu]": "Invalid"}


@pytest.mark.parametrize(
    ("expression", "is_valid"),
    [("params.a == variables.b", False), ("semver(object.a).major() == 1", True), ("param.a", False), ("1 +", False)],
)
def test_a_policys_expressions_are_compiled(expression, is_valid):
    policy = changed(sample("ValidatingAdmissionPolicy"), "spec.validations.0.expression", expression)
    assert faults(policy) == ({} if is_valid else {"spec.validations[0].expression": "Invalid"})
