from types import SimpleNamespace

import pytest

from hushkube.api.kinds import DAEMON_SETS, DEPLOYMENTS, PODS, STATEFUL_SETS
from hushkube.api.kinds import HORIZONTAL_POD_AUTOSCALERS as AUTOSCALERS
from hushkube.api.objects import find_condition, timestamp
from hushkube.controllers.podautoscaler import behavior, replicas
from hushkube.controllers.podautoscaler.replicas import MetricError, Sample, Target
from hushkube.registry.extensions import Extension, Verdict
from hushkube.testing import Cluster
from tests.rigs.bodies import define, definition
from tests.rigs.workloads import names, running_shop, said, template, workload

virtual_time = pytest.mark.virtual_time
NOW = 1_000_000


def running(name, age=3600, ready=True, since=None, phase="Running", **metadata):
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": timestamp(NOW - (since or age))}
    status = {"phase": phase, "startTime": timestamp(NOW - age), "conditions": [condition]}
    return {"metadata": {"name": name, **metadata}, "spec": template(cpu="100m")["spec"], "status": status}


@pytest.mark.parametrize(
    ("usages", "others", "wanted", "expected"),
    [
        ([100, 100], [], 50, 4),
        ([10, 10, 10, 10], [], 50, 1),
        ([55, 55], [], 50, 2),
        ([56, 56], [], 50, 3),
        ([45] * 10, [], 50, 10),
        ([44] * 10, [], 50, 9),
        ([34, 33, 33], [], 11, 9),  # the percentage is rounded down first
        ([10, 10, 10], [(running("x"), None)], 50, 3),  # a missing pod counts as fully used
        ([10, 10, 10], [(running("x"), None)], 200, 2),  # or as at the target, if that is higher
        ([80], [(running("x"), None)], 50, 2),  # and as idle on the way up, which turns the direction
        ([300], [(running("x"), None)], 50, 6),
        ([100], [(running("x", phase="Pending"), None)], 50, 2),
        ([10, 10], [(running("x", phase="Pending"), None)], 50, 1),
        ([100], [(running("x", age=60, ready=False), 900)], 50, 2),
        ([100], [(running("x", age=60, since=10), 900)], 50, 2),  # ready for less than the window
        ([100], [(running("x", age=60, since=20), 900)], 50, 20),
        ([100], [(running("x", ready=False), 900)], 50, 2),  # it has never been ready
        ([100], [(running("x", ready=False, since=5), 900)], 50, 20),
        ([50], [(running("x", deletionTimestamp="now"), 900), (running("y", phase="Failed"), 900)], 50, 3),
    ],
)
def test_the_replicas_that_a_utilization_calls_for(usages, others, wanted, expected):
    measured = [(running(str(number)), usage) for number, usage in enumerate(usages)] + others
    samples = {pod["metadata"]["name"]: Sample(usage, NOW, 15) for pod, usage in measured if usage is not None}
    target = Target(len(measured), len(measured), [pod for pod, _ in measured])
    assert replicas.for_utilization(target, samples, wanted, "cpu", "").replicas == expected


def test_a_request_is_that_of_the_containers_and_sidecars_or_of_the_pod():
    def utilization(container="", **spec):
        pod = running("a")
        target = Target(1, 1, [{**pod, "spec": {**pod["spec"], **spec}}])
        return replicas.for_utilization(target, {"a": Sample(100, NOW)}, 50, "cpu", container).utilization

    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "300m"}}}
    assert utilization(initContainers=[sidecar, {"name": "init"}]) == 25
    assert utilization("proxy", initContainers=[sidecar]) == 33
    assert utilization(resources={"requests": {"cpu": "1"}}) == 10
    with pytest.raises(MetricError, match="missing request for cpu in container proxy of Pod a"):
        utilization(initContainers=[{**sidecar, "resources": {}}])


def rules(select, *policies):
    listed = [{"type": kind, "value": value, "periodSeconds": 60} for kind, value in policies]
    return {"selectPolicy": select, "policies": listed}


