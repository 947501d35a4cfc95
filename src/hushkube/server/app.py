"""Every request's way: who is it, what is it about, may they, and which handler answers."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from aiohttp import web

from hushkube.api.extensions import TESTING_PATH
from hushkube.api.kinds import LEASES, Kind
from hushkube.api.status import ApiError, BadRequest, InternalError, MethodNotAllowed, NotFound
from hushkube.auth.authenticator import impersonate
from hushkube.auth.identity import Access, User
from hushkube.link.lease import NAMESPACE as NODE_LEASES
from hushkube.link.messages import GROUP as LINK_GROUP
from hushkube.registry.call import Call
from hushkube.registry.catalog import no_such_resource
from hushkube.registry.registry import Registry
from hushkube.server import reading, watching, writing
from hushkube.server.exchange import Exchange
from hushkube.server.insight.ledger import Ledger, client_of
from hushkube.server.insight.overview import Overview
from hushkube.server.link import routes as link_routes
from hushkube.server.link.hub import Hub
from hushkube.server.pages import Pages
from hushkube.server.pieces import Pieces
from hushkube.server.query import Query
from hushkube.server.responses import respond_error, respond_text
from hushkube.server.subresources import SUBRESOURCES
from hushkube.server.target import Target, parse_target

if TYPE_CHECKING:
    from hushkube.server.testing.controls import Controls

_Handler = Callable[[Exchange], Awaitable[web.StreamResponse]]

_BY_VERB: dict[str, _Handler] = {
    "get": reading.get,
    "list": reading.list_objects,
    "watch": watching.watch,
    "create": writing.create,
    "update": writing.update,
    "patch": writing.patch,
    "delete": writing.delete,
    "deletecollection": writing.delete_collection,
}
HEARTBEAT_TICK = 0.5
"""Nobody waits on a node's renewal of its Lease, so renewals are taken at these intervals and share a commit."""
_HEARTBEATS = LEASES.path(NODE_LEASES) + "/"
_STREAMS = ("log", "exec", "attach", "portforward", "proxy")
_METRIC_VERBS = {"list": "LIST", "watch": "WATCH"}
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"))
_EXTRA = "impersonate-extra-"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Visit:
    """A request, and what has been found out about it so far."""

    request: web.BaseRequest
    query: Query
    target: Target | None
    kind: Kind[Any] | None
    call: Call | None = None


