"""What the server has spent so far, from its own metrics."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from hushkube.api.status import Forbidden, NotFound
from hushkube.client.transport import HttpTransport

_WANTED = re.compile(
    r"^(?:process_cpu_seconds_total|process_resident_memory_bytes|apiserver_request_total|hushkube_longest_turn_seconds"
    r"|hushkube_attached_nodes|hushkube_(?:storage_writes|reports|report_items)_total)[ {].*\n",
    re.MULTILINE,
)
_WRITING = ("POST", "PUT", "PATCH", "APPLY", "DELETE")


class Reading(NamedTuple):
    """The server's counters at one moment."""

    at: float
    totals: defaultdict[str, float] | None
    """cpu, rss, requests, writes, node_writes, turn, attached, 404 and 429. None if this user may not read them."""

    def since(self, earlier: Reading, name: str, scale: float = 1) -> float | None:
        return (
            None
            if self.totals is None or earlier.totals is None
            else (self.totals[name] - earlier.totals[name]) * scale
        )

    @property
    def rss_mib(self) -> float | None:
        return None if self.totals is None else self.totals["rss"] / 2**20


async def read_meter(transport: HttpTransport) -> Reading:
    with suppress(Forbidden, NotFound):
        text = (await transport.fetch("GET", "/metrics")).decode()
        totals = defaultdict[str, float](float)
        for name, amount in _amounts(text):
            totals[name] += amount
        return Reading(time.monotonic(), totals)
    return Reading(time.monotonic(), None)


def _amounts(text: str) -> Iterator[tuple[str, float]]:
    # Upstream does not count what it stores, so there a write is a request to write that succeeded.
    counts_writes = "hushkube_storage_writes_total" in text
    for family in text_string_to_metric_families("".join(_WANTED.findall(text))):
        for name, labels, value, *_ in family.samples:
            if name == "apiserver_request_total" and labels.get("resource"):
                yield from (("requests", value), (labels["code"], value))
                if not counts_writes and labels["verb"] in _WRITING and labels["code"].startswith("2"):
                    yield "writes", value
            elif name == "hushkube_report_items_total":
                yield labels["code"], value
            elif name in _PLAIN:
                yield _PLAIN[name], value
                if labels.get("resource") == "nodes":
                    yield "node_writes", value


_PLAIN = {
    "process_cpu_seconds_total": "cpu",
    "process_resident_memory_bytes": "rss",
    "hushkube_storage_writes_total": "writes",
    "hushkube_reports_total": "requests",
    "hushkube_longest_turn_seconds": "turn",
    "hushkube_attached_nodes": "attached",
}
