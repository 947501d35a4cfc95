"""Requests counted by client, verb and resource."""

from __future__ import annotations

from aiohttp import web
from msgspec import Struct

from hushkube.api.wellknown import OWN_CLIENT
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo

MAX_TALLIES = 2000
MAX_WORD = 64
"""Past so many combinations, further ones are counted together as `other`."""


class RequestTally(Struct, rename="camel"):
    client: str
    verb: str
    resource: str
    total: int = 0
    no_ops: int = 0
    not_found: int = 0
    full_lists: int = 0


def client_of(request: web.BaseRequest) -> str:
    """The program's name, from its user agent."""
    name = request.headers.get("User-Agent", "").partition("/")[0][:MAX_WORD]
    return name if name and name.isprintable() else "unknown"


class RequestCounts:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str, str], RequestTally] = {}

    def count(self, request: web.BaseRequest, target: RequestInfo, query: Query) -> RequestTally | None:
        """Count a request as it arrives, and return where to note its outcome."""
        client = client_of(request)
        if client == OWN_CLIENT:
            return None
        resource = f"{target.plural}/{target.subresource}" if target.subresource else target.plural
        key = client, target.verb[:MAX_WORD], resource[:MAX_WORD]
        if key not in self._tallies and len(self._tallies) >= MAX_TALLIES:
            key = "other", "other", "other"
        tally = self._tallies.get(key) or self._tallies.setdefault(key, RequestTally(*key))
        tally.total += 1
        if target.verb == "list" and not any(map(query.text, ("labelSelector", "fieldSelector", "continue"))):
            tally.full_lists += 1
        return tally

    def tallies(self) -> list[RequestTally]:
        return sorted(self._tallies.values(), key=lambda tally: -tally.total)