class App:
    def __init__(self, registry: Registry, hub: Hub, controls: Controls | None = None) -> None:
        """With `controls`, administrators can make things fail and advance the clock."""
        self._registry, self._hub, self._controls = registry, hub, controls
        self._ledger, self._open_watches = Ledger(), controls.open_watches if controls else set()
        self._pieces = Pieces(registry.env.clock.real)
        self._pages = Pages(registry, self._ledger, Overview(registry, self._ledger))
        labels, metrics = ("verb", "group", "version", "resource", "subresource"), registry.env.metrics
        self._requests = metrics.counter("apiserver_request_total", "Requests over HTTP.", *labels, "code")
        self._durations = metrics.histogram("apiserver_request_duration_seconds", "Time to answer.", *labels)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        clock = self._registry.env.clock.real
        if request.method == "PUT" and request.raw_path.startswith(_HEARTBEATS):
            await clock.sleep(HEARTBEAT_TICK - clock.monotonic() % HEARTBEAT_TICK)
        query = Query(request.query)
        began, target = clock.monotonic(), parse_target(request.method, request.rel_url.raw_path, query)
        kind = target and self._registry.catalog.find(target.group, target.version, target.plural)
        visit, code = _Visit(request, query, target, kind), 200  # what a watch has answered when its client leaves
        tally = self._ledger.count(request, target, query) if target is not None else None
        try:
            response = await self._guarded(visit)
            code = response.status
            return response
        finally:
            labels = _labels(request.method, target, kind)
            self._requests[*labels, str(code)] += 1
            if labels[0] != "WATCH" and not request.headers.get("Upgrade"):
                self._durations.observe(clock.monotonic() - began, labels)
            if tally is not None:
                tally.not_found += code == 404
                tally.no_ops += visit.call is not None and visit.call.changed_nothing

    async def _guarded(self, visit: _Visit) -> web.StreamResponse:
        request = visit.request
        try:
            return await self._route(visit)
        except ApiError as error:
            failure = error
        except ConnectionError:
            failure = BadRequest("the client went away")
        except Exception:
            log.exception("%s %s failed", request.method, request.rel_url.raw_path)
            failure = InternalError("the server failed on this request: see its log")
        if request.writer.output_size and request.transport is not None:
            request.transport.abort()  # an answer has begun: it must break off, and not look complete
        return respond_error(request, failure.with_traceback(None), (visit.call and visit.call.warnings) or ())

    async def _route(self, visit: _Visit) -> web.StreamResponse:
        request, target, kind, registry = visit.request, visit.target, visit.kind, self._registry
        user = self._identify(request)
        if target is None:
            registry.authorizer.require(user, Access(request.method.lower().replace("head", "get"), path=request.path))
            if request.path.startswith(TESTING_PATH):
                return await self._control(request)
            return await self._pages.answer(request)
        if target.group == LINK_GROUP:
            return await link_routes.answer(self._hub, request, user)
        registry.authorizer.require(user, target.access(visit.query))
        if kind is None:
            if any(served.group == target.group for served in registry.catalog.served()):
                raise no_such_resource()
            return respond_text("404 page not found\n", 404)
        handler = _handler(target, kind)
        if self._controls is not None:
            self._controls.intercept(client_of(request), target)
        call = visit.call = Call(user, kind, target.namespace, target.name, target.subresource, warnings=[])
        if deprecation := registry.catalog.deprecation(kind):
            call.warn(deprecation)
        return await handler(
            Exchange(request, visit.query, target, call, registry, self._hub, self._pieces, self._open_watches)
        )

    async def _control(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._controls is None:
            raise NotFound("this cluster was not started for testing: start it with `hushkube up --testing`")
        return await self._controls.answer(request)

    def _identify(self, request: web.BaseRequest) -> User:
        headers, transport = request.headers, request.transport
        certificate = transport.get_extra_info("peercert") if transport is not None else None
        user = self._registry.authenticator.identify(certificate, headers.get("Authorization", ""))
        if not any(name[:12].lower() == "impersonate-" for name in headers):
            return user
        if not all(value.isprintable() for name, value in headers.items() if name[:12].lower() == "impersonate-"):
            raise BadRequest("the Impersonate- headers must be printable UTF-8 text")
        extra = {
            unquote(name[len(_EXTRA) :].lower()): headers.getall(name)
            for name in headers
            if name.lower().startswith(_EXTRA)
        }
        groups = tuple(headers.getall("Impersonate-Group", ()))
        wanted = User(headers.get("Impersonate-User", ""), groups, headers.get("Impersonate-Uid", ""), extra)
        return impersonate(self._registry.authorizer, user, wanted)


def _handler(target: Target, kind: Kind[Any]) -> _Handler:
    verb, subresource = target.verb, target.subresource
    misplaced = bool(target.namespace) != kind.namespaced and bool(target.namespace or target.name)
    if misplaced or (subresource and (subresource not in kind.subresources or not target.name)):
        raise no_such_resource()
    if target.rest and subresource != "proxy":
        raise no_such_resource()
    if subresource:
        allowed = verb in SUBRESOURCES[subresource].verbs or subresource == "proxy"
    else:
        on_collection = verb in ("create", "list", "deletecollection")
        across_namespaces = kind.namespaced and not target.namespace and verb not in ("list", "watch")
        allowed = (
            verb in kind.verbs and (verb == "watch" or on_collection != bool(target.name)) and not across_namespaces
        )
    if not allowed:
        raise MethodNotAllowed("the server does not allow this method on the requested resource", {})
    if subresource in _STREAMS:
        from hushkube.server.streams.handlers import HANDLERS

        return HANDLERS[subresource]
    return reading.get_scale if (verb, subresource) == ("get", "scale") else _BY_VERB[verb]


def _labels(method: str, target: Target | None, kind: Kind[Any] | None) -> tuple[str, ...]:
    """Only what is served becomes a label, so that no client can make series without end."""
    verb = method if method in _METHODS else "other"
    if target is None or kind is None:
        return verb, "", "", "", ""
    subresource = target.subresource if target.subresource in kind.subresources else ""
    return _METRIC_VERBS.get(target.verb, verb), kind.group, kind.version, kind.plural, subresource
