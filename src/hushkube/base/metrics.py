"""Counts kept in plain dicts, so that counting is cheap and the Prometheus library loads only when scraped."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

Labels = tuple[str, ...]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class MetricDescription(NamedTuple):
    """The name, help text and label names of one metric."""

    name: str
    help: str
    labels: Labels


class Histogram:
    """Counts observations in buckets, for each set of label values."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts: dict[Labels, list[int]] = {}  # per bucket, not cumulative; the last is for all above the bounds
        self.sums: dict[Labels, float] = {}

    def observe(self, value: float, labels: Labels = ()) -> None:
        if labels not in self.counts:
            self.counts[labels] = [0] * (len(self.bounds) + 1)
            self.sums[labels] = 0.0
        self.counts[labels][bisect_left(self.bounds, value)] += 1
        self.sums[labels] += value


class Metrics:
    """The metrics of one cluster or agent. Asking twice for a name gives the same metric."""

    def __init__(self) -> None:
        self.counters: dict[MetricDescription, Counter[Labels]] = {}
        self.histograms: dict[MetricDescription, Histogram] = {}
        self.gauges: dict[MetricDescription, dict[Labels, Callable[[], float]]] = {}

    def counter(self, name: str, meaning: str, *labels: str) -> Counter[Labels]:
        """Count with `counter[label_values] += 1`."""
        return self.counters.setdefault(MetricDescription(name, meaning, labels), Counter())

    def histogram(self, name: str, meaning: str, *labels: str, bounds: Sequence[float] = SECONDS) -> Histogram:
        return self.histograms.setdefault(MetricDescription(name, meaning, labels), Histogram(bounds))

    def gauge(self, name: str, meaning: str, *labels: str) -> dict[Labels, Callable[[], float]]:
        """Set with `gauge[label_values] = function`. The function is called at each scrape."""
        return self.gauges.setdefault(MetricDescription(name, meaning, labels), {})

    def total(self, name: str, /, **wanted: str) -> int:
        """The sum of a counter over the series that have the wanted labels."""
        return sum(
            count
            for meaning, counter in self.counters.items()
            if meaning.name == name
            for values, count in counter.items()
            if wanted.items() <= dict(zip(meaning.labels, values, strict=True)).items()
        )
