"""Keeps each Service's addresses listening. A change touches only the Service concerned."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from hushkube.api.kinds import SERVICES
from hushkube.api.objects import Key, dig
from hushkube.api.status import Forbidden
from hushkube.base.tasks import background
from hushkube.client.events import Recorder
from hushkube.client.workqueue import WorkQueue
from hushkube.node.network.addresses import Address
from hushkube.node.network.proxy.backends import ApiServer, Backends
from hushkube.node.network.proxy.protocol import ProxiedNetwork
from hushkube.node.network.proxy.relay import Relay, relay
from hushkube.node.network.services import API_SERVICE, cluster_ip
from hushkube.node.network.sockets import KINDS, host_socket, listening

if TYPE_CHECKING:
    from hushkube.api.generated.types import Service

RETRY_SECONDS = 5.0
"""Nothing announces that a port on the host has become free."""

log = logging.getLogger(__name__)


class Frontend(NamedTuple):
    """An address at which a Service's port is offered."""

    role: Literal["cluster IP", "node port", "load balancer"]
    address: Address
    protocol: str
    port_name: str


@dataclass(slots=True)
class _ServiceState:
    """What this node has set up for one Service."""

    uid: str
    backends: dict[str, Backends] = field(default_factory=dict)
    relays: dict[Frontend, Relay] = field(default_factory=dict)
    faults: dict[Frontend, str] = field(default_factory=dict)
    shown: bool = False
    """Whether this node has written its address into the Service's status, or found it there."""

    def close(self) -> None:
        while self.relays:
            self.relays.popitem()[1].close()


def frontends_of(service: Service, bind: str) -> Iterator[Frontend]:
    spec = service["spec"]
    if not cluster_ip(service):
        return
    for port in spec.get("ports", ()):
        if port["protocol"] in KINDS:
            named = port["protocol"], port.get("name", "")
            yield Frontend("cluster IP", (spec["clusterIP"], port["port"]), *named)
            if port.get("nodePort"):
                yield Frontend("node port", (bind, port["nodePort"]), *named)
            if _is_balanced(service) and port["port"] != port.get("nodePort"):
                yield Frontend("load balancer", (bind, port["port"]), *named)


def _is_balanced(service: Service) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and "loadBalancerClass" not in service["spec"]


class ServiceProxy:
    """Listens at each Service's cluster IP, node port and load balancer port, and relays to its endpoints."""

    def __init__(self, network: ProxiedNetwork) -> None:
        self._network = network
        self._view = network.view
        self._uplink = network.uplink
        self._states: dict[Key, _ServiceState] = {}
        self._queue: WorkQueue[Key] = WorkQueue("service-proxy", self._uplink.env)
        self._recorder = Recorder("service-proxy", self._uplink.client, self._uplink.env)

    async def run(self) -> None:
        try:
            async with background(self._view.run(self._changed), self._recorder.run()):
                await self._queue.run(self._sync)
        finally:
            for state in self._states.values():
                state.close()

    def revisit_all(self) -> None:
        if not self._view.complete:
            return
        for service in self._view.services:
            self._queue.add((service["metadata"]["namespace"], service["metadata"]["name"]))

    def _changed(self, key: Key) -> None:
        """A node that has had no pod serves only the host."""
        exposed = dig(self._view.services.get(*key) or {}, "spec", "type") in ("NodePort", "LoadBalancer")
        if exposed or self._network.bridge is not None or key in self._states:
            self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        service = self._view.services.get(*key)
        state = self._states.get(key)
        if state is not None and (service is None or service["metadata"]["uid"] != state.uid):
            self._states.pop(key).close()
        if service is None:
            return
        state = self._states.setdefault(key, _ServiceState(service["metadata"]["uid"]))
        self._choose_backends(key, service, state)
        frontends = [
            frontend
            for frontend in frontends_of(service, self._network.settings.bind)
            if self._is_needed(frontend, state)
        ]
        for frontend in list(state.relays):
            if frontend not in frontends or not state.backends[frontend.port_name].addresses:
                state.relays.pop(frontend).close()
        recorded = state.faults
        state.faults = {}
        for frontend in frontends:
            if frontend in state.relays:
                continue
            fault = await self._open(frontend, state)
            if fault:
                state.faults[frontend] = fault
                self._queue.add_after(key, RETRY_SECONDS)
                if recorded.get(frontend) != fault:
                    self._recorder.record(service, "Warning", "PortUnavailable", fault)
        if _is_balanced(service):
            await self._show(key, service, state)

    def _choose_backends(self, key: Key, service: Service, state: _ServiceState) -> None:
        spec = service["spec"]
        clock = self._uplink.env.clock.real
        if key == API_SERVICE:
            state.backends = {port.get("name", ""): ApiServer(self._uplink) for port in spec.get("ports", ())}
            return
        endpoints = list(filter(self._network.reaches, self._view.ready_endpoints(key)))
        names = [port.get("name", "") for port in spec.get("ports", ())]
        state.backends = {name: state.backends.get(name) or Backends(clock) for name in names}
        for name, backends in state.backends.items():
            backends.affinity = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds") or 0
            backends.addresses = sorted({(each.address, each.ports[name]) for each in endpoints if name in each.ports})

    def _is_needed(self, frontend: Frontend, state: _ServiceState) -> bool:
        """A pod on the host's network may have the very port itself. A relay would take it away, or dial itself."""
        itself = self._network.address, frontend.address[1]
        return frontend.role == "cluster IP" or itself not in state.backends[frontend.port_name].addresses

    async def _open(self, frontend: Frontend, state: _ServiceState) -> str:
        """Returns what went wrong. With no backend nothing listens, so the kernel refuses clients at once."""
        network = self._network
        backends = state.backends[frontend.port_name]
        host, port = frontend.address
        try:
            if frontend.role != "cluster IP":
                handle = host_socket(host, KINDS[frontend.protocol])
            elif network.bridge is None:
                return ""
            else:
                network.bridge.claim(host)
                if not backends.addresses:
                    return ""
                handle = await network.bridge.new_socket(KINDS[frontend.protocol])
            listening(handle, frontend.address)
        except OSError as error:
            why = error.strerror or str(error)
            if isinstance(error, PermissionError):
                why += " (use a port from 1024 up)"
            return (
                f"Node {network.settings.name} cannot open the {frontend.role} {host}:{port}/{frontend.protocol}: {why}"
            )
        if backends.addresses:
            state.relays[frontend] = relay(handle, backends, network.traffic, network.dial_endpoint)
        else:
            handle.close()
        return ""

    async def _show(self, key: Key, service: Service, state: _ServiceState) -> None:
        """Several nodes may publish one Service. Each replaces another's address once at most, so they never fight."""
        ours = [{"ip": self._network.published_address, "ipMode": "Proxy"}]
        shown = dig(service, "status", "loadBalancer", "ingress") or []
        works = not any(frontend.role == "load balancer" for frontend in state.faults)
        if works and shown != ours and not (shown and state.shown):
            await self._put_ingress(key, state, ours)
        elif not works and shown == ours and state.shown:
            await self._put_ingress(key, state, None)
        state.shown = works

    async def _put_ingress(self, key: Key, state: _ServiceState, ingress: list[dict[str, str]] | None) -> None:
        patch = {"metadata": {"uid": state.uid}, "status": {"loadBalancer": {"ingress": ingress}}}
        try:
            await self._uplink.client.patch(SERVICES, *key, patch, subresource="status")
        except Forbidden as error:
            log.warning("the address of Service %s/%s is not shown in its status: %s", *key, error.message)
