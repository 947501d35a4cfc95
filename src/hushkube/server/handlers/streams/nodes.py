"""The two ways to a node: its link, or the port at which it listens, as a kubelet does."""

from __future__ import annotations

import asyncio
import socket
import ssl
import time
from functools import lru_cache
from ipaddress import ip_address

from hushkube.api.kinds import NODES
from hushkube.api.objects import Object, dig
from hushkube.api.semantics.simulation import is_declared
from hushkube.api.status import BadRequest, Unavailable
from hushkube.api.values import names
from hushkube.auth.identity import API_SERVER
from hushkube.client.credentials import Credentials, server_url
from hushkube.link.messages import Connect, Exec, Logs
from hushkube.server.link.hub import Hub
from hushkube.streams.frames import Opening
from hushkube.streams.kubelet import open_on_kubelet

_ADDRESS_TYPES = ("InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname")
_DAY = 86400


def open_stream(hub: Hub, pod: Object, request: Logs | Exec | Connect) -> Opening:
    node = hub.registry.store[NODES].get("", pod["spec"].get("nodeName", ""))
    port = listening_port(hub, node) if node else 0
    if node and port:
        return open_on_kubelet(kubelet_url(node, port), kubelet_tls(hub), pod, request)
    return hub.open_stream(pod, request)


def listening_port(hub: Hub, node: Object) -> int:
    """Zero for a node that is reached over a link. A declared one may bear the address of a real machine."""
    if is_declared(node) or node["metadata"]["name"] in hub.disconnected:
        return 0
    port = dig(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port") or 0
    return port if 0 < port < 65536 and node["metadata"]["name"] not in hub.attached() else 0


def kubelet_url(node: Object, port: int) -> str:
    return server_url(_host_of(node), port)


def _host_of(node: Object) -> str:
    listed = dig(node, "status", "addresses") or ()
    for address in (entry["address"] for wanted in _ADDRESS_TYPES for entry in listed if entry["type"] == wanted):
        if not names.ip_address(address) or not names.dns_subdomain(address.lower()):
            return str(address)
    raise Unavailable(f'node "{node["metadata"]["name"]}" has no address in its status, so it cannot be reached')


async def address_elsewhere(node: Object) -> str:
    """For a request of a user's own making. A node names its address, and must not lead one to a private port.

    The result is dialled as it is, so a name cannot resolve to something else by then.
    """
    try:
        host = _host_of(node)
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Unavailable(f"error trying to reach service: {error}") from None
    address = ip_address(found[0][4][0])
    plain = getattr(address, "ipv4_mapped", None) or address
    if plain.is_loopback or plain.is_link_local or plain.is_unspecified or plain.is_multicast:
        raise BadRequest(f"address not allowed: at {host}, only the kubelet's port can be proxied to")
    return str(address)


def kubelet_tls(hub: Hub) -> ssl.SSLContext:
    """As with upstream's defaults, the kubelet's certificate is not verified: it is usually self-signed."""
    return _context(hub.registry.settings.authority, int(time.time() // _DAY))


@lru_cache(4)
def _context(authority: tuple[bytes, bytes] | None, day: int) -> ssl.SSLContext:
    from hushkube.base import certificates

    key = certificates.new_key()
    pem = certificates.issue(authority, key, API_SERVER, now=day * _DAY, days=7) + key if authority else b""
    return Credentials("", client_pem=pem.decode(), verify=False).tls()
