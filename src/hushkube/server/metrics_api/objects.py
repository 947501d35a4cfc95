"""NodeMetrics and PodMetrics, made from what the nodes answer. What a node does not answer for is left out."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from hushkube.api.kinds import NODE_METRICS, POD_METRICS, Kind
from hushkube.api.objects import Key, Object, dig, key_of, timestamp
from hushkube.api.printers.table import column
from hushkube.api.values.quantity import format_quantity, parse_quantity
from hushkube.link.summary import ContainerStats, CpuStats, NodeStats, PodStats, Summary
from hushkube.server.handlers.streams.summaries import ask_nodes
from hushkube.server.link.hub import Hub

COLUMNS = (
    column("Name", format="name"),
    column("cpu", format="quantity"),
    column("memory", format="quantity"),
    column("Window", format="duration"),
)


async def node_metrics(hub: Hub, nodes: Sequence[Object]) -> list[Object]:
    by_name = {node["metadata"]["name"]: node for node in nodes}
    now = hub.registry.env.clock.now()
    found = []

    def take(summary: Summary) -> None:
        usage = _usage(summary.node)
        if usage is not None and summary.node.cpu is not None:
            node = by_name[summary.node.node_name]
            found.append({**_head(NODE_METRICS, node, summary.node.cpu, now), "usage": usage})

    await ask_nodes(hub, dict.fromkeys(by_name, ()), take, totals=True)
    return sorted(found, key=key_of)


async def pod_metrics(hub: Hub, pods: Sequence[Object]) -> list[Object]:
    """A node is believed only about the pods that are bound to it."""
    by_node: dict[str, dict[Key, Object]] = {}
    for pod in pods:
        if dig(pod, "status", "phase") == "Running" and pod["spec"].get("nodeName"):
            by_node.setdefault(pod["spec"]["nodeName"], {})[key_of(pod)] = pod
    wanted = {node: [pod["metadata"]["uid"] for pod in bound.values()] for node, bound in by_node.items()}
    now = hub.registry.env.clock.now()
    found = []

    def take(summary: Summary) -> None:
        bound = by_node[summary.node.node_name]
        for stats in summary.pods or ():
            pod = bound.pop((stats.pod_ref.namespace, stats.pod_ref.name), None)
            metrics = _of_pod(pod, stats, now) if pod else None
            if metrics is not None:
                found.append(metrics)

    await ask_nodes(hub, wanted, take, totals=False)
    return sorted(found, key=key_of)


def cells_of(metrics: Object) -> list[object]:
    usages = [each["usage"] for each in metrics.get("containers", [metrics])]
    cpu = sum((parse_quantity(usage["cpu"]) for usage in usages), Fraction())
    memory = sum((parse_quantity(usage["memory"]) for usage in usages), Fraction())
    amounts = format_quantity(cpu, binary=False), format_quantity(memory, binary=True)
    return [metrics["metadata"]["name"], *amounts, metrics["window"]]


def _of_pod(pod: Object, stats: PodStats, now: float) -> Object | None:
    """None unless every container is measured, since an autoscaler would take a part for the whole."""
    measured = sorted(stats.containers or (), key=lambda container: container.name)
    containers = [{"name": container.name, "usage": _usage(container)} for container in measured]
    if not containers or not all(container["usage"] for container in containers):
        return None
    longest = max(filter(None, (container.cpu for container in measured)), key=lambda cpu: cpu.window_seconds)
    return {**_head(POD_METRICS, pod, longest, now), "containers": containers}


def _usage(stats: NodeStats | ContainerStats) -> Object | None:
    cpu = stats.cpu.usage_nano_cores if stats.cpu else None
    memory = stats.memory.working_set_bytes if stats.memory else None
    if cpu is None or memory is None:
        return None
    return {
        "cpu": format_quantity(Fraction(cpu, 10**9), binary=False),
        "memory": format_quantity(Fraction(memory), binary=True),
    }


def _head(kind: Kind[Any], subject: Object, cpu: CpuStats, now: float) -> Object:
    """A node elsewhere does not share a clock that a test has advanced, so the time is the server's."""
    known = subject["metadata"]
    metadata = {name: known[name] for name in ("name", "namespace", "labels") if name in known}
    return {
        "kind": kind.name,
        "apiVersion": kind.api_version,
        "metadata": {**metadata, "creationTimestamp": timestamp(now)},
        "timestamp": timestamp(now),
        "window": f"{cpu.window_seconds:g}s",
    }
