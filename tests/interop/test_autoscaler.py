"""Upstream's autoscaler and ours, each on a cluster with the same hollow pods, come to rest at the same statuses."""

from contextlib import ExitStack

from hushkube.api.kinds import DEPLOYMENTS, HORIZONTAL_POD_AUTOSCALERS, PODS
from tests.rigs.process import Hushkube, Process
from tests.rigs.programs import program
from tests.rigs.waiting import until
from tests.rigs.workloads import template, workload

AUTOSCALERS = HORIZONTAL_POD_AUTOSCALERS.path("default")
HALF = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}
CPU = {"type": "Resource", "resource": HALF}
MEMORY = {"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Mi"}}}
JOBS = {"metric": {"name": "jobs"}, "target": {"type": "AverageValue", "averageValue": "1"}}
SERVICE = {"describedObject": {"apiVersion": "v1", "kind": "Service", "name": "front"}}
AT_ONCE = {"scaleDown": {"stabilizationWindowSeconds": 0}}
SLOWLY = {"scaleUp": {"policies": [{"type": "Percent", "value": 30, "periodSeconds": 1800}]}}
CASES = {  # the replicas at first, the CPU that each uses and requests, and the autoscaler's spec
    "up": (1, "400m", "100m", {}),
    "tolerated": (2, "55m", "100m", {}),
    "stabilized": (3, "1m", "100m", {}),
    "down": (3, "1m", "100m", {"behavior": AT_ONCE, "minReplicas": 2}),
    "slowly": (2, "400m", "100m", {"behavior": SLOWLY}),
    "disabled": (0, "1m", "100m", {}),
    "no-request": (1, "1m", None, {}),
    "memory": (1, "1m", "100m", {"metrics": [CPU, MEMORY]}),
    "container": (
        1,
        "50m",
        "100m",
        {"metrics": [{"type": "ContainerResource", "containerResource": {**HALF, "container": "app"}}]},
    ),
    "no-container": (
        1,
        "50m",
        "100m",
        {"metrics": [{"type": "ContainerResource", "containerResource": {**HALF, "container": "x"}}]},
    ),
    "pods": (2, "1m", "100m", {"metrics": [{"type": "Pods", "pods": JOBS}, CPU]}),
    "object": (2, "50m", "100m", {"metrics": [CPU, {"type": "Object", "object": JOBS | SERVICE}]}),
    "only-object": (2, "50m", "100m", {"metrics": [{"type": "Object", "object": JOBS | SERVICE}]}),
    "external": (1, "1m", "100m", {"metrics": [{"type": "External", "external": JOBS}]}),
}


def fill(cluster):
    api = cluster.api()
    for name, (replicas, usage, request, _) in CASES.items():
        pods = template(name, cpu=request, hollow={"cpu-usage": usage, "memory-usage": "3Mi"})
        api.create(DEPLOYMENTS.path("default"), workload(replicas, pods, name))
    cluster.kubectl("wait", "deployments", "--all", "--for=condition=Available")
    for name, (*_, spec) in CASES.items():
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        spec = {"scaleTargetRef": target, "maxReplicas": 6, "metrics": [CPU], **spec}
        api.create(AUTOSCALERS, {"metadata": {"name": name}, "spec": spec})


def statuses(cluster):
    """Without times, and with pods' names taken out of the messages."""
    api = cluster.api()
    pods = [pod["metadata"]["name"] for pod in api.items(PODS.path())]
    found = {}
    for autoscaler in api.items(AUTOSCALERS):
        status = autoscaler["status"]
        status["lastScaleTime"] = "lastScaleTime" in status
        for condition in status.get("conditions", ()):
            del condition["lastTransitionTime"]
            for name in pods:
                condition["message"] = condition["message"].replace(name, "POD")
        found[autoscaler["metadata"]["name"]] = status
    return found


def test_the_statuses_are_the_same(tmp_path):
    flags = "--store", "memory", "--hollow-nodes", "1"
    with ExitStack() as stack:
        ours = stack.enter_context(Hushkube(tmp_path / "ours", *flags, "--testing"))
        theirs = stack.enter_context(
            Hushkube(tmp_path / "theirs", *flags, "--controllers", "*,-horizontalpodautoscaling")
        )
        options = "--controllers=horizontalpodautoscaling", "--horizontal-pod-autoscaler-sync-period=500ms"
        usual = f"--kubeconfig={theirs.kubeconfig}", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000"
        manager = Process([program("kube-controller-manager"), *usual, *options], tmp_path / "manager.log")
        manager.start()
        stack.callback(manager.kill)
        fill(ours)
        fill(theirs)
        ours.api().create("/hushkube/v1/testing/advance", {"seconds": 60})
        expected = statuses(ours)

        def are_alike():
            assert statuses(theirs) == expected
            return True

        until(are_alike, every=0.5)
