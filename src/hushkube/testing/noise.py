"""Who has asked the cluster for what."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hushkube.api.extensions import REQUESTS_PATH
from hushkube.client.blocking import BlockingClient
from hushkube.testing.errors import NotQuiet, as_cluster_error


class RequestCount(NamedTuple):
    client: str
    """The user agent, up to its first slash."""
    verb: str
    resource: str
    """The plural, with any subresource: `pods`, `widgets/status`."""
    total: int
    no_ops: int
    """Writes that changed nothing."""
    not_found: int
    full_lists: int
    """Lists with no selector."""

    def __str__(self) -> str:
        parts = ((self.no_ops, "changed nothing"), (self.not_found, "not found"), (self.full_lists, "with no selector"))
        notes = ", ".join(f"{count} {words}" for count, words in parts if count)
        return f"{self.client}: {self.total} x {self.verb} {self.resource}" + (f" ({notes})" if notes else "")


def request_counts(client: BlockingClient) -> list[RequestCount]:
    fields = ("client", "verb", "resource", "total", "noOps", "notFound", "fullLists")
    return [RequestCount(*(item[field] for field in fields)) for item in client.request("GET", REQUESTS_PATH)["items"]]


class QuietSpell:
    def __init__(self, client: BlockingClient, seconds: float, only: str | None, ignore: Collection[str]) -> None:
        self._client, self._seconds, self._only = client, seconds, only
        self._ignore = {ignore} if isinstance(ignore, str) else set(ignore)
        self._before, self._began = {count[:3]: count for count in self._counts()}, time.monotonic()

    def check(self) -> None:
        time.sleep(max(self._began + self._seconds - time.monotonic(), 0))
        calls = [more for count in self._counts() if (more := self._since(count)).total]
        if calls:
            lines = "".join(f"\n  {call}" for call in sorted(calls, key=lambda call: -call.total))
            raise NotQuiet(f"expected no requests, but in {time.monotonic() - self._began:.1f} s there were:{lines}")

    def _counts(self) -> Sequence[RequestCount]:
        with as_cluster_error():
            counts = request_counts(self._client)
        return [
            c for c in counts if c.verb != "watch" and c.resource not in self._ignore and self._only in (None, c.client)
        ]

    def _since(self, count: RequestCount) -> RequestCount:
        earlier = self._before.get(count[:3], RequestCount(*count[:3], 0, 0, 0, 0))
        return RequestCount(*count[:3], *(now - then for now, then in zip(count[3:], earlier[3:], strict=True)))
