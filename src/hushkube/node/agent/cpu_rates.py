"""Turns readings of processor time into rates. No I/O."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

SHORTEST_WINDOW = 0.5
"""Whoever asks first waits this long for a second reading."""
USUAL_WINDOW = 10.0
LONGEST_WINDOW = 30.0
"""An older reading says too little of what a container does now."""
FORGET_SECONDS = 3600.0


class CpuUse(NamedTuple):
    """A mean rate in billionths of a processor, the seconds that it covers, and the nanoseconds used so far."""

    rate: int
    window: float
    total: int


class _Reading(NamedTuple):
    at: float
    total: int


@dataclass(slots=True)
class _Series:
    baseline: _Reading
    next_baseline: _Reading
    latest: _Reading
    raw: int  # as last read. It falls when a process takes its time along, and the totals do not


class CpuRates:
    """The last few readings of each container that somebody has asked about."""

    def __init__(self) -> None:
        self._series: dict[Hashable, _Series] = {}

    def add(self, key: Hashable, cpu_time: int, now: float) -> CpuUse | None:
        """None until there is a reading that is old enough to compare with."""
        series = self._series.get(key)
        if series is None:
            first = _Reading(now, cpu_time)
            self._series[key] = _Series(first, first, first, cpu_time)
            return None
        latest = _Reading(now, series.latest.total + max(cpu_time - series.raw, 0))
        series.latest = latest
        series.raw = cpu_time
        if now - series.next_baseline.at >= USUAL_WINDOW:
            series.baseline = series.next_baseline
            series.next_baseline = latest
        if now - series.baseline.at > LONGEST_WINDOW:
            series.baseline = series.next_baseline
        window = now - series.baseline.at
        if window < SHORTEST_WINDOW:
            return None
        return CpuUse(round((latest.total - series.baseline.total) / window), window, latest.total)

    def forget_old(self, now: float) -> None:
        self._series = {key: series for key, series in self._series.items() if now - series.latest.at < FORGET_SECONDS}
