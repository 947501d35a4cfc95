"""HorizontalPodAutoscalers in both versions, and the Scale subresource."""

from hushkube.api.objects import EMPTY, Object, annotations_of
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Check, Draft, Faults, Rulebook
from hushkube.api.status import forbidden, invalid, required

book = Rulebook("autoscaling.v1")

v2 = Rulebook("autoscaling.v2")

_SOURCES = {
    name: name[0].lower() + name[1:] for name in ("ContainerResource", "External", "Object", "Pods", "Resource")
}
_CPU_AT_80 = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}},
}
_DOUBLE = {"type": "Percent", "value": 100, "periodSeconds": 15}
_BEHAVIOR: Object = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _DOUBLE],
    },
    "scaleDown": {"selectPolicy": "Max", "policies": [_DOUBLE]},
}


def _target_and_range(spec: Object) -> Faults:
    target = spec["scaleTargetRef"]
    api_version = target.get("apiVersion", "")
    if api_version.count("/") != 1 and target["kind"] != "ReplicationController":
        yield invalid("scaleTargetRef.apiVersion", api_version, "apiVersion must specify API group")
    if spec["maxReplicas"] < spec["minReplicas"]:
        yield invalid("maxReplicas", spec["maxReplicas"], "must be greater than or equal to `minReplicas`")


for version in (book, v2):
    version.defaults("HorizontalPodAutoscalerSpec", minReplicas=1)
    version.fields("HorizontalPodAutoscalerSpec", minReplicas=c.positive, maxReplicas=c.positive)
    version.check("HorizontalPodAutoscalerSpec")(_target_and_range)
    version.fields("HorizontalPodAutoscalerStatus", currentReplicas=c.non_negative, desiredReplicas=c.non_negative)
    version.fields("CrossVersionObjectReference", kind=c.path_segment, name=c.path_segment)

book.fields("ScaleSpec", replicas=c.non_negative)
book.fields("HorizontalPodAutoscalerSpec", targetCPUUtilizationPercentage=c.positive)

v2.defaults("HorizontalPodAutoscalerSpec", metrics=[_CPU_AT_80])
v2.free("HorizontalPodAutoscalerStatus", "currentMetrics conditions")
v2.free("MetricSpec", "type")
v2.fields("MetricSpec", type=c.demanded(c.one_of(*_SOURCES)))
v2.fields("MetricIdentifier", name=c.path_segment)
v2.fields("MetricTarget", averageUtilization=c.positive, value=c.positive_quantity, averageValue=c.positive_quantity)
v2.disabled("HPAScalingRules", "tolerance")
v2.fields(
    "HPAScalingRules", stabilizationWindowSeconds=c.between(0, 3600), selectPolicy=c.one_of("Disabled", "Max", "Min")
)
v2.free("HPAScalingPolicy", "type")
v2.fields("HPAScalingPolicy", type=c.one_of("Percent", "Pods"), value=c.positive, periodSeconds=c.between(1, 1800))


@v2.fill("HorizontalPodAutoscalerBehavior")
def _behavior(behavior: Draft) -> None:
    for direction, defaults in _BEHAVIOR.items():
        behavior[direction] = defaults | behavior.get(direction, EMPTY)


v2.keep_empty("HPAScalingRules", "policies")
v2.needed("HPAScalingRules", "policies")


@v2.check("HorizontalPodAutoscalerSpec")
def _scales_from_zero(spec: Object) -> Faults:
    if spec["minReplicas"] == 0 and not any(each["type"] in ("Object", "External") for each in spec["metrics"]):
        yield forbidden("metrics", "must specify at least one Object or External metric to support scaling to zero")


@v2.check("MetricSpec")
def _source_of_its_type(metric: Object) -> Faults:
    wanted = _SOURCES.get(metric["type"])
    given = [name for name in _SOURCES.values() if name in metric]
    if wanted and wanted not in metric:
        yield required(wanted, "must populate information for the given metric source")
    if len(given) > 1:
        yield from (forbidden(name, "must populate the given metric source only") for name in given if name != wanted)


@v2.check("MetricTarget")
def _target_type(target: Object) -> Faults:
    if target["type"] not in ("Utilization", "Value", "AverageValue"):
        yield invalid("type", target["type"], "must be either Utilization, Value, or AverageValue")


def _target(either: str, other: str = "") -> Check:
    def check(target: Object) -> Faults:
        if either not in target and other not in target:
            yield required(either, "must set a target")
        elif either in target and other in target:
            yield forbidden(other, f"may not be set together with {either}")

    return check


v2.fields("ResourceMetricSource ContainerResourceMetricSource", target=_target("averageUtilization", "averageValue"))
v2.fields("ExternalMetricSource", target=_target("averageValue", "value"))
v2.fields("PodsMetricSource", target=_target("averageValue"))
v2.fields("ObjectMetricSource", target=lambda target: () if "value" in target else _target("averageValue")(target))


@book.fill("HorizontalPodAutoscaler")
def _cpu_by_default(scaler: Draft) -> None:
    if "autoscaling.alpha.kubernetes.io/metrics" not in annotations_of(scaler):
        scaler["spec"] = {"targetCPUUtilizationPercentage": 80, **scaler["spec"]}
