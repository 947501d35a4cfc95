"""Carrying out what a test asks for. Each action returns once the cluster has reacted to it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

import msgspec

from hushkube.api.kinds import PODS
from hushkube.api.objects import EMPTY, Object
from hushkube.api.status import BadRequest, MethodNotAllowed, NotFound
from hushkube.api.wellknown import TESTING_PATH
from hushkube.base.clock import Timer
from hushkube.base.errors import no_such
from hushkube.link.lease import LinkState
from hushkube.registry.registry import Registry
from hushkube.server.http.answer import Response
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.bodies import read_body
from hushkube.server.http.responses import respond
from hushkube.server.link.hub import Hub
from hushkube.server.testing import actions as a
from hushkube.server.testing.delays import Delays
from hushkube.server.testing.failure_rules import FailureRules
from hushkube.server.testing.interceptor import Interceptor
from hushkube.server.testing.journal import Journal
from hushkube.server.testing.time_travel import advance, settle

_SUCCESS = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}


class Controls:
    """Serves the testing URLs."""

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
        self.interceptor = Interceptor(FailureRules(), Delays(), Journal(registry.store))
        registry.webhook_client.on_failure = self.interceptor.journal.webhook_failures.append
        self._silences: dict[str, Timer] = {}
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, request: ApiRequest) -> Response:
        name = request.path.removeprefix(TESTING_PATH)
        if name not in a.BY_NAME:
            raise NotFound(no_such("action", name, a.BY_NAME))
        if request.method != "POST":
            raise MethodNotAllowed("an action can only be posted")
        try:
            action = msgspec.json.decode(await read_body(request) or b"{}", type=a.BY_NAME[name])
        except ValueError as error:
            raise BadRequest(f"{name}: {error}") from None
        if isinstance(action, a.Follow):
            return await self.interceptor.journal.follow(request, objects=action.objects)
        if isinstance(action, a.Inspect):
            return respond(request, self._inspection())
        async with self._one_at_a_time:
            await settle(self._registry.store, self._clock, 1)
            outcome = await self._carry_out(action)
            await settle(self._registry.store, self._clock, 1)
        return respond(request, {**_SUCCESS, **outcome})

    async def _carry_out(self, action: a.Action) -> Object:
        """Returns what the answer has besides its success."""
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
                self._check_resource(action.resource, with_subresources=True)
                return {"rule": self.interceptor.rules.set(action).number}
            case a.HoldWatches():
                if action.holding:
                    self._check_resource(action.resource, with_subresources=False)
                self.interceptor.delays.hold(action)
            case a.StaleReads():
                if action.revision > self._registry.store.revision:
                    raise BadRequest(f"revision {action.revision} has not happened yet")
                self.interceptor.delays.show_past(action)
            case a.Mark():
                self.interceptor.journal.mark(action.label)
            case a.DropWatches():
                for drop in self.open_watches:
                    drop()
            case a.Compact():
                self._registry.reads.cache_clear()
                await self._registry.store.forget_changes()
            case a.Advance():
                await advance(self._registry.store, self._clock, action.seconds)
        return EMPTY

    def _disconnect(self, node: str, at_once: LinkState) -> None:
        """The node falls silent on the clock that tests advance, where a real one would on real time."""
        hub = self._hub
        if node in hub.disconnected:
            raise BadRequest(f"node {node} is already down: revive it first")
        if node not in hub.attached():
            raise NotFound(no_such("attached node", node, hub.attached()))
        hub.disconnect(node)
        hub.liveness.declare(node, at_once)
        if node in self._silences:  # of a node of that name that was deleted
            self._silences[node].cancel()
        self._silences[node] = self._clock.call_later(hub.timing.silence, lambda: self._fall_silent(node))

    def _fall_silent(self, node: str) -> None:
        if node in self._hub.disconnected:
            self._hub.liveness.declare(node, LinkState.SILENT)

    def _revive(self, node: str) -> None:
        if node not in self._hub.disconnected:
            raise NotFound(no_such("killed or frozen node", node, self._hub.disconnected))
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

    def _check_resource(self, resource: str, *, with_subresources: bool) -> None:
        known = set()
        for kind in self._registry.catalog.served():
            known.add(kind.plural)
            if with_subresources:
                known.update(f"{kind.plural}/{part}" for part in kind.subresources)
        if resource and resource not in known:
            raise NotFound(no_such("resource", resource, known))

    def _inspection(self) -> Object:
        interceptor = self.interceptor
        active = {rule.number for rule in interceptor.rules.active.values()}
        rules = [
            {"number": rule.number, "matched": rule.matched, "fired": rule.fired, "active": rule.number in active}
            | msgspec.to_builtins(rule.action)
            for rule in interceptor.rules.remembered.values()
        ]
        return {
            "now": self._clock.now(),
            "rules": rules,
            "refusals": msgspec.to_builtins([*interceptor.journal.refusals]),
            "webhookFailures": [*interceptor.journal.webhook_failures],
        }
