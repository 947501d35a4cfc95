"""Who owns the replica count after a write to `scale`."""

import pytest

from tests.rigs.bodies import named, pod

APPLY = {"Content-Type": "application/apply-patch+yaml"}
SPEC = {"replicas": 1, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]}}
CONTROLLER = {"apiVersion": "v1", "kind": "ReplicationController", **named("a", ""), "spec": SPEC}


def scale(replicas):
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", **named("a", ""), "spec": {"replicas": replicas}}


@pytest.fixture
def path(api, ns):
    path = f"/api/v1/namespaces/{ns}/replicationcontrollers/a"
    api.call("PATCH", path, CONTROLLER, APPLY, fieldManager="chart")
    return path


def test_an_applied_scale_conflicts_until_forced(api, path):
    refusal = api.request("PATCH", f"{path}/scale", scale(2), APPLY, fieldManager="scaler")
    assert (refusal.code, refusal.json["details"]["causes"][0]["field"]) == (409, ".spec.replicas")
    api.call("PATCH", f"{path}/scale", scale(2), APPLY, fieldManager="scaler", force="true")
    stored = api.get(path)
    (entry,) = (each for each in stored["metadata"]["managedFields"] if each["manager"] == "scaler")
    assert (entry["operation"], entry["subresource"], entry["fieldsV1"]) == (
        "Apply",
        "scale",
        {"f:spec": {"f:replicas": {}}},
    )
    assert stored["spec"]["replicas"] == 2


@pytest.mark.parametrize(("replicas", "code"), [(2, 409), (0, 200)])
def test_scaling_takes_the_count_from_its_applier_unless_it_is_zero(api, path, replicas, code):
    api.call("PUT", f"{path}/scale", scale(replicas))
    assert api.request("PATCH", path, CONTROLLER, APPLY, fieldManager="chart").code == code


def test_a_scale_has_a_table(api, path):
    table = api.call("GET", f"{path}/scale", headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"})
    assert [column["name"] for column in table["columnDefinitions"]] == ["Name", "Desired", "Available", "Age"]
    assert table["rows"][0]["cells"][:2] == ["a", 1]
