"""Which handler answers a request about a resource."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from hushkube.api.kinds import SUBRESOURCES, Kind
from hushkube.api.status import MethodNotAllowed
from hushkube.registry.catalog import Catalog, no_such_resource
from hushkube.server.handlers import read, watch, write
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.answer import Response
from hushkube.server.http.request_info import RequestInfo

STREAM_SUBRESOURCES = ("log", "exec", "attach", "portforward", "proxy")

Handler = Callable[[ResourceRequest], Awaitable[Response]]

_BY_VERB: dict[str, Handler] = {
    "get": read.get,
    "list": read.list_objects,
    "watch": watch.watch,
    "create": write.create,
    "update": write.update,
    "patch": write.patch,
    "delete": write.delete,
    "deletecollection": write.delete_collection,
}


class Route(NamedTuple):
    """What holds for all requests that differ only in their namespace and name."""

    handler: Handler
    subresource: str
    """One string for all these requests, which memos by identity need."""
    deprecation: str | None


class Routes:
    """Works out each route once, until what is served changes."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._generation = catalog.generation
        self._known: dict[tuple[object, ...], Route] = {}  # only what is served gets in, which bounds it

    def find(self, info: RequestInfo, kind: Kind[Any]) -> Route:
        """Raises NotFound or MethodNotAllowed."""
        if self._generation != self._catalog.generation:
            self._generation = self._catalog.generation
            self._known.clear()
        verb, group, version, plural, namespace, name, subresource, rest = info
        key = verb, group, version, plural, subresource, not namespace, not name, not rest
        route = self._known.get(key)
        if route is None:
            route = Route(_handler(info, kind), subresource, self._catalog.deprecation(kind))
            self._known[key] = route
        return route


def _handler(info: RequestInfo, kind: Kind[Any]) -> Handler:
    verb = info.verb
    subresource = info.subresource
    misplaced = bool(info.namespace) != kind.namespaced and bool(info.namespace or info.name)
    if misplaced or (subresource and (subresource not in kind.subresources or not info.name)):
        raise no_such_resource()
    if info.rest and subresource != "proxy":
        raise no_such_resource()
    if subresource:
        allowed = verb in SUBRESOURCES[subresource].verbs or subresource == "proxy"
    else:
        on_collection = verb in ("create", "list", "deletecollection")
        across_namespaces = kind.namespaced and not info.namespace and verb not in ("list", "watch")
        fits_url = not info.name if on_collection else bool(info.name)
        allowed = verb in kind.verbs and (verb == "watch" or fits_url) and not across_namespaces
    if not allowed:
        raise MethodNotAllowed("the server does not allow this method on the requested resource", {})
    if subresource in STREAM_SUBRESOURCES:
        from hushkube.server.handlers.streams.handlers import HANDLERS

        return HANDLERS[subresource]
    return _BY_VERB[verb]
