"""The five types of metric: reading one, and what it then says about the replicas and in the status."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from fractions import Fraction
from typing import NamedTuple

from hushkube.api.objects import Object
from hushkube.api.values.quantity import format_quantity, milli
from hushkube.controllers.podautoscaler import replicas
from hushkube.controllers.podautoscaler.metrics_client import MetricsClient, selector_text
from hushkube.controllers.podautoscaler.replicas import MetricError, Proposal, Target

MAX_INT32 = 2**31 - 1


class Measured(NamedTuple):
    """What one metric calls for, its name in messages, and its entry in `currentMetrics`."""

    replicas: int
    name: str
    status: Object


class Unmeasured(NamedTuple):
    """Why a metric calls for nothing. `summary` is for the event about all metrics together."""

    reason: str
    message: str
    summary: str


async def measure(metric: Object, client: MetricsClient, target: Target) -> Measured | Unmeasured:
    """`metric` is a MetricSpec."""
    kind = metric["type"]
    field = kind[0].lower() + kind[1:]
    source = metric[field]
    try:
        measured = await _SOURCES[kind](source, client, target)
    except MetricError as error:
        summary = f"failed to get {_subject(kind, source)} metric value: {error}"
        return Unmeasured(f"FailedGet{kind}Metric", str(error), summary)
    identity = {name: value for name, value in source.items() if name != "target"}
    return measured._replace(status={"type": kind, field: {**identity, "current": measured.status}})


def _subject(kind: str, source: Object) -> str:
    match kind:
        case "Resource":
            return f"{source['name']} resource"
        case "ContainerResource":
            return f"{source['container']} container"
        case "External":
            return f"{source['metric']['name']} external"
    return kind.lower()


async def _resource(source: Object, client: MetricsClient, target: Target) -> Measured:
    resource = source["name"]
    container = source.get("container", "")
    wanted = source["target"]
    name = f"{resource} container resource" if container else f"{resource} resource"
    is_absolute = "averageValue" in wanted
    try:
        samples = await client.of_resource(resource, container)
        if is_absolute:
            proposal = replicas.for_pod_average(target, samples, milli(wanted["averageValue"]), resource)
        else:
            proposal = replicas.for_utilization(target, samples, wanted["averageUtilization"], resource, container)
    except MetricError as error:
        raise MetricError(f"failed to get {resource} {'usage' if is_absolute else 'utilization'}: {error}") from None
    current = {"averageValue": _quantity(proposal, binary=resource == "memory")}
    if proposal.utilization is None:
        return Measured(proposal.replicas, name, current)
    utilization = {"averageUtilization": min(proposal.utilization, MAX_INT32)}
    return Measured(proposal.replicas, f"{name} utilization (percentage of request)", {**current, **utilization})


async def _pods(source: Object, client: MetricsClient, target: Target) -> Measured:
    samples = await client.of_pods(source["metric"])
    proposal = replicas.for_pod_average(target, samples, milli(source["target"]["averageValue"]))
    return Measured(proposal.replicas, f"pods metric {source['metric']['name']}", {"averageValue": _quantity(proposal)})


async def _object(source: Object, client: MetricsClient, target: Target) -> Measured:
    described = source["describedObject"]
    field = {"Value": "value", "AverageValue": "averageValue"}.get(source["target"]["type"], "")
    if field not in source["target"]:
        raise MetricError("invalid object metric source: neither a value target nor an average value target was set")
    value = await client.of_object(described, source["metric"])
    return _of_one_value(f"{described['kind']} metric {source['metric']['name']}", value, source, field, target)


async def _external(source: Object, client: MetricsClient, target: Target) -> Measured:
    metric = source["metric"]
    name = f"external metric {metric['name']}({selector_text(metric) or 'nil'})"
    field = "averageValue" if "averageValue" in source["target"] else "value"
    return _of_one_value(name, await client.external(metric), source, field, target)


def _of_one_value(name: str, value: int, source: Object, field: str, target: Target) -> Measured:
    calculate = replicas.for_value if field == "value" else replicas.for_shared_value
    proposal = calculate(target, value, milli(source["target"][field]))
    return Measured(proposal.replicas, name, {field: _quantity(proposal)})


def _quantity(proposal: Proposal, *, binary: bool = False) -> str:
    return format_quantity(Fraction(proposal.value, 1000), binary=binary)


_SOURCES: Mapping[str, Callable[[Object, MetricsClient, Target], Awaitable[Measured]]] = {
    "Resource": _resource,
    "ContainerResource": _resource,
    "Pods": _pods,
    "Object": _object,
    "External": _external,
}
