"""One node's network. Its namespace is made for the first pod, or found again through a container that holds it."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
from contextlib import ExitStack, closing, suppress
from ipaddress import ip_address

from hushkube.node.network.addresses import Address, Subnet
from hushkube.node.network.bridge import Bridge, Refused
from hushkube.node.network.nameserver import NameServer
from hushkube.node.network.outside import keep_way_out
from hushkube.node.network.proxy import ServiceProxy
from hushkube.node.network.resolver import DNS_PORT
from hushkube.node.network.services import ServiceView
from hushkube.node.network.sockets import Traffic, connected, host_socket, listening
from hushkube.node.runtimes.process.keeper_client import KeeperClient
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.tasks import background

log = logging.getLogger(__name__)


class NodeNetwork:
    def __init__(
        self, settings: NodeSettings, uplink: Uplink, address: str, keeper: KeeperClient, tasks: asyncio.TaskGroup
    ) -> None:
        self.settings, self.uplink, self.address, self._keeper = settings, uplink, address, keeper
        self.published_address = address if ip_address(settings.bind).is_unspecified else settings.bind
        self.subnet, self.view = Subnet(settings.name), ServiceView(uplink)
        self.traffic = Traffic(tasks, uplink.env.clock.real)
        self.bridge: Bridge | None = None
        self.isolates = settings.sandbox
        """Whether new pods get a network of their own."""
        self.has_worked = False
        """Once a pod has been wired, a refusal is a passing fault and no reason to give up."""
        self.way_out_settled = asyncio.Event()
        self._proxy = ServiceProxy(self)
        self._found: int | None = None
        self._opening = asyncio.Lock()
        self._held = ExitStack()

    def adopt(self, namespace: int) -> None:
        """Take over an earlier agent's namespace, before `run`."""
        self._found, self.has_worked = namespace, True
        self._held.callback(os.close, namespace)

    async def run(self) -> None:
        async with background(self._proxy.run()):
            if self._found is not None:
                with suppress(OSError):  # each pod tries again, and tells why
                    await self.open()
            await asyncio.Future()

    def close(self) -> None:
        self._held.close()
        self.traffic.close()

    async def open(self) -> Bridge | None:
        """None if pods have to share the host's network. Raises OSError if it is worth asking again."""
        async with self._opening:
            if self.bridge is None and self.isolates:
                try:
                    self.bridge = await self._build()
                except Refused as error:
                    self.give_up(error)
                else:
                    self._proxy.revisit_all()
                    self.traffic.spawn(keep_way_out(self.bridge, self.traffic.clock, self.way_out_settled))
        return self.bridge if self.isolates else None

    def give_up(self, error: Refused) -> None:
        if self.has_worked:
            raise error
        if self.isolates:
            effect = "pods share the host's network, and have no cluster IPs and no cluster DNS"
            log.warning("this system refuses pod networks (%s): %s", error, effect)
        self.isolates = False

    async def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Pods and cluster IPs are reached from the node's namespace, and all else from the host's."""
        host, port = address
        if host in self.subnet and (bridge := self.bridge or await self.open()):
            return await connected(await bridge.new_socket(kind), address)
        if self.bridge is not None and self.bridge.has_claimed(host):
            return await connected(await self.bridge.new_socket(kind), address)
        if host in self.subnet:
            raise OSError(f"{host} is a pod's address, and this node has no pod network")
        *others, last = await _addresses_of(host, port)
        for other in others:
            with suppress(OSError):
                return await connected(host_socket(other, kind), (other, port))
        return await connected(host_socket(last, kind), (last, port))

    async def dial_endpoint(self, address: Address, kind: int) -> socket.socket:
        if self.bridge is not None and self.bridge.has_claimed(address[0]):
            raise OSError(f"{address[0]} is a cluster IP, so connections to it could go round for ever")
        return await self.dial(address, kind)

    async def _build(self) -> Bridge:
        with ExitStack() as held:
            bridge = held.enter_context(closing(await Bridge.open(self._keeper, self.subnet, self._found)))
            for host, view in ((self.subnet.gateway, self.view), (self.subnet.forwarder, None)):
                datagrams, streams = [
                    held.enter_context(listening(await bridge.new_socket(kind), (host, DNS_PORT)))
                    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM)
                ]
                held.callback(NameServer(datagrams, streams, self.traffic, view, self.settings.resolvers).close)
            self._held.push(held.pop_all())
        return bridge


async def _addresses_of(host: str, port: int) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]
