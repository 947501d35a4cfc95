"""Who has asked the cluster for what."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass, field

from hushkube.api.wellknown import REQUESTS_PATH
from hushkube.base.errors import no_such
from hushkube.client.blocking import BlockingClient
from hushkube.testing.errors import ClusterError, NotQuiet, as_cluster_error


@dataclass(frozen=True)
class RequestCount:
    """How many requests one client has made with one verb for one resource."""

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
    refused: int = field(default=0, compare=False)
    """Answered with 401 or 403."""

    def __str__(self) -> str:
        parts = (
            (self.no_ops, "changed nothing"),
            (self.not_found, "not found"),
            (self.full_lists, "with no selector"),
            (self.refused, "refused"),
        )
        notes = ", ".join(f"{count} {words}" for count, words in parts if count)
        return f"{self.client}: {self.total} x {self.verb} {self.resource}" + (f" ({notes})" if notes else "")


def request_counts(client: BlockingClient) -> list[RequestCount]:
    fields = ("client", "verb", "resource", "total", "noOps", "notFound", "fullLists", "refused")
    return [RequestCount(*(item[name] for name in fields)) for item in client.request("GET", REQUESTS_PATH)["items"]]


class QuietCheck:
    """The check behind `expect_quiet`: it compares the request counts before and after a block."""

    def __init__(self, client: BlockingClient, seconds: float, only: str | None, ignore: Collection[str]) -> None:
        self._client = client
        self._seconds = seconds
        self._only = only
        self._ignore = {ignore} if isinstance(ignore, str) else set(ignore)
        self._before = {_key(count): count for count in self._counts()}
        self._began = time.monotonic()

    def check(self) -> None:
        time.sleep(max(self._began + self._seconds - time.monotonic(), 0))
        counts = self._counts()
        clients = {count.client for count in counts}
        if self._only is not None and self._only not in clients:
            raise ClusterError(f"of those that have made a request, {no_such('client', str(self._only), clients)}")
        increases = [self._since(count) for count in counts if self._is_noise(count)]
        calls = [increase for increase in increases if increase.total]
        if calls:
            lines = "".join(f"\n  {call}" for call in sorted(calls, key=lambda call: -call.total))
            raise NotQuiet(f"expected no requests, but in {time.monotonic() - self._began:.1f} s there were:{lines}")

    def _counts(self) -> Sequence[RequestCount]:
        with as_cluster_error():
            return request_counts(self._client)

    def _is_noise(self, count: RequestCount) -> bool:
        return count.verb != "watch" and count.resource not in self._ignore and self._only in (None, count.client)

    def _since(self, count: RequestCount) -> RequestCount:
        earlier = self._before.get(_key(count))
        if earlier is None:
            return count
        pairs = zip(astuple(count)[3:], astuple(earlier)[3:], strict=True)
        return RequestCount(*_key(count), *(now - then for now, then in pairs))


def _key(count: RequestCount) -> tuple[str, str, str]:
    return count.client, count.verb, count.resource
