"""The screen of `hushkube top`. Whatever came from the cluster goes through `_plain`, and is never markup."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from hushkube.api.objects import Object
from hushkube.base.terminal import printable
from hushkube.client.diagnosis import event_time

_STATES = {
    **dict.fromkeys(("Ready", "Running"), "green"),
    **dict.fromkeys(("Pending", "Terminating"), "yellow"),
    "Succeeded": "",
    **dict.fromkeys(("NotReady", "Failed", "Unknown"), "red"),
}
_WASTE = {"noOps": "no-ops", "notFound": "404s", "fullLists": "full lists"}
WASTE_WIDTH = 72
"""A narrower screen leaves those columns out, to have room for the names."""


class Sample(NamedTuple):
    """The server's overview at one moment. Rates come from two of these."""

    overview: Object
    at: float


def dashboard(title: str, before: Sample, now: Sample, rows: int, width: int) -> RenderableType:
    overview = now.overview
    seconds = now.at - before.at or 1
    rates = (
        f"{max(overview[name] - before.overview[name], 0) / seconds:,.0f} {name}"
        for name in ("writes", "reports", "requests")
    )
    starts = "   ".join(f"{name} {1000 * took:,.0f} ms" for name, took in overview["startSeconds"].items())
    summary = Table.grid(Column(style="bold", width=12), Column(no_wrap=True))
    summary.add_row("hushkube", _plain(title))
    summary.add_row("Nodes", _counts(overview["nodes"]))
    summary.add_row("Pods", _counts(overview["pods"]))
    summary.add_row("Per second", "   ".join(rates))
    summary.add_row("Pod start", starts or "none yet")
    clients = _clients(before.overview, overview, seconds, rows, _WASTE if width >= WASTE_WIDTH else {})
    return Group(summary, "", clients, "", _events(overview, rows))


def _plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style, no_wrap=True, overflow="ellipsis")


def _counts(counts: Mapping[str, int]) -> Text:
    states = [state for state in (*_STATES, *sorted(counts.keys() - _STATES.keys())) if state in counts]
    return Text("   ").join(_plain(f"{counts[state]:,} {state}", _STATES.get(state, "")) for state in states) or Text(
        "none"
    )


def _table(*columns: Column) -> Table:
    return Table(*columns, box=None, pad_edge=False, expand=True, header_style="bold reverse")


def _clients(before: Object, now: Object, seconds: float, rows: int, wastes: Mapping[str, str]) -> Table:
    def identity(tally: Object) -> tuple[str, ...]:
        return tally["client"], tally["verb"], tally["resource"]

    earlier = {identity(tally): tally["total"] for tally in before["clients"]}
    rated = [(max(tally["total"] - earlier.get(identity(tally), 0), 0) / seconds, tally) for tally in now["clients"]]
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("per s", "total", *wastes.values()))
    table = _table(Column("Client", ratio=3), Column("verb", width=6), Column("resource", ratio=3), *numbers)
    for rate, tally in sorted(rated, key=lambda entry: -entry[0])[:rows]:
        waste = (Text(f"{tally[name]:,}", "yellow" if tally[name] else "dim") for name in wastes)
        table.add_row(*map(_plain, identity(tally)), f"{rate:,.0f}", f"{tally['total']:,}", *waste)
    return table


def _events(overview: Object, rows: int) -> Table:
    table = _table(
        Column("Age", justify="right", no_wrap=True),
        Column("event", ratio=2),
        Column("object", ratio=3),
        Column("message", ratio=6),
    )
    for event in overview["events"][:rows]:
        about = event["involvedObject"]
        age = max(overview["time"] - event_time(event), 0)
        table.add_row(
            f"{age:.0f}s" if age < 120 else f"{age / 60:.0f}m",
            _plain(event.get("reason", ""), "yellow" if event.get("type") == "Warning" else ""),
            _plain(f"{about.get('kind', '').lower()}/{about.get('name', '')}"),
            _plain(event.get("message", "")),
        )
    return table