@pytest.mark.parametrize(
    ("both", "changed", "wanted", "expected"),
    [
        (None, 0, 90, (20, "ScaleUpLimit")),
        (None, 0, 1, (2, "TooFewReplicas")),
        (rules("Max", ("Pods", 4), ("Percent", 15)), 0, 90, (14, "ScaleUpLimit")),
        (rules("Min", ("Pods", 4), ("Percent", 15)), 0, 90, (12, "ScaleUpLimit")),
        (rules("Max", ("Pods", 4), ("Percent", 15)), 0, 1, (6, "ScaleDownLimit")),
        (rules("Min", ("Pods", 4), ("Percent", 15)), 0, 1, (8, "ScaleDownLimit")),
        (rules("Max", ("Pods", 4)), +3, 90, (11, "ScaleUpLimit")),
        (rules("Max", ("Pods", 4)), +5, 90, (10, "ScaleUpLimit")),
        (rules("Max", ("Pods", 4)), -3, 90, (17, "ScaleUpLimit")),
        (rules("Max", ("Percent", 900)), 0, 90, (50, "TooManyReplicas")),
        (rules("Disabled", ("Pods", 4)), 0, 1, (10, "ScaleDownLimit")),
        (rules("Max", ("Pods", 4)), 0, 13, (13, "DesiredWithinRange")),
    ],
)
def test_how_far_ten_replicas_may_change(both, changed, wanted, expected):
    spec = {"minReplicas": 2, "maxReplicas": 50, "behavior": both and {"scaleUp": both, "scaleDown": both}}
    history = behavior.History(10, NOW - 100)
    history.change(7, NOW - 61)
    history.change(changed, NOW - 59)
    assert behavior.limited(spec, history, 10, wanted, NOW)[:2] == expected


def resource(name="cpu", **target):
    kind = "Utilization" if "averageUtilization" in target else "AverageValue"
    return {"type": "Resource", "resource": {"name": name, "target": {"type": kind, **target}}}


HALF = resource(averageUtilization=50)


