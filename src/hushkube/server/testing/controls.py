"""Carrying out what a test asks for. Each action returns once the cluster has reacted to it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import web

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, Conflict, InternalError, MethodNotAllowed, NotFound, TooManyRequests
from hushkube.api.wellknown import OWN_CLIENT, TESTING_PATH
from hushkube.base.clock import Timer
from hushkube.base.errors import no_such
from hushkube.link.lease import LinkState
from hushkube.registry.registry import Registry
from hushkube.server.http.bodies import read_body
from hushkube.server.http.request_info import RequestInfo
from hushkube.server.http.responses import respond
from hushkube.server.link.hub import Hub
from hushkube.server.testing import actions as a
from hushkube.server.testing.time_travel import advance, settle

MAX_RULES = 100
_FAILURES = {409: Conflict, 429: TooManyRequests, 500: InternalError}


class Controls:
    """Serves the testing URLs, and fails the requests that a test has chosen."""

    def __init__(
        self,
        registry: Registry,
        hub: Hub,
        crash: Callable[[Object, str, int], None],
        fail_probe: Callable[[Object, str, str, bool], None],
    ) -> None:
        self.open_watches: set[Callable[[], None]] = set()
        self._registry = registry
        self._hub = hub
        self._clock = registry.env.clock
        self._crash = crash
        self._fail_probe = fail_probe
        self._rules: dict[tuple[str, str, str], a.FailRequests] = {}
        self._silences: dict[str, Timer] = {}
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, request: web.BaseRequest) -> web.Response:
        name = request.path.removeprefix(TESTING_PATH)
        if name not in a.BY_NAME:
            raise NotFound(no_such("action", name, a.BY_NAME))
        if request.method != "POST":
            raise MethodNotAllowed("an action can only be posted")
        try:
            action = msgspec.json.decode(await read_body(request) or b"{}", type=a.BY_NAME[name])
        except ValueError as error:
            raise BadRequest(f"{name}: {error}") from None
        async with self._one_at_a_time:
            await settle(self._registry.store, self._clock, 1)
            await self._carry_out(action)
            await settle(self._registry.store, self._clock, 1)
        return respond(request, {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})

    def intercept(self, client: str, info: RequestInfo) -> None:
        """Raise the failure, if any, that a test has chosen for this request."""
        resource = f"{info.plural}/{info.subresource}" if info.subresource else info.plural
        for key, rule in self._rules.items() if client != OWN_CLIENT else ():
            if all(wanted in ("", given) for wanted, given in zip(key, (info.verb, resource, client), strict=True)):
                rule.count -= 1
                if not rule.count:
                    del self._rules[key]
                details = {"retryAfterSeconds": 1} if rule.code == 429 else None
                raise _FAILURES[rule.code](f"a test has asked for this {info.verb} of {resource} to fail", details)

    async def _carry_out(self, action: a.Action) -> None:
        match action:
            case a.KillNode():
                self._disconnect(action.node, LinkState.CLOSED)
            case a.FreezeNode():
                self._disconnect(action.node, LinkState.ATTACHED)
            case a.ReviveNode():
                self._revive(action.node)
            case a.CrashContainer():
                self._crash(*self._container(action), action.exit_code)
            case a.FailProbe():
                self._fail_probe(*self._container(action), action.probe, action.failing)
            case a.FailRequests():
                self._set_rule(action)
            case a.DropWatches():
                for drop in self.open_watches:
                    drop()
            case a.Compact():
                self._registry.reads.cache_clear()
                await self._registry.store.forget_changes()
            case a.Advance():
                await advance(self._registry.store, self._clock, action.seconds)

    def _disconnect(self, node: str, at_once: LinkState) -> None:
        """The node falls silent on the clock that tests advance, where a real one would on real time."""
        hub = self._hub
        if node in hub.disconnected:
            raise BadRequest(f"node {node} is already down: revive it first")
        if node not in hub.attached():
            raise NotFound(no_such("attached node", node, hub.attached()))
        hub.disconnect(node)
        hub.liveness.declare(node, at_once)
        self._silences[node] = self._clock.call_later(
            hub.timing.silence, lambda: hub.liveness.declare(node, LinkState.SILENT)
        )

    def _revive(self, node: str) -> None:
        if node not in self._silences:
            raise NotFound(no_such("killed or frozen node", node, self._silences))
        self._silences.pop(node).cancel()
        self._hub.reconnect(node)

    def _container(self, action: a.OnContainer) -> tuple[Object, str]:
        pods = self._registry.store[PODS].objects.get(action.namespace, {})
        pod = pods.get(action.pod)
        if pod is None:
            raise NotFound(f"in namespace {action.namespace}, {no_such('pod', action.pod, pods)}")
        names = [
            container["name"] for group in ("containers", "initContainers") for container in pod["spec"].get(group, ())
        ]
        if action.container and action.container not in names:
            raise NotFound(f"in pod {action.pod}, {no_such('container', action.container, names)}")
        return pod, action.container or names[0]

    def _set_rule(self, rule: a.FailRequests) -> None:
        served = self._registry.catalog.served()
        known = {f"{kind.plural}/{part}".rstrip("/") for kind in served for part in ("", *kind.subresources)}
        if rule.resource and rule.resource not in known:
            raise NotFound(no_such("resource", rule.resource, known))
        key = (rule.verb, rule.resource, rule.client)
        self._rules.pop(key, None)
        if len(self._rules) >= MAX_RULES:
            raise BadRequest(f"there can be at most {MAX_RULES} rules for failing requests at a time")
        if rule.count:
            self._rules[key] = rule
