"""How many replicas one metric calls for. No I/O.

Amounts are in thousandths. The rounding, and the use of floating point, are upstream's: they decide borderline cases.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hushkube.api.objects import Object, dig, find_condition, has_condition, is_deleting, parse_time
from hushkube.api.semantics.fit import pod_total
from hushkube.api.values.quantity import milli

TOLERANCE = 0.1
CPU_INITIALIZATION_SECONDS = 300.0
"""For this long after its start, a pod's CPU counts only if it was ready throughout the measurement."""
INITIAL_READINESS_SECONDS = 30.0
"""A pod that became unready this soon after its start has never been ready."""

_NO_PODS = "no pods returned by selector while calculating replica count"


class MetricError(Exception):
    """A metric cannot be read, or says nothing about the target. The text is shown to the user."""


class Sample(NamedTuple):
    """One pod's value of a metric, as the mean over the `window` seconds before `time`."""

    value: int
    time: float = 0.0
    window: float = 0.0


class Target(NamedTuple):
    """What is being scaled, as it is now."""

    replicas: int
    """As its spec asks."""
    observed: int
    """As its status says."""
    pods: Sequence[Object]


class Proposal(NamedTuple):
    """The replicas that a metric calls for, and the metric's present value."""

    replicas: int
    value: int
    utilization: int | None = None


class _Groups(NamedTuple):
    values: dict[str, int]
    """Of the pods that are ready and measured."""
    unready: list[str]
    missing: list[str]


def for_utilization(
    target: Target, samples: Mapping[str, Sample], wanted: int, resource: str, container: str
) -> Proposal:
    """`wanted` is a percentage of the pods' requests. `container` may be empty."""
    groups = _grouped(target.pods, samples, is_cpu=resource == "cpu")
    requests = {pod["metadata"]["name"]: _request_of(pod, resource, container) for pod in target.pods}
    if not any(requests[name] for name in groups.values):
        raise MetricError("no metrics returned matched known pods")

    def utilization(values: Mapping[str, int]) -> int:
        return sum(values.values()) * 100 // sum(requests[name] for name in values)

    cautious = {name: requests[name] * max(100, wanted) // 100 for name in groups.missing}
    replicas = _replicas(target.replicas, groups, cautious, lambda values: utilization(values) / wanted)
    return Proposal(replicas, _mean(groups.values), utilization(groups.values))


def for_pod_average(target: Target, samples: Mapping[str, Sample], wanted: int, resource: str = "") -> Proposal:
    """For a value that each pod has."""
    groups = _grouped(target.pods, samples, is_cpu=resource == "cpu")
    cautious = dict.fromkeys(groups.missing, wanted)
    replicas = _replicas(target.replicas, groups, cautious, lambda values: _mean(values) / wanted)
    return Proposal(replicas, _mean(groups.values))


def for_value(target: Target, value: int, wanted: int) -> Proposal:
    """For one value that falls as replicas are added."""
    ratio = value / wanted
    if _is_tolerable(ratio):
        return Proposal(target.replicas, value)
    if not target.pods:
        raise MetricError(f"unable to calculate ready pods: {_NO_PODS}")
    ready = sum(dig(pod, "status", "phase") == "Running" and has_condition(pod, "Ready") for pod in target.pods)
    return Proposal(math.ceil(ratio * ready), value)


def for_shared_value(target: Target, value: int, wanted: int) -> Proposal:
    """For one value of which each replica is to take `wanted`."""
    share = math.ceil(value / max(target.observed, 1))
    if target.observed and _is_tolerable(value / (wanted * target.observed)):
        return Proposal(target.observed, share)
    return Proposal(math.ceil(value / wanted), share)


def _is_tolerable(ratio: float) -> bool:
    return 1.0 - TOLERANCE <= ratio <= 1.0 + TOLERANCE


def _mean(values: Mapping[str, int]) -> int:
    return sum(values.values()) // len(values)


def _replicas(
    current: int, groups: _Groups, cautious: Mapping[str, int], ratio_of: Callable[[Mapping[str, int]], float]
) -> int:
    """Pods that say nothing are assumed to argue against a change. `cautious` has their values for a scale-down."""
    ratio = ratio_of(groups.values)
    assumed: Mapping[str, int] = {}
    if ratio > 1.0:
        assumed = dict.fromkeys((*groups.missing, *groups.unready), 0)
    elif ratio < 1.0:
        assumed = cautious
    values = {**groups.values, **assumed}
    damped = ratio_of(values)
    if _is_tolerable(damped) or (damped > 1.0) != (ratio > 1.0):
        return current
    replicas = math.ceil(damped * len(values))
    if not assumed:
        return replicas
    return max(replicas, current) if damped > 1.0 else min(replicas, current)


def _grouped(pods: Sequence[Object], samples: Mapping[str, Sample], *, is_cpu: bool) -> _Groups:
    if not pods:
        raise MetricError(_NO_PODS)
    groups = _Groups({}, [], [])
    for pod in pods:
        name = pod["metadata"]["name"]
        phase = dig(pod, "status", "phase")
        if is_deleting(pod) or phase == "Failed":
            continue
        if phase == "Pending":
            groups.unready.append(name)
        elif name not in samples:
            groups.missing.append(name)
        elif is_cpu and _is_starting(pod, samples[name]):
            groups.unready.append(name)
        else:
            groups.values[name] = samples[name].value
    if not groups.values:
        raise MetricError("did not receive metrics for targeted pods (pods might be unready)")
    return groups


def _is_starting(pod: Object, sample: Sample) -> bool:
    """Whether the sample may show the cost of the pod's start, and not of its work."""
    ready = find_condition(pod, "Ready")
    start_time = dig(pod, "status", "startTime")
    if ready is None or not start_time:
        return True
    started = parse_time(start_time)
    changed = parse_time(ready["lastTransitionTime"]) if ready.get("lastTransitionTime") else 0.0
    if sample.time < started + CPU_INITIALIZATION_SECONDS:
        return ready["status"] == "False" or sample.time < changed + sample.window
    return bool(ready["status"] == "False") and changed < started + INITIAL_READINESS_SECONDS


def _request_of(pod: Object, resource: str, container: str) -> int:
    spec = pod["spec"]
    name = pod["metadata"]["name"]
    if not container and dig(spec, "resources", "requests"):
        requests = pod_total(spec, "requests", lambda _, quantity: milli(quantity))
        if resource not in requests:
            raise MetricError(f"missing pod-level request for {resource} in Pod {name}")
        return requests[resource]
    sidecars = (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    total = 0
    for each in (*spec["containers"], *sidecars):
        if container in ("", each["name"]):
            request = dig(each, "resources", "requests", resource)
            if request is None:
                raise MetricError(f"missing request for {resource} in container {each['name']} of Pod {name}")
            total += milli(request)
    return total
