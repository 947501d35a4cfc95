"""The path of every request: authentication, flow control, authorization, and then its handler."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import LEASES, Kind
from hushkube.api.objects import EMPTY, NODE_LEASES, Object
from hushkube.api.status import ApiError, BadRequest, InternalError, NotFound, TooManyRequests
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
from hushkube.server.handlers.nonresource import HEALTH, NonResourceHandlers
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.answer import Response
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.chunks import Flusher
from hushkube.server.http.list_cache import ListCache
from hushkube.server.http.query import NO_QUERY, Query
from hushkube.server.http.request_info import RequestInfo, parse_request_info
from hushkube.server.http.responses import respond_error, respond_text
from hushkube.server.insight.overview import Overview
from hushkube.server.insight.request_counts import RequestCounts
from hushkube.server.link import routes as link_routes
from hushkube.server.link.hub import Hub
from hushkube.server.priorities import Priorities
from hushkube.server.routes import STREAM_SUBRESOURCES, Routes

if TYPE_CHECKING:
    from hushkube.server.audit import AuditLog
    from hushkube.server.testing.controls import Controls

HEARTBEAT_TICK = 0.5
"""Nobody waits on a node's renewal of its Lease, so renewals are taken at these intervals and share a commit."""
_HEARTBEATS = LEASES.path(NODE_LEASES) + "/"
_DISCOVERY_PATHS = ("/api", "/openapi")
_METRIC_VERBS = {"list": "LIST", "watch": "WATCH"}
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"))
CLIENT_LEFT = 499
"""Counted and audited for a request whose client left before any answer."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _RequestState:
    """A request, and what has been found out about it so far."""

    request: ApiRequest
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
        self._clock = registry.env.clock.real
        self._routes = Routes(registry.catalog)
        self._hub = hub
        self._controls = controls
        self._request_counts = RequestCounts()
        self._open_watches = controls.open_watches if controls else set()
        self._list_cache = ListCache(registry.env.clock.real)
        self._flusher = Flusher()
        self._non_resource = NonResourceHandlers(
            registry, self._request_counts, Overview(registry, self._request_counts)
        )
        labels = ("verb", "group", "version", "resource", "subresource")
        metrics = registry.env.metrics
        self._requests = metrics.counter("apiserver_request_total", "Requests over HTTP.", *labels, "code")
        self._durations = metrics.histogram("apiserver_request_duration_seconds", "Time to answer.", *labels)

    async def handle(self, request: ApiRequest) -> Response:
        clock = self._clock
        method = request.method
        url = request.rel_url
        if method == "PUT" and url.raw_path.startswith(_HEARTBEATS):
            await clock.sleep(HEARTBEAT_TICK - clock.monotonic() % HEARTBEAT_TICK)
        query = Query(url.query) if url.raw_query_string else NO_QUERY
        began = clock.monotonic()
        info = parse_request_info(method, url.raw_path, query)
        state = _RequestState(request, query, info, EMPTY if self._audit is None else self._audit.begin(request, info))
        code = CLIENT_LEFT
        count = self._request_counts.count(request, info, query) if info is not None else None
        try:
            try:
                response = await self._authorize_and_route(state, await self._authenticate_and_queue(state))
            except Exception as error:
                response = self._failure(state, error)
            code = response.status
            return response
        finally:
            for release in request.releases:
                release()
            if code == CLIENT_LEFT and request.writer.output_size:
                code = 200  # as a watch or stream has answered
            if self._audit is not None:
                self._audit.record(_annotated(state), state.actor, state.user, code)
            labels = _labels(method, info, state.kind)
            self._requests[*labels, str(code)] += 1
            if labels[0] != "WATCH" and "Upgrade" not in request.headers:
                self._durations.observe(clock.monotonic() - began, labels)
            if count is not None:
                if code == 404:
                    count.not_found += 1
                elif code in (401, 403):
                    count.refused += 1
                if state.call is not None and state.call.changed_nothing:
                    count.no_ops += 1

    def _failure(self, state: _RequestState, error: Exception) -> Response:
        request = state.request
        if isinstance(error, ApiError):
            failure = error
            if self._controls is not None and state.info is not None and state.call is None:
                self._controls.interceptor.refused(request, state.info, (state.actor or ANONYMOUS).name, error)
        elif isinstance(error, ConnectionError):
            failure = BadRequest("the client went away")
        else:
            log.error("%s %s failed", request.method, request.rel_url.raw_path, exc_info=error)
            failure = InternalError("the server failed on this request: see its log")
        if request.writer.output_size and request.transport is not None:
            request.transport.abort()  # an answer has begun: it must break off, and not look complete
        return respond_error(request, failure.with_traceback(None), (state.call and state.call.warnings) or ())

    async def _authenticate_and_queue(self, state: _RequestState) -> User:
        """Returns when it is the request's turn. The seats that it has taken are among its `releases`."""
        request = state.request
        info = state.info
        flow_control = self._flow_control
        try:
            state.actor = await authenticate(request, self._registry)
            user = effective_user(request, state.actor, self._registry.authorizer)
        except ApiError:
            await flow_control.begin(state.actor or ANONYMOUS, urgent=False)  # refusals take their turn too
            raise
        state.user = user
        connection = request.connection
        connection.may_stall = info is not None and self._is_stream(request, info)
        if state.actor is not ANONYMOUS:
            connection.mark_authenticated()
        path = request.path if info is None else ""
        urgent = _is_urgent(user, info, path)
        is_long_running = connection.may_stall or (info is not None and info.verb == "watch")
        if is_long_running:
            limit = STREAMS
        elif urgent:
            limit = URGENT
        else:
            limit = REQUESTS
        try:
            request.releases.append(flow_control.seat(user, limit).leave)
        except TooManyRequests:
            await flow_control.before_refusal(user)
            raise
        request.on_large_body = lambda: flow_control.seat(user, LARGE_BODIES).leave
        if is_long_running and self._audit is not None:
            self._audit.record(state.audited, state.actor, user, None)
        schema = self._priorities.classify(user, info, request.method, path)
        request.priority_headers = schema.headers
        if schema.level is not None and not is_long_running:
            await schema.level.enter(schema.flow(user, info))
            request.releases.append(schema.level.leave)
        if schema.is_own:
            await flow_control.begin(user, urgent=urgent or schema.is_exempt, flow=schema.flow(user, info))
        else:
            await flow_control.begin(user, urgent=urgent)
        return user

    async def _authorize_and_route(self, state: _RequestState, user: User) -> Response:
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
        if not registry.authorizer.allows_all(user):
            registry.authorizer.require(user, info.access(state.query))
        if kind is None:
            return await self._route_unknown(request, info, user)
        handler, subresource, deprecation = self._routes.find(info, kind)
        if info.plural in ON_DEMAND:
            await registry.on_demand.catch_up(kind)
        call = Call(user, kind, info.namespace, info.name, subresource, warnings=[])
        state.call = call
        if self._audit is not None:
            call.annotations = {}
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
            self._flusher,
            self._flow_control,
            self._open_watches,
        )
        if self._controls is not None:
            return await self._controls.interceptor.handle(resource_request, handler, (state.actor or user).name)
        return await handler(resource_request)

    async def _route_unknown(self, request: ApiRequest, info: RequestInfo, user: User) -> Response:
        catalog = self._registry.catalog
        extension = catalog.extensions.get((info.group, info.version))
        if extension is not None:
            return await self._forward(request, user, extension, is_watch=info.verb == "watch")
        if any(catalog.served_in(info.group)):
            raise no_such_resource()
        if self._controls is not None:
            self._controls.interceptor.refused(request, info, user.name, no_such_resource())
        return respond_text("404 page not found\n", 404)

    async def _route_non_resource(self, request: ApiRequest, user: User) -> Response:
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

    def _is_stream(self, request: ApiRequest, info: RequestInfo) -> bool:
        if info.subresource in STREAM_SUBRESOURCES or (info.group == LINK_GROUP and info.verb != "create"):
            return True
        return "Upgrade" in request.headers and (info.group, info.version) in self._registry.catalog.extensions

    async def _forward(self, request: ApiRequest, user: User, extension: Extension, *, is_watch: bool) -> Response:
        from hushkube.server.aggregation.forwarding import forward

        is_long_running = is_watch or request.connection.may_stall
        return await forward(request, user, extension, self._registry, is_long_running=is_long_running)

    async def _back_up(self, request: ApiRequest, user: User) -> Response:
        from hushkube.server.handlers import backup

        return await backup.answer(request, user, self._registry.store, self._keys, self._flow_control)

    async def _control(self, request: ApiRequest) -> Response:
        if self._controls is None:
            raise NotFound("this cluster was not started for testing: start it with `hushkube up --testing`")
        return await self._controls.answer(request)


def _annotated(state: _RequestState) -> Object:
    annotations = state.call and state.call.annotations
    return {**state.audited, "annotations": annotations} if annotations else state.audited


def _is_urgent(user: User, info: RequestInfo | None, path: str) -> bool:
    """Whether a delay would make somebody look dead: a node, a leader or this server."""
    if info is None:
        return path.startswith(HEALTH)
    is_lease = info.plural == LEASES.plural and info.group == LEASES.group and bool(info.name)
    return is_lease or info.group == LINK_GROUP or user.node is not None


def _labels(method: str, info: RequestInfo | None, kind: Kind[Any] | None) -> tuple[str, ...]:
    """Only what is served becomes a label, so that no client can make series without end."""
    verb = method if method in _METHODS else "other"
    if info is None or kind is None:
        return verb, "", "", "", ""
    subresource = info.subresource if info.subresource in kind.subresources else ""
    return _METRIC_VERBS.get(info.verb, verb), kind.group, kind.version, kind.plural, subresource
