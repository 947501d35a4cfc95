"""Keeps each Service's addresses served. A change touches only the Service concerned."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hushkube.api.kinds import SERVICES
from hushkube.api.objects import Key, Object, dig, key_of
from hushkube.api.status import Forbidden
from hushkube.client.workqueue import WorkQueue
from hushkube.node.network.addresses import HOST, Address
from hushkube.node.network.proxy.backends import ApiServer, Backends
from hushkube.node.network.proxy.plan import Frontend, affinity_of, backends_of, clients_of, frontends_of, is_balanced
from hushkube.node.network.proxy.protocol import ProxiedNetwork
from hushkube.node.network.proxy.relay import Relay, relay
from hushkube.node.network.proxy.rules import Balance, Place
from hushkube.node.network.services import API_SERVICE
from hushkube.node.network.sockets import KINDS, host_socket, listening

if TYPE_CHECKING:
    from hushkube.api.generated.types import Service

RETRY_SECONDS = 5.0
"""Nothing announces that a port on the host has become free."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _ServiceState:
    """What this node relays of one Service."""

    uid: str
    backends: dict[Frontend, Backends] = field(default_factory=dict)
    relays: dict[Frontend, Relay] = field(default_factory=dict)
    faults: dict[Frontend, str] = field(default_factory=dict)
    moved: dict[Frontend, int] = field(default_factory=dict)
    """The port that stands in for each of a load balancer's that this user may not open."""
    shown: Object | None = None
    """What this node has written into the Service's status, or found there."""

    def close(self) -> None:
        while self.relays:
            self.relays.popitem()[1].close()


