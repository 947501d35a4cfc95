"""Every request's way: who is it, what is it about, may they, and which handler answers."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from aiohttp import web

from hushkube.api.kinds import LEASES, Kind
from hushkube.api.objects import EMPTY, NODE_LEASES, Object
from hushkube.api.status import ApiError, BadRequest, InternalError, MethodNotAllowed, NotFound
from hushkube.api.wellknown import BACKUP_PATH, TESTING_PATH
from hushkube.auth.identity import ANONYMOUS, Access, User
from hushkube.link.messages import GROUP as LINK_GROUP
from hushkube.registry.call import Call
from hushkube.registry.catalog import no_such_resource
from hushkube.registry.registry import Registry
from hushkube.server.callers import acting_as, signed_in
from hushkube.server.flowcontrol import LARGE_BODIES, REQUESTS, STREAMS, URGENT, FlowControl
from hushkube.server.handlers import read, watch, write
from hushkube.server.handlers.nonresource import HEALTH, NonResourceHandlers
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.connection import HttpConnection
from hushkube.server.http.list_cache import ListCache
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo, parse_target
from hushkube.server.http.responses import respond_error, respond_text
from hushkube.server.insight.overview import Overview
from hushkube.server.insight.request_counts import RequestCounts, client_of
from hushkube.server.link import routes as link_routes
from hushkube.server.link.hub import Hub
from hushkube.server.subresources import SUBRESOURCES

if TYPE_CHECKING:
    from hushkube.server.audit import AuditLog
    from hushkube.server.testing.controls import Controls

_Handler = Callable[[ResourceRequest], Awaitable[web.StreamResponse]]

_BY_VERB: dict[str, _Handler] = {
    "get": read.get,
    "list": read.list_objects,
    "watch": watch.watch,
    "create": write.create,
    "update": write.update,
    "patch": write.patch,
    "delete": write.delete,
    "deletecollection": write.delete_collection,
}
HEARTBEAT_TICK = 0.5
"""Nobody waits on a node's renewal of its Lease, so renewals are taken at these intervals and share a commit."""
_HEARTBEATS = LEASES.path(NODE_LEASES) + "/"
_STREAMS = ("log", "exec", "attach", "portforward", "proxy")
_DESCRIBING = ("/api", "/openapi")
_METRIC_VERBS = {"list": "LIST", "watch": "WATCH"}
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"))
CLIENT_LEFT = 499
"""Counted and audited for a request whose client left before any answer."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Visit:
    """A request, and what has been found out about it so far."""

    request: web.BaseRequest
    query: Query
    target: RequestInfo | None
    audited: Object
    actor: User | None = None
    user: User | None = None
    kind: Kind[Any] | None = None
    call: Call | None = None


class App:
    def __init__(
        self,
        registry: Registry,
        hub: Hub,
        controls: Controls | None = None,
        *,
        audit: AuditLog | None = None,
        keys: Mapping[str, bytes] = EMPTY,
    ) -> None:
        """With `controls`, administrators can make things fail and advance the clock. `keys` go into backups."""
        self._audit = audit
        self._keys = keys
        self._fairness = FlowControl(registry.env)
        self._registry = registry
        self._hub = hub
        self._controls = controls
        self._ledger = RequestCounts()
        self._open_watches = controls.open_watches if controls else set()
        self._pieces = ListCache(registry.env.clock.real)
        self._pages = NonResourceHandlers(registry, self._ledger, Overview(registry, self._ledger))
        labels = ("verb", "group", "version", "resource", "subresource")
        metrics = registry.env.metrics
        self._requests = metrics.counter("apiserver_request_total", "Requests over HTTP.", *labels, "code")
        self._durations = metrics.histogram("apiserver_request_duration_seconds", "Time to answer.", *labels)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        clock = self._registry.env.clock.real
        if request.method == "PUT" and request.raw_path.startswith(_HEARTBEATS):
            await clock.sleep(HEARTBEAT_TICK - clock.monotonic() % HEARTBEAT_TICK)
        query = Query(request.query)
        began = clock.monotonic()
        target = parse_target(request.method, request.rel_url.raw_path, query)
        visit = _Visit(request, query, target, EMPTY if self._audit is None else self._audit.begin(request, target))
        code = CLIENT_LEFT
        tally = self._ledger.count(request, target, query) if target is not None else None
        try:
            response = await self._guarded(visit)
            code = response.status
            return response
        finally:
            if code == CLIENT_LEFT and request.writer.output_size:
                code = 200  # as a watch or stream has answered
            if self._audit is not None:
                self._audit.record(visit.audited, visit.actor, visit.user, code)
            labels = _labels(request.method, target, visit.kind)
            self._requests[*labels, str(code)] += 1
            if labels[0] != "WATCH" and not request.headers.get("Upgrade"):
                self._durations.observe(clock.monotonic() - began, labels)
            if tally is not None:
                tally.not_found += code == 404
                tally.no_ops += visit.call is not None and visit.call.changed_nothing

    async def _guarded(self, visit: _Visit) -> web.StreamResponse:
        request = visit.request
        try:
            return await self._queued(visit)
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

    async def _queued(self, visit: _Visit) -> web.StreamResponse:
        request = visit.request
        target = visit.target
        user = await self._identify(visit)
        connection = cast(HttpConnection, request.protocol)
        connection.may_stall = _is_stream(target)
        if visit.actor is not ANONYMOUS:
            connection.recognize()
        urgent = _is_urgent(user, target, request.path)
        lasting = connection.may_stall or (target is not None and target.verb == "watch")
        seat = await self._fairness.first_seat(user, STREAMS if lasting else URGENT if urgent else REQUESTS)
        with seat, ExitStack() as more_seats:
            connection.on_large_body = lambda: more_seats.enter_context(self._fairness.seat(user, LARGE_BODIES))
            if lasting and self._audit is not None:
                self._audit.record(visit.audited, visit.actor, user, None)
            await self._fairness.begin(user, urgent=urgent)
            return await self._route(visit, user)

    async def _route(self, visit: _Visit, user: User) -> web.StreamResponse:
        request = visit.request
        target = visit.target
        registry = self._registry
        if registry.store.is_shared and (target is not None or request.path.startswith(_DESCRIBING)):
            await registry.store.catch_up()  # with the roles and definitions that other servers have stored
        kind = visit.kind = target and registry.catalog.find(target.group, target.version, target.plural)
        if target is None:
            registry.authorizer.require(user, Access(request.method.lower().replace("head", "get"), path=request.path))
            if request.path.startswith(TESTING_PATH):
                return await self._control(request)
            if request.path == BACKUP_PATH:
                return await self._back_up(request, user)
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
        deprecation = registry.catalog.deprecation(kind)
        if deprecation:
            call.warn(deprecation)
        shared = registry, self._hub, self._pieces, self._fairness, self._open_watches
        return await handler(ResourceRequest(request, visit.query, target, call, *shared))

    async def _back_up(self, request: web.BaseRequest, user: User) -> web.StreamResponse:
        from hushkube.server.handlers import backup

        return await backup.answer(request, user, self._registry.store, self._keys, self._fairness)

    async def _control(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._controls is None:
            raise NotFound("this cluster was not started for testing: start it with `hushkube up --testing`")
        return await self._controls.answer(request)

    async def _identify(self, visit: _Visit) -> User:
        request = visit.request
        registry = self._registry
        try:
            visit.actor = await signed_in(request, registry)
            visit.user = acting_as(request, visit.actor, registry.authorizer)
        except ApiError:
            await self._fairness.begin(visit.actor or ANONYMOUS, urgent=False)  # refusals take their turn too
            raise
        return visit.user


def _is_urgent(user: User, target: RequestInfo | None, path: str) -> bool:
    """Whether a delay would make somebody look dead: a node, a leader or this server."""
    if target is None:
        return path.startswith(HEALTH)
    is_lease = (target.group, target.plural) == (LEASES.group, LEASES.plural) and bool(target.name)
    return is_lease or target.group == LINK_GROUP or user.node is not None


def _is_stream(target: RequestInfo | None) -> bool:
    return target is not None and (
        target.subresource in _STREAMS or (target.group == LINK_GROUP and target.verb != "create")
    )


def _handler(target: RequestInfo, kind: Kind[Any]) -> _Handler:
    verb = target.verb
    subresource = target.subresource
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
        from hushkube.server.handlers.streams.handlers import HANDLERS

        return HANDLERS[subresource]
    return read.get_scale if (verb, subresource) == ("get", "scale") else _BY_VERB[verb]


def _labels(method: str, target: RequestInfo | None, kind: Kind[Any] | None) -> tuple[str, ...]:
    """Only what is served becomes a label, so that no client can make series without end."""
    verb = method if method in _METHODS else "other"
    if target is None or kind is None:
        return verb, "", "", "", ""
    subresource = target.subresource if target.subresource in kind.subresources else ""
    return _METRIC_VERBS.get(target.verb, verb), kind.group, kind.version, kind.plural, subresource