def autoscaler(*metrics, name="web", api_version="apps/v1", kind="Deployment", **spec):
    target = {"apiVersion": api_version, "kind": kind, "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 10, "metrics": [*metrics] or [HALF], **spec}
    return {"apiVersion": "autoscaling/v2", "kind": AUTOSCALERS.name, "metadata": {"name": name}, "spec": spec}


def web(count, **usage):
    return workload(count, template(cpu="100m", hollow={name.replace("_", "-"): text for name, text in usage.items()}))


async def use(shop, cpu):
    for name in names(shop.all(PODS)):
        await shop.patch(PODS, name, {"metadata": {"annotations": {"hollow.hushkube.io/cpu-usage": cpu}}})


def size(shop, kind=DEPLOYMENTS):
    return shop.get(kind, "web")["spec"]["replicas"]


def verdicts(shop, name="web"):
    return [said(shop.get(AUTOSCALERS, name), kind) for kind in ("AbleToScale", "ScalingActive", "ScalingLimited")]


def message(shop, kind):
    return find_condition(shop.get(AUTOSCALERS, "web"), kind)["message"]


@virtual_time
async def test_it_scales_up_at_a_bounded_rate_and_down_after_five_minutes_and_is_silent_between():
    async with running_shop(hollow_nodes=2) as shop:
        await shop.create(DEPLOYMENTS, web(1, cpu_usage="400m"))
        await shop.create(AUTOSCALERS, autoscaler())
        assert size(shop) == 4
        assert verdicts(shop) == [("True", "SucceededRescale"), ("True", "ValidMetricFound"), ("True", "ScaleUpLimit")]
        [event] = shop.events("SuccessfulRescale")
        assert event["message"] == "New size: 4; reason: cpu resource utilization (percentage of request) above target"
        await shop.wait(15)
        assert size(shop) == 8
        await shop.wait(45)
        status = shop.status(AUTOSCALERS, "web")
        assert (status["currentReplicas"], status["desiredReplicas"]) == (10, 10) and "lastScaleTime" in status
        assert status["currentMetrics"][0]["resource"]["current"] == {"averageValue": "400m", "averageUtilization": 400}
        assert verdicts(shop)[2] == ("True", "TooManyReplicas")
        assert await shop.is_silent()
        await use(shop, "10m")
        await shop.wait(270)
        assert size(shop) == 10 and verdicts(shop)[0] == ("True", "ScaleDownStabilized")
        await shop.wait(45)
        assert size(shop) == 2


@virtual_time
async def test_a_steady_autoscaler_asks_for_no_write_and_one_that_is_deleted_leaves_no_timer():
    async with running_shop(hollow_nodes=1) as shop:
        count = shop.cluster.env.metrics.total
        own = {"client": "system:serviceaccount:kube-system:horizontal-pod-autoscaler"}
        await shop.create(DEPLOYMENTS, web(2, cpu_usage="50m"))
        await shop.create(AUTOSCALERS, autoscaler())
        await shop.create(AUTOSCALERS, autoscaler(name="lost", kind="StatefulSet"))
        await shop.wait(600)
        assert count("hushkube_local_requests_total", verb="PATCH", **own) == 2
        for name in ("web", "lost"):
            await shop.delete(AUTOSCALERS, name)
        before = count("workqueue_adds_total", name="PodAutoscalers")
        await shop.wait(600)
        assert count("workqueue_adds_total", name="PodAutoscalers") == before


@virtual_time
async def test_behavior_sets_the_windows_and_the_rates():
    async with running_shop(hollow_nodes=1) as shop:
        up = {**rules("Max", ("Pods", 2)), "stabilizationWindowSeconds": 40}
        down = {**rules("Max", ("Pods", 1)), "stabilizationWindowSeconds": 0}
        await shop.create(DEPLOYMENTS, web(1, cpu_usage="1"))
        await shop.create(AUTOSCALERS, autoscaler(behavior={"scaleUp": up, "scaleDown": down}))
        await shop.wait(35)
        assert size(shop) == 1 and verdicts(shop)[0] == ("True", "ScaleUpStabilized")
        await shop.wait(60)
        assert size(shop) == 3
        await shop.wait(30)
        assert size(shop) == 5
        await shop.wait(60)
        await shop.set(AUTOSCALERS, "web", metrics=[resource(averageValue="100")])
        await shop.wait(180)
        assert 1 < size(shop) < 5 and verdicts(shop)[2] == ("True", "ScaleDownLimit")


@virtual_time
@pytest.mark.parametrize(
    ("count", "expected", "active"), [(0, 0, ("False", "ScalingDisabled")), (1, 2, None), (12, 10, None)]
)
async def test_a_target_outside_the_range_needs_no_metrics(count, expected, active):
    async with running_shop() as shop:
        await shop.create(DEPLOYMENTS, web(count))
        await shop.create(AUTOSCALERS, autoscaler(minReplicas=2))
        assert size(shop) == expected and verdicts(shop)[1] == active


@virtual_time
async def test_one_container_can_decide_and_so_can_memory():
    async with running_shop(hollow_nodes=1) as shop:
        pods = template(cpu="100m", hollow={"cpu-usage": "150m", "cpu-usage.proxy": "0", "memory-usage": "100Mi"})
        pods["spec"]["containers"].append({"name": "proxy", "image": "proxy"})
        await shop.create(STATEFUL_SETS, workload(1, pods))
        of_app = {"type": "ContainerResource", "containerResource": {**HALF["resource"], "container": "app"}}
        await shop.create(AUTOSCALERS, autoscaler(of_app, resource("memory", averageValue="100Mi"), kind="StatefulSet"))
        assert size(shop, STATEFUL_SETS) == 3
        cpu, memory = shop.status(AUTOSCALERS, "web")["currentMetrics"]
        assert cpu["containerResource"]["container"] == "app"
        assert memory["resource"]["current"] == {"averageValue": "200Mi"}


@virtual_time
async def test_a_custom_resource_is_scaled_once_it_has_a_selector():
    body = definition()
    body["spec"]["versions"][0]["subresources"]["scale"]["labelSelectorPath"] = ".status.pods"
    async with running_shop(hollow_nodes=1) as shop:
        [kind] = await define(shop.cluster, body)
        await shop.create(DEPLOYMENTS, web(1, cpu_usage="150m"))
        await shop.create(kind, {"metadata": {"name": "web"}, "spec": {"size": 1}})
        await shop.create(AUTOSCALERS, autoscaler(api_version=kind.api_version, kind=kind.name))
        assert verdicts(shop)[1] == ("False", "InvalidSelector")
        await shop.patch(kind, "web", {"status": {"size": 1, "pods": "app=web"}}, "status")
        await shop.wait(15)
        assert shop.get(kind, "web")["spec"]["size"] == 3


@virtual_time
@pytest.mark.parametrize(
    ("kind", "why"),
    [
        ("Deployment", 'deployments.apps "web" not found'),
        ("DaemonSet", "the server could not find the requested resource"),
        ("Deploymnet", 'no matches for kind "Deploymnet" in group "apps"'),
    ],
)
async def test_a_target_without_a_scale_is_told_of_once(kind, why):
    async with running_shop() as shop:
        await shop.create(DAEMON_SETS, workload())
        await shop.create(AUTOSCALERS, autoscaler(kind=kind))
        assert verdicts(shop) == [("False", "FailedGetScale"), None, None]
        assert [event["message"] for event in shop.events("FailedGetScale")] == [why]
        assert await shop.is_silent()


@virtual_time
async def test_two_autoscalers_of_the_same_pods_both_stop():
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DEPLOYMENTS, web(2, cpu_usage="50m"))
        for name in ("web", "other"):
            await shop.create(AUTOSCALERS, autoscaler(name=name))
        await use(shop, "100m")
        await shop.wait(30)
        assert size(shop) == 2 and verdicts(shop)[1] == verdicts(shop, "other")[1] == ("False", "AmbiguousSelector")
        await shop.delete(AUTOSCALERS, "other")
        await shop.wait(15)
        assert size(shop) == 4