class ServiceProxy:
    """Serves each Service: to pods in the kernel where it can, and else, as on the host, by a relay."""

    def __init__(self, network: ProxiedNetwork) -> None:
        self._network = network
        self._view = network.view
        self._uplink = network.uplink
        self._states: dict[Key, _ServiceState] = {}
        self._queue: WorkQueue[Key] = WorkQueue("service-proxy", self._uplink.env)
        self._unvisited: set[Key] = set()

    async def run(self) -> None:
        try:
            await self._queue.run(self._sync)
        finally:
            for state in self._states.values():
                state.close()

    def revisit_all(self) -> None:
        if self._view.complete:
            self._unvisited = set(filter(self._is_concerned, map(key_of, self._view.services)))
            for key in self._unvisited:
                self._queue.add(key)

    def changed(self, key: Key) -> None:
        if self._is_concerned(key):
            self._queue.add(key)

    def _is_concerned(self, key: Key) -> bool:
        """A node that has had no pod serves only the host."""
        if self._network.namespace is not None or key in self._states:
            return True
        exposed = dig(self._view.services.get(*key) or {}, "spec", "type") in ("NodePort", "LoadBalancer")
        return exposed and self._network.serves_host

    async def _sync(self, key: Key) -> None:
        service = self._view.services.get(*key)
        wanted = {} if service is None else self._plan(service)
        relayed = self._give_to_kernel(key, service, wanted)
        uid = service["metadata"]["uid"] if service else ""
        is_published = service is not None and is_balanced(service) and self._network.serves_host
        needs_state = bool(relayed) or is_published
        if key in self._states and not (needs_state and self._states[key].uid == uid):
            self._states.pop(key).close()
        if service is None or not needs_state:
            return
        state = self._states.setdefault(key, _ServiceState(uid))
        await self._relay(service, state, relayed)
        if is_published:
            await self._show(service, state)

    def _plan(self, service: Service) -> dict[Frontend, tuple[Address, ...]]:
        network = self._network
        endpoints = list(filter(network.reaches, self._view.serving_endpoints(key_of(service))))
        nodes_of_host = network.neighbours.names
        wanted = {}
        for frontend in frontends_of(service, network.settings.bind, network.node_addresses):
            backends = backends_of(service, frontend, endpoints, network.settings.name, nodes_of_host)
            if self._is_needed(frontend, backends):
                wanted[frontend] = backends
        return wanted

    def _is_needed(self, frontend: Frontend, backends: tuple[Address, ...]) -> bool:
        """A pod on the host's network may have the very port itself. A relay would take it away, or dial itself."""
        network = self._network
        if not frontend.is_on_host:
            return network.namespace is not None
        on_host = [backend[1] for backend in backends if network.is_served_on_host(backend)]
        return network.serves_host and frontend.address[1] not in on_host

    def _give_to_kernel(
        self, key: Key, service: Service | None, wanted: Mapping[Frontend, tuple[Address, ...]]
    ) -> dict[Frontend, tuple[Address, ...]]:
        """Returns the frontends that are left for the relay. A cluster IP that neither serves refuses its clients."""
        network = self._network
        affinity = affinity_of(service) if service else 0
        balances = {}
        relayed = {}
        cluster_ips = {each.port_name: each.address for each in wanted if each.role == "cluster IP"}
        for frontend, backends in wanted.items():
            place = Place(frontend.address[0], frontend.protocol, frontend.address[1])
            if frontend.role == "cluster IP" and network.namespace is not None:
                network.claim(place.address)
            can_forward = key != API_SERVICE and all(network.forwards_to(address) for address, _ in backends)
            if frontend.is_on_host:
                relayed[frontend] = backends
            elif backends and can_forward and network.kernel_proxy is not None:
                targets = {(HOST, each[1]) if network.leads_to_host(each) else each for each in backends}
                balances[place] = Balance(tuple(sorted(targets)), affinity)
            elif frontend.role in ("node address", "external IP"):
                balances[place] = Balance((cluster_ips[frontend.port_name],))
            elif backends or key == API_SERVICE:
                relayed[frontend] = backends
        self._unvisited.discard(key)
        if network.kernel_proxy is not None:
            network.kernel_proxy.put(key, balances)
            if not self._unvisited:
                network.kernel_proxy.start()
        return relayed

    async def _relay(
        self, service: Service, state: _ServiceState, relayed: Mapping[Frontend, tuple[Address, ...]]
    ) -> None:
        key = key_of(service)
        state.backends = {frontend: state.backends.get(frontend) or self._new_backends(key) for frontend in relayed}
        if key != API_SERVICE:
            for frontend, backends in state.backends.items():
                backends.addresses = relayed[frontend]
                backends.affinity = affinity_of(service)
                backends.clients = clients_of(service, frontend)
        for frontend in list(state.relays):
            if frontend not in relayed or not state.backends[frontend].addresses:
                state.relays.pop(frontend).close()
        recorded = state.faults
        state.faults = {}
        for frontend in relayed:
            if frontend in state.relays:
                continue
            try:
                await self._open(service, frontend, state)
            except OSError as error:
                place = "{}:{}/{}".format(*frontend.address, frontend.protocol)
                node = self._network.settings.name
                fault = f"Node {node} cannot open the {frontend.role} {place}: {error.strerror or error}"
                state.faults[frontend] = fault
                self._queue.add_after(key, RETRY_SECONDS)
                if recorded.get(frontend) != fault:
                    self._network.recorder.record(service, "Warning", "PortUnavailable", fault)

    def _new_backends(self, key: Key) -> Backends:
        return ApiServer(self._uplink) if key == API_SERVICE else Backends(self._uplink.env.clock.real)

    async def _open(self, service: Service, frontend: Frontend, state: _ServiceState) -> None:
        """With no backend nothing listens, so the kernel refuses clients at once. Raises OSError."""
        network = self._network
        backends = state.backends[frontend]
        kind = KINDS[frontend.protocol]
        host = frontend.address[0]
        if network.namespace is not None and not frontend.is_on_host:
            handle = listening(await network.namespace.new_socket(kind), frontend.address)
        else:
            try:
                handle = listening(host_socket(host, kind), frontend.address)
                state.moved.pop(frontend, None)
            except PermissionError:
                if frontend.role != "load balancer":
                    raise
                node_port = _node_port(service, frontend)
                if node_port:
                    self._move(service, frontend, state, node_port)
                    return
                handle = listening(host_socket(host, kind), (host, state.moved.get(frontend, 0)))
                self._move(service, frontend, state, handle.getsockname()[1])
        if backends.addresses:
            state.relays[frontend] = relay(handle, backends, network.traffic, network.dial_endpoint)
        else:
            handle.close()

    def _move(self, service: Service, frontend: Frontend, state: _ServiceState, port: int) -> None:
        if state.moved.get(frontend) != port:
            state.moved[frontend] = port
            instead = f"{self._network.published_address}:{port}"
            message = f"This user may not open port {frontend.address[1]}/{frontend.protocol}: it is at {instead}"
            self._network.recorder.record(service, "Warning", "PortMoved", message)

    async def _show(self, service: Service, state: _ServiceState) -> None:
        """Several nodes may publish one Service. Each replaces another's address once at most, so they never fight."""
        ours: Object = {"ip": self._network.published_address, "ipMode": "Proxy"}
        if state.moved.keys() & state.backends.keys():
            ours = {**ours, "ports": _ports_on_host(service, state.moved)}
        shown = dig(service, "status", "loadBalancer", "ingress") or []
        works = not any(frontend.role == "load balancer" for frontend in state.faults)
        if works and shown != [ours] and not (shown and state.shown == ours):
            await self._put_ingress(service, [ours])
        elif not works and shown == [state.shown]:
            await self._put_ingress(service, None)
        state.shown = ours if works else None

    async def _put_ingress(self, service: Service, ingress: list[Object] | None) -> None:
        key = key_of(service)
        patch = {"metadata": {"uid": service["metadata"]["uid"]}, "status": {"loadBalancer": {"ingress": ingress}}}
        try:
            await self._uplink.client.patch(SERVICES, *key, patch, subresource="status")
        except Forbidden as error:
            log.warning("the address of Service %s/%s is not shown in its status: %s", *key, error.message)


def _node_port(service: Service, frontend: Frontend) -> int:
    ports = service["spec"]["ports"]
    return next(port.get("nodePort", 0) for port in ports if port.get("name", "") == frontend.port_name)


def _ports_on_host(service: Service, moved: Mapping[Frontend, int]) -> list[Object]:
    """In the order of the Service's own."""
    instead = {(frontend.port_name, frontend.address[1]): port for frontend, port in moved.items()}
    return [
        {"port": instead.get((port.get("name", ""), port["port"]), port["port"]), "protocol": port["protocol"]}
        for port in service["spec"]["ports"]
    ]
