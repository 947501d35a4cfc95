"""The path of every request: authentication, flow control, authorization, and then its handler."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from aiohttp import web

from hushkube.api.kinds import LEASES, SUBRESOURCES, Kind
from hushkube.api.objects import EMPTY, NODE_LEASES, Object
from hushkube.api.status import ApiError, BadRequest, InternalError, MethodNotAllowed, NotFound
from hushkube.api.wellknown import BACKUP_PATH, IMPORT_PATH, TESTING_PATH
from hushkube.auth.identity import ANONYMOUS, Access, User
from hushkube.link.messages import GROUP as LINK_GROUP
from hushkube.registry.call import Call
from hushkube.registry.catalog import no_such_resource
from hushkube.registry.extensions import Extension
from hushkube.registry.registry import Registry
from hushkube.registry.upkeep.on_demand import ON_DEMAND
from hushkube.server.callers import authenticate, effective_user
from hushkube.server.flowcontrol import LARGE_BODIES, REQUESTS, STREAMS, URGENT, FlowControl
from hushkube.server.handlers import read, watch, write
from hushkube.server.handlers.nonresource import HEALTH, NonResourceHandlers
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.connection import HttpConnection
from hushkube.server.http.list_cache import ListCache
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo, parse_request_info
from hushkube.server.http.responses import respond_error, respond_text
from hushkube.server.insight.overview import Overview
from hushkube.server.insight.request_counts import RequestCounts
from hushkube.server.link import routes as link_routes
from hushkube.server.link.hub import Hub
from hushkube.server.priorities import Priorities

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
_DISCOVERY_PATHS = ("/api", "/openapi")
_METRIC_VERBS = {"list": "LIST", "watch": "WATCH"}
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"))
CLIENT_LEFT = 499
"""Counted and audited for a request whose client left before any answer."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _RequestState:
    """A request, and what has been found out about it so far."""

    request: web.BaseRequest
    query: Query
    info: RequestInfo | None
    audited: Object
    actor: User | None = None
    """Whose credentials the request has."""
    user: User | None = None
    """Whom it acts as, which differs only with impersonation."""
    kind: Kind[Any] | None = None
    call: Call | None = None


