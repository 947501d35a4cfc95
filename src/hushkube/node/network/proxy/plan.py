"""Where a Service is offered, and which endpoints are behind each such place. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TYPE_CHECKING, Literal, NamedTuple

from hushkube.api.objects import dig
from hushkube.node.network.addresses import Address
from hushkube.node.network.services import Endpoint, cluster_ip
from hushkube.node.network.sockets import KINDS

if TYPE_CHECKING:
    from hushkube.api.generated.types import Service


class Frontend(NamedTuple):
    """An address at which a Service's port is offered."""

    role: Literal["cluster IP", "external IP", "node address", "node port", "load balancer"]
    """The first three are for pods, and the others are on the host. A node's address has the node port."""
    address: Address
    protocol: str
    port_name: str

    @property
    def is_on_host(self) -> bool:
        return self.role in ("node port", "load balancer")


def frontends_of(service: Service, bind: str, node_addresses: Collection[str]) -> Iterator[Frontend]:
    spec = service["spec"]
    if not cluster_ip(service):
        return
    for port in spec.get("ports", ()):
        if port["protocol"] in KINDS:
            named = port["protocol"], port.get("name", "")
            yield Frontend("cluster IP", (spec["clusterIP"], port["port"]), *named)
            for address in spec.get("externalIPs", ()):
                if ":" not in address and address != spec["clusterIP"]:
                    yield Frontend("external IP", (address, port["port"]), *named)
            if port.get("nodePort"):
                yield Frontend("node port", (bind, port["nodePort"]), *named)
                yield from (Frontend("node address", (each, port["nodePort"]), *named) for each in node_addresses)
            if is_balanced(service) and port["port"] != port.get("nodePort"):
                yield Frontend("load balancer", (bind, port["port"]), *named)


def is_balanced(service: Service) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and "loadBalancerClass" not in service["spec"]


def affinity_of(service: Service) -> int:
    return dig(service["spec"], "sessionAffinityConfig", "clientIP", "timeoutSeconds") or 0


def clients_of(service: Service, frontend: Frontend) -> list[IPv4Network | IPv6Network]:
    """The ranges from which it may be reached. With none, any client may."""
    ranges = service["spec"].get("loadBalancerSourceRanges", ()) if frontend.role == "load balancer" else ()
    return [ip_network(text.strip(), strict=False) for text in ranges]


def backends_of(
    service: Service, frontend: Frontend, endpoints: Iterable[Endpoint], node: str, nodes_of_host: Collection[str]
) -> tuple[Address, ...]:
    """The ready endpoints that the traffic policy allows or, if there is none, those that terminate and still serve.

    As with kube-proxy, `externalTrafficPolicy` does not hold for a pod that dials an outside address.
    """
    spec = service["spec"]
    usable = [each for each in endpoints if frontend.port_name in each.ports]
    if frontend.role == "cluster IP" and spec.get("internalTrafficPolicy") == "Local":
        usable = [each for each in usable if each.node == node]
    elif frontend.is_on_host and spec.get("externalTrafficPolicy") == "Local":
        usable = [each for each in usable if each.node in nodes_of_host]
    ready = [each for each in usable if each.is_ready]
    if frontend.role in ("cluster IP", "external IP") and all(each.for_nodes for each in ready):
        ready = [each for each in ready if node in each.for_nodes] or ready
    chosen = ready or usable
    return tuple(sorted({(each.address, each.ports[frontend.port_name]) for each in chosen}))