def custom(kind, field, amount, **more):
    target = {"type": field[0].upper() + field[1:], field: amount}
    metric = {"name": "jobs", "selector": {"matchLabels": {"queue": "a"}}}
    return {"type": kind, kind.lower(): {"metric": metric, "target": target, **more}}


SERVICE = {"describedObject": {"apiVersion": "v1", "kind": "Service", "name": "front"}}
NAMESPACE = {"describedObject": {"apiVersion": "v1", "kind": "Namespace", "name": "shop"}}
CUSTOM = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop"
EXTERNAL = "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/jobs"


def adapt(shop, answer):
    """Stands for an adapter, and returns the list of what it is asked."""
    asked = []

    async def read(path, query):
        asked.append((path, query))
        return answer

    client = SimpleNamespace(read=read, release=lambda informer: None)
    for group, version in (("custom.metrics.k8s.io", "v1beta2"), ("external.metrics.k8s.io", "v1beta1")):
        spec = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100}
        extension = Extension({"spec": spec}, Verdict(True, "Passed", ""), [], client)
        shop.cluster.registry.catalog.extensions[group, version] = extension
    return asked


@virtual_time
@pytest.mark.parametrize(
    ("metric", "path", "query", "expected", "current"),
    [
        (custom("Pods", "averageValue", "20"), f"{CUSTOM}/pods/*/jobs", {"labelSelector": "app=web"}, 3, "30"),
        (custom("Object", "value", "15", **SERVICE), f"{CUSTOM}/services/front/jobs", {}, 4, "30"),
        (custom("Object", "averageValue", "10", **NAMESPACE), f"{CUSTOM}/metrics/jobs", {}, 3, "15"),
        (custom("External", "value", "40"), EXTERNAL, None, 3, "60"),
        (custom("External", "averageValue", "15"), EXTERNAL, None, 4, "30"),
        (custom("External", "averageValue", "28"), EXTERNAL, None, 2, "30"),
    ],
)
async def test_custom_and_external_metrics_are_read_from_their_apis(metric, path, query, expected, current):
    async with running_shop(hollow_nodes=1) as shop:
        await shop.create(DEPLOYMENTS, web(2))
        items = [{"describedObject": {"name": name}, "value": "30"} for name in names(shop.all(PODS))]
        asked = adapt(shop, {"items": items})
        await shop.create(AUTOSCALERS, autoscaler(metric))
        selectors = {"labelSelector": "queue=a"} if query is None else {**query, "metricLabelSelector": "queue=a"}
        assert asked == [(path, selectors)] and size(shop) == expected
        [status] = shop.status(AUTOSCALERS, "web")["currentMetrics"]
        assert [*status[metric["type"].lower()]["current"].values()] == [current]


@virtual_time
@pytest.mark.parametrize(
    ("metric", "answer", "why"),
    [
        (custom("Pods", "averageValue", "1"), None, "no custom metrics API (custom.metrics.k8s.io) registered"),
        (custom("Object", "value", "1", **SERVICE), {"items": []}, "no metrics returned from custom metrics API"),
        (custom("External", "value", "1"), None, "the server could not find the requested resource"),
        (custom("External", "value", "1"), {"items": [{"value": "many"}]}, "cannot be read"),
    ],
)
async def test_while_a_metric_cannot_be_read_the_others_may_only_scale_up(metric, answer, why):
    async with running_shop(hollow_nodes=1) as shop:
        if answer:
            adapt(shop, answer)
        await shop.create(DEPLOYMENTS, web(2, cpu_usage="0"))
        await shop.create(AUTOSCALERS, autoscaler(metric, HALF))
        assert verdicts(shop)[1] == ("False", f"FailedGet{metric['type']}Metric")
        assert why in message(shop, "ScalingActive")
        assert await shop.is_silent() and size(shop) == 2
        await use(shop, "100m")
        await shop.wait(15)
        assert size(shop) == 4


def test_it_obeys_advance():
    with Cluster() as cluster:
        cluster.apply({"apiVersion": "apps/v1", "kind": "Deployment", **web(1, cpu_usage="500m")})
        cluster.apply(autoscaler(maxReplicas=30))
        cluster.advance(seconds=90)
        assert cluster.get("deployment/web")["status"]["readyReplicas"] == 30
        cluster.apply(autoscaler(resource(averageValue="1000"), maxReplicas=30))
        cluster.advance(seconds=120)
        assert cluster.get("deployment/web")["spec"]["replicas"] == 30
        cluster.advance(seconds=210)
        assert cluster.get("deployment/web")["spec"]["replicas"] == 1