class App:
    """Authenticates, queues, authorizes and routes each request, and then counts and audits it."""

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
        self._flow_control = FlowControl(registry.env)
        self._priorities = Priorities(registry.store, registry.env)
        self._registry = registry
        self._hub = hub
        self._controls = controls
        self._request_counts = RequestCounts()
        self._open_watches = controls.open_watches if controls else set()
        self._list_cache = ListCache(registry.env.clock.real)
        self._non_resource = NonResourceHandlers(
            registry, self._request_counts, Overview(registry, self._request_counts)
        )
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
        info = parse_request_info(request.method, request.rel_url.raw_path, query)
        state = _RequestState(request, query, info, EMPTY if self._audit is None else self._audit.begin(request, info))
        code = CLIENT_LEFT
        count = self._request_counts.count(request, info, query) if info is not None else None
        try:
            response = await self._answer_or_error(state)
            code = response.status
            return response
        finally:
            if code == CLIENT_LEFT and request.writer.output_size:
                code = 200  # as a watch or stream has answered
            if self._audit is not None:
                self._audit.record(_annotated(state), state.actor, state.user, code)
            labels = _labels(request.method, info, state.kind)
            self._requests[*labels, str(code)] += 1
            if labels[0] != "WATCH" and not request.headers.get("Upgrade"):
                self._durations.observe(clock.monotonic() - began, labels)
            if count is not None:
                if code == 404:
                    count.not_found += 1
                elif code in (401, 403):
                    count.refused += 1
                if state.call is not None and state.call.changed_nothing:
                    count.no_ops += 1

    async def _answer_or_error(self, state: _RequestState) -> web.StreamResponse:
        request = state.request
        try:
            return await self._authenticate_and_queue(state)
        except ApiError as error:
            failure = error
            if self._controls is not None and state.info is not None and state.call is None:
                self._controls.interceptor.refused(request, state.info, (state.actor or ANONYMOUS).name, error)
        except ConnectionError:
            failure = BadRequest("the client went away")
        except Exception:
            log.exception("%s %s failed", request.method, request.rel_url.raw_path)
            failure = InternalError("the server failed on this request: see its log")
        if request.writer.output_size and request.transport is not None:
            request.transport.abort()  # an answer has begun: it must break off, and not look complete
        return respond_error(request, failure.with_traceback(None), (state.call and state.call.warnings) or ())

    async def _authenticate_and_queue(self, state: _RequestState) -> web.StreamResponse:
        request = state.request
        info = state.info
        user = await self._identify(state)
        connection = cast(HttpConnection, request.protocol)
        connection.may_stall = _is_stream(info) or self._upgrades_to_extension(request, info)
        if state.actor is not ANONYMOUS:
            connection.mark_authenticated()
        urgent = _is_urgent(user, info, request.path)
        is_long_running = connection.may_stall or (info is not None and info.verb == "watch")
        if is_long_running:
            limit = STREAMS
        elif urgent:
            limit = URGENT
        else:
            limit = REQUESTS
        seat = await self._flow_control.first_seat(user, limit)
        with seat, ExitStack() as more_seats:
            connection.on_large_body = lambda: more_seats.enter_context(self._flow_control.seat(user, LARGE_BODIES))
            if is_long_running and self._audit is not None:
                self._audit.record(state.audited, state.actor, user, None)
            schema = self._priorities.classify(user, info, request.method, request.path)
            cast(ApiRequest, request).priority_headers = schema.headers
            if schema.level is not None and not is_long_running:
                await schema.level.enter(schema.flow(user, info))
                more_seats.callback(schema.level.leave)
            if schema.is_own:
                await self._flow_control.begin(user, urgent=urgent or schema.is_exempt, flow=schema.flow(user, info))
            else:
                await self._flow_control.begin(user, urgent=urgent)
            return await self._authorize_and_route(state, user)

    async def _authorize_and_route(self, state: _RequestState, user: User) -> web.StreamResponse:
        request = state.request
        info = state.info
        registry = self._registry
        if registry.store.is_shared and (info is not None or request.path.startswith(_DISCOVERY_PATHS)):
            await registry.store.catch_up()  # with the roles and definitions that other servers have stored
        if info is None:
            return await self._route_non_resource(request, user)
        kind = registry.catalog.find(info.group, info.version, info.plural)
        state.kind = kind
        if info.group == LINK_GROUP:
            return await link_routes.answer(self._hub, request, user)
        registry.authorizer.require(user, info.access(state.query))
        if kind is None:
            extension = registry.catalog.extensions.get((info.group, info.version))
            if extension is not None:
                return await self._forward(request, user, extension, is_watch=info.verb == "watch")
            if any(served.group == info.group for served in registry.catalog.served()):
                raise no_such_resource()
            return respond_text("404 page not found\n", 404)
        handler = _handler(info, kind)
        if info.plural in ON_DEMAND:
            await registry.on_demand.catch_up(kind)
        call = Call(user, kind, info.namespace, info.name, info.subresource, warnings=[])
        state.call = call
        if self._audit is not None:
            call.annotations = {}
        deprecation = registry.catalog.deprecation(kind)
        if deprecation:
            call.warn(deprecation)
        resource_request = ResourceRequest(
            request,
            state.query,
            info,
            call,
            registry,
            self._hub,
            self._list_cache,
            self._flow_control,
            self._open_watches,
        )
        if self._controls is not None:
            return await self._controls.interceptor.handle(resource_request, handler, (state.actor or user).name)
        return await handler(resource_request)

    async def _route_non_resource(self, request: web.BaseRequest, user: User) -> web.StreamResponse:
        verb = request.method.lower().replace("head", "get")
        self._registry.authorizer.require(user, Access(verb, path=request.path))
        if request.path.startswith(TESTING_PATH):
            return await self._control(request)
        if request.path == BACKUP_PATH:
            return await self._back_up(request, user)
        if request.path == IMPORT_PATH:
            from hushkube.server.handlers import twin

            return await twin.answer(request, user, self._registry)
        for extension in self._registry.catalog.extensions.values():
            if request.path.removeprefix("/openapi/v3").rstrip("/") == extension.root:
                return await self._forward(request, user, extension, is_watch=False)
        return await self._non_resource.answer(request)

    def _upgrades_to_extension(self, request: web.BaseRequest, info: RequestInfo | None) -> bool:
        extensions = self._registry.catalog.extensions
        return info is not None and (info.group, info.version) in extensions and "Upgrade" in request.headers

    async def _forward(
        self, request: web.BaseRequest, user: User, extension: Extension, *, is_watch: bool
    ) -> web.StreamResponse:
        from hushkube.server.aggregation.forwarding import forward

        is_long_running = is_watch or cast(HttpConnection, request.protocol).may_stall
        return await forward(request, user, extension, self._registry, is_long_running=is_long_running)

    async def _back_up(self, request: web.BaseRequest, user: User) -> web.StreamResponse:
        from hushkube.server.handlers import backup

        return await backup.answer(request, user, self._registry.store, self._keys, self._flow_control)

    async def _control(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._controls is None:
            raise NotFound("this cluster was not started for testing: start it with `hushkube up --testing`")
        return await self._controls.answer(request)

    async def _identify(self, state: _RequestState) -> User:
        request = state.request
        registry = self._registry
        try:
            state.actor = await authenticate(request, registry)
            state.user = effective_user(request, state.actor, registry.authorizer)
        except ApiError:
            await self._flow_control.begin(state.actor or ANONYMOUS, urgent=False)  # refusals take their turn too
            raise
        return state.user


def _annotated(state: _RequestState) -> Object:
    annotations = state.call and state.call.annotations
    return {**state.audited, "annotations": annotations} if annotations else state.audited


def _is_urgent(user: User, info: RequestInfo | None, path: str) -> bool:
    """Whether a delay would make somebody look dead: a node, a leader or this server."""
    if info is None:
        return path.startswith(HEALTH)
    is_lease = (info.group, info.plural) == (LEASES.group, LEASES.plural) and bool(info.name)
    return is_lease or info.group == LINK_GROUP or user.node is not None


def _is_stream(info: RequestInfo | None) -> bool:
    return info is not None and (info.subresource in _STREAMS or (info.group == LINK_GROUP and info.verb != "create"))


def _handler(info: RequestInfo, kind: Kind[Any]) -> _Handler:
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
    if subresource in _STREAMS:
        from hushkube.server.handlers.streams.handlers import HANDLERS

        return HANDLERS[subresource]
    return _BY_VERB[verb]


def _labels(method: str, info: RequestInfo | None, kind: Kind[Any] | None) -> tuple[str, ...]:
    """Only what is served becomes a label, so that no client can make series without end."""
    verb = method if method in _METHODS else "other"
    if info is None or kind is None:
        return verb, "", "", "", ""
    subresource = info.subresource if info.subresource in kind.subresources else ""
    return _METRIC_VERBS.get(info.verb, verb), kind.group, kind.version, kind.plural, subresource
