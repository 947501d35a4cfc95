"""What a benchmark can find, and whether that meets its objectives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_STAGES = {
    "created": "request to answer",
    "scheduled": "created to scheduled",
    "running": "scheduled to Running",
    "seen": "delay of the watch",
}

FIGURES = {
    "join_s": ("Nodes joining", "s"),
    "fill_s": ("Fill", "s"),
    "fill_pods_per_s": ("Fill rate", "pods/s"),
    "fill_cpu_ms_per_pod": ("Fill, CPU per pod", "ms"),
    "small_cpu_ms_per_pod": ("Fill of a small cluster, CPU per pod", "ms"),
    "cpu_ratio": ("CPU per pod, large to small", ""),
    "fill_writes_per_pod": ("Fill, writes per pod", ""),
    "fill_requests_per_pod": ("Fill, requests and reports per pod", ""),
    **{f"start_p{p}_ms": (f"Pod start p{p}", "ms") for p in (50, 99)},
    **{f"{stage}_p{p}_ms": (f"  {words} p{p}", "ms") for stage, words in _STAGES.items() for p in (50, 99)},
    **{f"call_p{p}_ms": (f"API call p{p}", "ms") for p in (50, 99)},
    "call_max_ms": ("Slowest API call", "ms"),
    "longest_turn_ms": ("Longest pause of the server's loop", "ms"),
    "rss_mib": ("Server's RSS", "MiB"),
    "peak_rss_mib": ("Server's peak RSS", "MiB"),
    "fleet_rss_mib": ("Fleet's peak RSS", "MiB"),
    "idle_cpu_percent": ("Idle CPU", "% of a core"),
    "idle_requests": ("Idle requests and reports", ""),
    "idle_writes": ("Idle writes", ""),
    "refused_requests": ("Requests refused with 429", ""),
    "restart_s": ("SIGKILL to a first list", "s"),
    "rejoin_s": ("SIGKILL to all nodes attached", "s"),
    "restart_rss_mib": ("Server's peak RSS after that", "MiB"),
    "teardown_s": ("Teardown", "s"),
    "teardown_cpu_ms_per_pod": ("Teardown, CPU per pod", "ms"),
    "teardown_writes_per_pod": ("Teardown, writes per pod", ""),
    "teardown_404s_per_pod": ("Teardown, 404s per pod", ""),
    "afterwards_traffic": ("Requests and writes from 2 s after it", ""),
    "unknown_s": ("Death to Ready=Unknown", "s"),
    "evicted_s": ("Death to eviction", "s"),
    "replaced_s": ("Death to Running elsewhere", "s"),
    "moved_pods": ("Pods moved", ""),
}
"""By the name that `--json` uses: a label and a unit."""


class Objective(NamedTuple):
    """A bound that a figure must keep, or the benchmark fails."""

    bound: float
    at_least: bool = False

    def is_met_by(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound

    def __str__(self) -> str:
        return f"{'≥' if self.at_least else '≤'} {self.bound:,g}"


class Plot(NamedTuple):
    """One curve for the HTML report."""

    title: str
    x_label: str
    y_label: str
    points: Sequence[tuple[float, float]]


@dataclass
class BenchRun:
    """One scenario on one kind of node. A figure that the cluster would not reveal is absent."""

    name: str
    nodes: int = 0
    pods: int = 0
    figures: dict[str, float] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    tell: Callable[[str], object] = lambda line: None
    """Takes news of a long run, such as each figure once it is known."""

    def note(self, name: str, value: float | None, *, per: float = 1) -> None:
        if value is not None:
            self.figures[name] = value / per
            label, unit = FIGURES.get(name, (name, ""))
            self.tell(f"{label}: {_shown(value / per)} {unit}".rstrip())

    def note_spread(self, name: str, seconds: Sequence[float]) -> None:
        ordered = sorted(seconds)
        for percent in (50, 99) if ordered else ():
            self.figures[f"{name}_p{percent}_ms"] = 1000 * ordered[math.ceil(len(ordered) * percent / 100) - 1]


class ResultRow(NamedTuple):
    """One figure as a row of the table of results."""

    label: str
    unit: str
    cells: list[tuple[str, bool]]
    """For each run, the value and whether it misses the objective."""
    objective: str


class BenchReport(NamedTuple):
    """The runs of one benchmark, and the objectives that they are held to."""

    title: str
    runs: Sequence[BenchRun]
    objectives: Mapping[str, Objective]

    def missed(self) -> list[str]:
        """An objective that could not be measured counts as missed."""
        return [name for name in self.objectives if any(self._misses(run, name) for run in self.runs)]

    def rows(self) -> list[ResultRow]:
        return [
            ResultRow(
                label,
                unit,
                [(_shown(run.figures.get(name)), self._misses(run, name)) for run in self.runs],
                str(self.objectives.get(name, "")),
            )
            for name, (label, unit) in FIGURES.items()
            if name in self.objectives or any(name in run.figures for run in self.runs)
        ]

    def as_json(self) -> object:
        return {
            "title": self.title,
            "runs": [{"name": r.name, "nodes": r.nodes, "pods": r.pods, "figures": r.figures} for r in self.runs],
            "objectives": {
                name: {"at_least" if o.at_least else "at_most": o.bound} for name, o in self.objectives.items()
            },
            "missed": self.missed(),
        }

    def _misses(self, run: BenchRun, name: str) -> bool:
        return name in self.objectives and not (
            name in run.figures and self.objectives[name].is_met_by(run.figures[name])
        )


def _shown(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
