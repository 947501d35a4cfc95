import pytest

from hushkube.api.kinds import DEPLOYMENTS, PERSISTENT_VOLUME_CLAIMS, PODS, SERVICES
from hushkube.api.semantics.quota import in_scope, resource_counted_by, usage_of
from tests.rigs.workloads import claim, pod, pod_rule, workload

HUNGRY = pod(
    "p", container={"resources": {"requests": {"cpu": "1", "shop.test/gpu": "2"}, "limits": {"memory": "1Ki"}}}
)
FAST = "fast.storageclass.storage.k8s.io"


@pytest.mark.parametrize(
    ("kind", "obj", "expected"),
    [
        (DEPLOYMENTS, workload(1), {}),
        (PODS, HUNGRY, {"pods": 1, "cpu": 1, "requests.cpu": 1, "requests.shop.test/gpu": 2, "limits.memory": 1024}),
        (PODS, {**HUNGRY, "status": {"phase": "Failed"}}, {}),
        (
            SERVICES,
            {"spec": {"type": "NodePort", "ports": [{}, {}]}},
            {"services": 1, "services.nodeports": 2, "services.loadbalancers": 0},
        ),
        (
            PERSISTENT_VOLUME_CLAIMS,
            claim("c", "5", storageClassName="fast"),
            {
                "persistentvolumeclaims": 1,
                "requests.storage": 5,
                f"{FAST}/persistentvolumeclaims": 1,
                f"{FAST}/requests.storage": 5,
            },
        ),
    ],
)
def test_what_an_object_counts_for(kind, obj, expected):
    usage = usage_of(kind, obj)
    assert usage == {f"count/{kind.resource}": 1, **expected}
    assert {resource_counted_by(name) for name in usage} == {kind.resource}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopeName": "BestEffort"}, pod("p"), HUNGRY),
        ({"scopeName": "NotTerminating"}, pod("p"), pod("p", activeDeadlineSeconds=1)),
        (
            {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]},
            pod("p", priorityClassName="high"),
            HUNGRY,
        ),
        (
            {"scopeName": "CrossNamespacePodAffinity"},
            pod("p", affinity=pod_rule("podAffinity", namespaces=["x"])),
            pod("p", affinity=pod_rule("podAffinity")),
        ),
    ],
)
def test_scopes(scope, inside, outside):
    quota = {"spec": {"scopeSelector": {"matchExpressions": [{"operator": "Exists", **scope}]}}}
    assert in_scope(quota, PODS, inside)
    assert not in_scope(quota, PODS, outside) and not in_scope(quota, DEPLOYMENTS, workload(1))
