"""Requests counted by client, verb and resource."""

from __future__ import annotations

from functools import lru_cache

from aiohttp import web
from msgspec import Struct

from hushkube.api.wellknown import OWN_CLIENT
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo

MAX_COUNTS = 2000
"""Past so many combinations, further ones are counted together as `other`."""
MAX_WORD = 64


class CountedRequests(Struct, rename="camel"):
    """How often one client has used one verb on one resource, and how often needlessly."""

    client: str
    verb: str
    resource: str
    total: int = 0
    no_ops: int = 0
    not_found: int = 0
    full_lists: int = 0
    refused: int = 0


def client_of(request: web.BaseRequest) -> str:
    """The program's name, from its user agent."""
    return program_of(request.headers.get("User-Agent", ""), MAX_WORD)


@lru_cache(maxsize=64)  # so that what one program writes shares one string
def program_of(user_agent: str, max_length: int) -> str:
    name = user_agent.partition("/")[0][:max_length]
    return name if name and name.isprintable() else "unknown"


class RequestCounts:
    """The counts that show which clients load the server."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str, str], CountedRequests] = {}

    def count(self, request: web.BaseRequest, info: RequestInfo, query: Query) -> CountedRequests | None:
        """Count a request as it arrives, and return where to note its outcome."""
        client = client_of(request)
        if client == OWN_CLIENT:
            return None
        resource = f"{info.plural}/{info.subresource}" if info.subresource else info.plural
        key = client, info.verb[:MAX_WORD], resource[:MAX_WORD]
        if key not in self._counts and len(self._counts) >= MAX_COUNTS:
            key = "other", "other", "other"
        count = self._counts.get(key) or self._counts.setdefault(key, CountedRequests(*key))
        count.total += 1
        if info.verb == "list" and not any(map(query.text, ("labelSelector", "fieldSelector", "continue"))):
            count.full_lists += 1
        return count

    def busiest_first(self) -> list[CountedRequests]:
        return sorted(self._counts.values(), key=lambda count: -count.total)
