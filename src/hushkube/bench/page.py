"""A report as one HTML file, with its plots inline and nothing to fetch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape

from hushkube.bench.results import BenchReport, Plot

_COLOURS = ("#0b62a4", "#d9730d")
_WIDTH = 440
_HEIGHT = 260
_LEFT = 58
_TOP = 26
_BOTTOM = 42
_RIGHT = 18
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 940px; padding: 0 1em; color: #222 }
table { border-collapse: collapse; margin-bottom: 2em } th { text-align: left }
td, th { padding: .2em .9em .2em 0; border-bottom: 1px solid #ddd; white-space: pre }
.number { text-align: right; font-variant-numeric: tabular-nums } .missed { color: #b00020; font-weight: bold }
svg { max-width: 100%; margin-bottom: 1em } svg text { font-size: 12px }
"""


def page(report: BenchReport) -> str:
    plots: dict[str, list[tuple[str, Plot]]] = {}
    for run in report.runs:
        for plot in run.plots:
            plots.setdefault(plot.title, []).append((run.name, plot))
    verdict = '<p class="missed">An objective was missed.</p>' if report.missed() else "<p>Every objective was met.</p>"
    title = escape(report.title)
    return "\n".join(
        (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
            f"<h1>{title}</h1>{verdict}",
            *_table(report),
            *(line for curves in plots.values() for line in _svg(curves)),
            "</html>\n",
        )
    )


def _table(report: BenchReport) -> Iterator[str]:
    names = "".join(f'<th class="number">{escape(run.name)}' for run in report.runs)
    yield f"<table><tr><th>Figure{names}<th>Unit<th>Objective"
    for label, unit, cells, objective in report.rows():
        values = "".join(f'<td class="number{" missed" * missed}">{value}' for value, missed in cells)
        yield f"<tr><td>{escape(label)}{values}<td>{escape(unit)}<td>{objective}"
    yield "</table>"


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to the first one that is at least `highest`."""
    highest = highest or 1
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if highest / (unit * factor) <= 5)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def _svg(curves: Sequence[tuple[str, Plot]]) -> Iterator[str]:
    first = curves[0][1]
    right = _WIDTH - _RIGHT
    floor = _HEIGHT - _BOTTOM
    across, up = (_ticks(max(point[axis] for _, plot in curves for point in plot.points)) for axis in (0, 1))

    def x_of(value: float) -> float:
        return round(_LEFT + value / across[-1] * (right - _LEFT), 1)

    def y_of(value: float) -> float:
        return round(floor - value / up[-1] * (floor - _TOP), 1)

    yield f'<svg width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">'
    yield f'<text x="{_LEFT}" y="14" font-weight="bold">{escape(first.title)} ({escape(first.y_label)})</text>'
    for tick in up:
        yield f'<path d="M{_LEFT} {y_of(tick)}H{right}" stroke="#ddd"/>'
        yield f'<text x="{_LEFT - 6}" y="{y_of(tick) + 4}" text-anchor="end">{tick:,g}</text>'
    for tick in across:
        yield f'<text x="{x_of(tick)}" y="{floor + 16}" text-anchor="middle">{tick:,g}</text>'
    yield f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{escape(first.x_label)}</text>'
    for index, ((name, plot), colour) in enumerate(zip(curves, _COLOURS, strict=False)):
        points = " ".join(f"{x_of(x)},{y_of(y)}" for x, y in plot.points)
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>'
        yield f'<text x="{right - 60 * index}" y="14" text-anchor="end" fill="{colour}">{escape(name)}</text>'
    yield "</svg>"
