"""Keeps each Service's addresses listening. A change touches only the Service concerned."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hushkube.api.kinds import SERVICES
from hushkube.api.objects import Key, Object, dig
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

RETRY_SECONDS = 5.0
"""Nothing announces that a port on the host has become free."""

log = logging.getLogger(__name__)


class Front(NamedTuple):
    """An address at which a Service's port is offered."""

    role: Literal["cluster IP", "node port", "load balancer"]
    address: Address
    protocol: str
    port_name: str


@dataclass(slots=True)
class _Offer:
    """What this node has set up for one Service."""

    uid: str
    backends: dict[str, Backends] = field(default_factory=dict)
    relays: dict[Front, Relay] = field(default_factory=dict)
    faults: dict[Front, str] = field(default_factory=dict)
    shown: bool = False
    """Whether this node has had its say in the Service's status, or found it right."""

    def close(self) -> None:
        while self.relays:
            self.relays.popitem()[1].close()


def fronts_of(service: Object, bind: str) -> Iterator[Front]:
    spec = service["spec"]
    for port in spec.get("ports", ()) if cluster_ip(service) else ():
        if port["protocol"] in KINDS:
            named = port["protocol"], port.get("name", "")
            yield Front("cluster IP", (spec["clusterIP"], port["port"]), *named)
            if port.get("nodePort"):
                yield Front("node port", (bind, port["nodePort"]), *named)
            if _is_balanced(service) and port["port"] != port.get("nodePort"):
                yield Front("load balancer", (bind, port["port"]), *named)


def _is_balanced(service: Object) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and "loadBalancerClass" not in service["spec"]


class ServiceProxy:
    def __init__(self, network: ProxiedNetwork) -> None:
        self._network = network
        self._view = network.view
        self._uplink = network.uplink
        self._offers: dict[Key, _Offer] = {}
        self._queue: WorkQueue[Key] = WorkQueue("service-proxy", self._uplink.env)
        self._recorder = Recorder("service-proxy", self._uplink.client, self._uplink.env)

    async def run(self) -> None:
        try:
            async with background(self._view.run(self._changed), self._recorder.run()):
                await self._queue.run(self._sync)
        finally:
            for offer in self._offers.values():
                offer.close()

    def revisit_all(self) -> None:
        for service in self._view.services if self._view.complete else ():
            self._queue.add((service["metadata"]["namespace"], service["metadata"]["name"]))

    def _changed(self, key: Key) -> None:
        """A node that has had no pod serves only the host."""
        exposed = dig(self._view.services.get(*key) or {}, "spec", "type") in ("NodePort", "LoadBalancer")
        if exposed or self._network.bridge is not None or key in self._offers:
            self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        service = self._view.services.get(*key)
        offer = self._offers.get(key)
        if offer is not None and (service is None or service["metadata"]["uid"] != offer.uid):
            self._offers.pop(key).close()
        if service is None:
            return
        offer = self._offers.setdefault(key, _Offer(service["metadata"]["uid"]))
        self._choose_backends(key, service, offer)
        fronts = [front for front in fronts_of(service, self._network.settings.bind) if self._is_needed(front, offer)]
        for front in list(offer.relays):
            if front not in fronts or not offer.backends[front.port_name].addresses:
                offer.relays.pop(front).close()
        told = offer.faults
        offer.faults = {}
        for front in fronts:
            if front not in offer.relays and (fault := await self._open(front, offer)):
                offer.faults[front] = fault
                self._queue.add_after(key, RETRY_SECONDS)
                if told.get(front) != fault:
                    self._recorder.record(service, "Warning", "PortUnavailable", fault)
        if _is_balanced(service):
            await self._show(key, service, offer)

    def _choose_backends(self, key: Key, service: Object, offer: _Offer) -> None:
        spec = service["spec"]
        clock = self._uplink.env.clock.real
        if key == API_SERVICE:
            offer.backends = {port.get("name", ""): ApiServer(self._uplink) for port in spec.get("ports", ())}
            return
        endpoints = list(filter(self._network.reaches, self._view.ready_endpoints(key)))
        names = [port.get("name", "") for port in spec.get("ports", ())]
        offer.backends = {name: offer.backends.get(name) or Backends(clock) for name in names}
        for name, backends in offer.backends.items():
            backends.affinity = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds") or 0
            backends.addresses = sorted({(each.address, each.ports[name]) for each in endpoints if name in each.ports})

    def _is_needed(self, front: Front, offer: _Offer) -> bool:
        """A pod on the host's network may have the very port itself. A relay would take it away, or dial itself."""
        itself = self._network.address, front.address[1]
        return front.role == "cluster IP" or itself not in offer.backends[front.port_name].addresses

    async def _open(self, front: Front, offer: _Offer) -> str:
        """Returns what went wrong. With no backend nothing listens, so the kernel refuses clients at once."""
        network = self._network
        backends = offer.backends[front.port_name]
        (host, port) = front.address
        try:
            if front.role != "cluster IP":
                handle = host_socket(host, KINDS[front.protocol])
            elif network.bridge is None:
                return ""
            else:
                network.bridge.claim(host)
                if not backends.addresses:
                    return ""
                handle = await network.bridge.new_socket(KINDS[front.protocol])
            listening(handle, front.address)
        except OSError as error:
            why = error.strerror or str(error)
            if isinstance(error, PermissionError):
                why += " (use a port from 1024 up)"
            return f"Node {network.settings.name} cannot open the {front.role} {host}:{port}/{front.protocol}: {why}"
        if backends.addresses:
            offer.relays[front] = relay(handle, backends, network.traffic, network.dial_endpoint)
        else:
            handle.close()
        return ""

    async def _show(self, key: Key, service: Object, offer: _Offer) -> None:
        """Several nodes may publish one Service. Each replaces another's address once at most, so they never fight."""
        ours = [{"ip": self._network.published_address, "ipMode": "Proxy"}]
        shown = dig(service, "status", "loadBalancer", "ingress") or []
        works = not any(front.role == "load balancer" for front in offer.faults)
        if works and shown != ours and not (shown and offer.shown):
            await self._put_ingress(key, offer, ours)
        elif not works and shown == ours and offer.shown:
            await self._put_ingress(key, offer, None)
        offer.shown = works

    async def _put_ingress(self, key: Key, offer: _Offer, ingress: list[dict[str, str]] | None) -> None:
        patch = {"metadata": {"uid": offer.uid}, "status": {"loadBalancer": {"ingress": ingress}}}
        try:
            await self._uplink.client.patch(SERVICES, *key, patch, subresource="status")
        except Forbidden as error:
            log.warning("the address of Service %s/%s is not shown in its status: %s", *key, error.message)
