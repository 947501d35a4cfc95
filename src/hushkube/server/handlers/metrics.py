"""Metrics in the text format of Prometheus. Imported at the first scrape."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from hushkube.base.metrics import Metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Bridge(Collector):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        for (name, meaning, labels), counts in self._metrics.counters.items():
            counter = CounterMetricFamily(name, meaning, labels=labels)
            for values, count in counts.items():
                counter.add_metric(values, count)
            yield counter
        for (name, meaning, labels), readers in self._metrics.gauges.items():
            gauge = GaugeMetricFamily(name, meaning, labels=labels)
            for values, read in readers.items():
                gauge.add_metric(values, read())
            yield gauge
        for (name, meaning, labels), observed in self._metrics.histograms.items():
            histogram = HistogramMetricFamily(name, meaning, labels=labels)
            bounds = [*(str(float(bound)) for bound in observed.bounds), "+Inf"]
            for values, buckets in observed.counts.items():
                histogram.add_metric(values, list(zip(bounds, accumulate(buckets), strict=True)), observed.sums[values])
            yield histogram


def expose(metrics: Metrics) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Bridge(metrics))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
