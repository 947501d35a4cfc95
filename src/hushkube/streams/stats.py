"""A kubelet's `/stats/summary` and `/metrics/resource`, for the server's proxy and for a node's own port."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hushkube.api.status import MethodNotAllowed
from hushkube.link.summary import ContainerStats, NodeStats, PodStats, Summary

SUMMARY = "stats/summary"
RESOURCE_METRICS = "metrics/resource"
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"

_Row = tuple[Sequence[str], NodeStats | PodStats | ContainerStats]


async def serve_stats(
    request: web.BaseRequest, path: str, measure: Callable[[bool], Awaitable[Summary]]
) -> web.Response:
    """`path` is one of the two. `measure` is told whether files are to be measured too."""
    if request.method not in ("GET", "HEAD"):
        raise MethodNotAllowed(f"/{path} can only be read")
    if path == SUMMARY:
        summary = await measure(request.query.get("only_cpu_and_memory") != "true")
        return web.Response(body=msgspec.json.encode(summary), content_type="application/json")
    registry = CollectorRegistry()
    registry.register(_ResourceMetrics(await measure(False)))
    return web.Response(body=generate_latest(registry), headers={"Content-Type": PROMETHEUS_TEXT})


class _ResourceMetrics(Collector):
    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def collect(self) -> Iterator[Metric]:
        pods = [((pod.pod_ref.namespace, pod.pod_ref.name), pod) for pod in self._summary.pods or ()]
        containers = [((each.name, *names), each) for names, pod in pods for each in pod.containers or ()]
        of_container = ("container", "namespace", "pod")
        yield from _usage("container", of_container, containers)
        starts = GaugeMetricFamily("container_start_time_seconds", "When it started.", labels=of_container)
        for names, container in containers:
            starts.add_metric(names, _seconds(container.start_time) or 0)
        yield starts
        yield from _usage("node", (), [((), self._summary.node)])
        yield from _usage("pod", ("namespace", "pod"), pods)
        yield GaugeMetricFamily("resource_scrape_error", "1 if the figures could not be read.", value=0)


def _usage(level: str, labels: Sequence[str], rows: Sequence[_Row]) -> Iterator[Metric]:
    cpu = CounterMetricFamily(f"{level}_cpu_usage_seconds", "The processor time that it has used.", labels=labels)
    memory = GaugeMetricFamily(f"{level}_memory_working_set_bytes", "The memory that it uses.", labels=labels)
    for names, stats in rows:
        if stats.cpu and stats.memory:
            cpu.add_metric(names, (stats.cpu.usage_core_nano_seconds or 0) / 1e9, timestamp=_seconds(stats.cpu.time))
            memory.add_metric(names, stats.memory.working_set_bytes or 0, _seconds(stats.memory.time))
    yield cpu
    yield memory


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
