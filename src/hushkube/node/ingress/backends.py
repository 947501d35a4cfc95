"""From a route to a connection with one of its Service's endpoints."""

from __future__ import annotations

import itertools
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.base.clock import Clock
from hushkube.base.http_errors import cause_of
from hushkube.node.ingress.listeners import drop_when_stalled
from hushkube.node.ingress.refusals import Refusal
from hushkube.node.ingress.routes import Route
from hushkube.node.network.addresses import FROM_HOST, HOST_NAME, Address
from hushkube.node.network.dns.resolv_conf import DOMAIN
from hushkube.node.network.proxy.backends import ATTEMPTS

if TYPE_CHECKING:
    from hushkube.node.network.node import NodeNetwork

CONNECT_SECONDS = 3.0
"""For each of the endpoints that are tried."""
REMEMBERED_SERVICES = 4096


class BackendDialer:
    """Each request gets a connection of its own, so a change of endpoints or of policies holds from the next on."""

    def __init__(self, networks: Sequence[NodeNetwork[Any]], clock: Clock) -> None:
        self._networks = networks
        self._clock = clock
        self._turns_of = lru_cache(REMEMBERED_SERVICES)(lambda service: itertools.count())

    async def dial(self, route: Route) -> socket.socket:
        """Raises Refusal."""
        if "service" not in route.backend:
            raise Refusal(503, "only a Service can be a backend")
        if not self._networks:
            raise Refusal(503, "this server has no node that runs real pods")
        network = self._networks[0]
        key = route.namespace, route.backend["service"]["name"]
        addresses = _addresses_of(network, key, route.backend["service"]["port"])
        first = next(self._turns_of(key)) % len(addresses)
        for address in (addresses[first:] + addresses[:first])[:ATTEMPTS]:
            try:
                async with self._clock.timeout(CONNECT_SECONDS):
                    return drop_when_stalled(await network.dial_from_host(address))
            except TimeoutError:
                why = f"a NetworkPolicy must admit the Ingress, which comes from {FROM_HOST}"
                failure = Refusal(504, f"{_named(key)} did not take the connection in time: {why}")
            except (OSError, UnicodeError) as error:  # an ExternalName may have a label that is too long for DNS
                failure = Refusal(502, f"cannot connect to port {address[1]} of {_named(key)}: {cause_of(error)}")
        raise failure


def _addresses_of(network: NodeNetwork[Any], key: Key, wanted: Object) -> list[Address]:
    """At least one. Endpoints that terminate are the last resort."""
    service = network.view.services.get(*key)
    if service is None:
        raise Refusal(503, f"{_named(key)} does not exist")
    if service["spec"].get("type") == "ExternalName":
        return _addresses_of_alias(network, service, wanted)
    port = _port_of(service, wanted)
    if port is None:
        raise Refusal(503, f"{_named(key)} has no TCP port {wanted.get('name') or wanted['number']}")
    name = port.get("name", "")
    serving = [each for each in network.view.serving_endpoints(key) if name in each.ports]
    if not serving:
        raise Refusal(503, f"{_named(key)} has no ready endpoint")
    reached = [*filter(network.reaches, serving)]
    if not reached:
        raise Refusal(503, f"the endpoints of {_named(key)} are all on nodes that this server's nodes cannot reach")
    ready = [each for each in reached if each.is_ready]
    return [(each.address, each.ports[name]) for each in ready or reached]


def _addresses_of_alias(network: NodeNetwork[Any], alias: Object, wanted: Object) -> list[Address]:
    """An ExternalName may name another Service, the host, or whatever the host can look up. It need list no port."""
    key = key_of(alias)
    listed = _port_of(alias, wanted) or EMPTY
    port = (
        listed["targetPort"] if isinstance(listed.get("targetPort"), int) else listed.get("port", wanted.get("number"))
    )
    if port is None:
        raise Refusal(503, f"{_named(key)} has no TCP port {wanted['name']}")
    name: str = alias["spec"]["externalName"].removesuffix(".")
    match name.removesuffix(f".{DOMAIN}").split("."):
        case [service, namespace, "svc"]:
            if dig(network.view.services.get(namespace, service) or EMPTY, "spec", "type") == "ExternalName":
                raise Refusal(503, f"{_named(key)} is an ExternalName for another one")
            return _addresses_of(network, (namespace, service), {"number": port})
    return [(network.host_address if name == HOST_NAME else name, port)]


def _port_of(service: Object, wanted: Object) -> Object | None:
    ports = (port for port in service["spec"].get("ports", ()) if port["protocol"] == "TCP")
    named = (
        port for port in ports if port.get("name", "") == wanted.get("name") or port["port"] == wanted.get("number")
    )
    return next(named, None)


def _named(key: Key) -> str:
    return f"the Service {'/'.join(key)}"
