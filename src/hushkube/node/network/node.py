"""What every node's network has: Services and DNS, served by the agent from a namespace that its pods can reach."""

from __future__ import annotations

import asyncio
import socket
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import Generic, TypeVar

from hushkube.node.network.addresses import POD_RANGE, Address, Subnet
from hushkube.node.network.dns.resolv_conf import DNS_PORT
from hushkube.node.network.dns.server import NameServer
from hushkube.node.network.proxy.protocol import NodeNamespace
from hushkube.node.network.proxy.services import ServiceProxy
from hushkube.node.network.services import Endpoint, ServiceView
from hushkube.node.network.sockets import Traffic, connected, host_socket, listening
from hushkube.node.settings import NodeSettings, Uplink

B = TypeVar("B", bound=NodeNamespace)


class NodeNetwork(ABC, Generic[B]):
    """The part of a node's network that all runtimes share: the service proxy, DNS, and dialing."""

    def __init__(
        self, settings: NodeSettings, uplink: Uplink, address: str, subnet: Subnet, tasks: asyncio.TaskGroup
    ) -> None:
        self.settings = settings
        self.uplink = uplink
        self.address = address
        self.published_address = address if ip_address(settings.bind).is_unspecified else settings.bind
        self.subnet = subnet
        self.view = ServiceView(uplink)
        self.traffic = Traffic(tasks, uplink.env.clock.real)
        self.bridge: B | None = None
        self._proxy = ServiceProxy(self)
        self._held = ExitStack()

    @abstractmethod
    async def run(self) -> None:
        """Serve until cancelled."""

    def close(self) -> None:
        self._held.close()
        self.traffic.close()

    def reaches(self, endpoint: Endpoint) -> bool:
        """Another node's pod address means nothing here, and must not be looked for on the host's network."""
        if endpoint.node not in ("", self.settings.name):
            return False
        return endpoint.address in self.subnet or ip_address(endpoint.address) not in POD_RANGE

    async def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Cluster IPs are reached from the node's namespace, and all else from the host's."""
        host, port = address
        if self.bridge is not None and self.bridge.has_claimed(host):
            return await connected(await self.bridge.new_socket(kind), address)
        *others, last = await _addresses_of(host, port)
        for other in others:
            with suppress(OSError):
                return await connected(host_socket(other, kind), (other, port))
        return await connected(host_socket(last, kind), (last, port))

    async def dial_endpoint(self, address: Address, kind: int) -> socket.socket:
        if self.bridge is not None and self.bridge.has_claimed(address[0]):
            raise OSError(f"{address[0]} is a cluster IP, so connections to it could go round for ever")
        return await self.dial(address, kind)

    async def _serve_names(self, bridge: B, held: ExitStack) -> None:
        for host, view in ((self.subnet.gateway, self.view), (self.subnet.forwarder, None)):
            datagrams = held.enter_context(listening(await bridge.new_socket(socket.SOCK_DGRAM), (host, DNS_PORT)))
            streams = held.enter_context(listening(await bridge.new_socket(socket.SOCK_STREAM), (host, DNS_PORT)))
            held.callback(NameServer(datagrams, streams, self.traffic, view, self.settings.resolvers).close)


async def _addresses_of(host: str, port: int) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]
