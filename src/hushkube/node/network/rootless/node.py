"""A process node's network. Its namespace is made for the first pod, or found through a container that holds it."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress

from hushkube.base.tasks import background
from hushkube.node.linux.keeper_client import KeeperClient
from hushkube.node.network.addresses import Address, Subnet
from hushkube.node.network.node import NodeNetwork
from hushkube.node.network.rootless.bridge import Bridge, NetworkRefused
from hushkube.node.network.rootless.pasta import run_egress
from hushkube.node.network.sockets import connected
from hushkube.node.settings import NodeSettings, Uplink

log = logging.getLogger(__name__)


class RootlessNetwork(NodeNetwork[Bridge]):
    """The network of a node that runs without root. Where the kernel refuses it, pods share the host's."""

    def __init__(
        self, settings: NodeSettings, uplink: Uplink, address: str, keeper: KeeperClient, tasks: asyncio.TaskGroup
    ) -> None:
        super().__init__(settings, uplink, address, Subnet(settings.name), tasks)
        self._keeper = keeper
        self.isolates = settings.sandbox
        """Whether new pods get a network of their own."""
        self.has_worked = False
        """Once a pod has been wired, a refusal is a passing fault and no reason to give up."""
        self.egress_settled = asyncio.Event()
        self.find_owner: Callable[[], Awaitable[int]] | None = None
        """Gives the user namespace that is to own the network, if a new one with a single uid will not do."""
        self._found: int | None = None
        self._opening = asyncio.Lock()

    def adopt(self, namespace: int) -> None:
        """Take over an earlier agent's namespace, before `run`."""
        self._found = namespace
        self.has_worked = True
        self._held.callback(os.close, namespace)

    async def run(self) -> None:
        async with background(self._proxy.run()):
            if self._found is not None:
                with suppress(OSError):  # each pod tries again, and tells why
                    await self.open()
            await asyncio.Future()

    async def open(self) -> Bridge | None:
        """None if pods have to share the host's network. Raises OSError if it is worth asking again."""
        async with self._opening:
            if self.bridge is None and self.isolates:
                try:
                    self.bridge = await self._build()
                except NetworkRefused as error:
                    self.give_up(error)
                else:
                    self._proxy.revisit_all()
                    self.traffic.spawn(run_egress(self.bridge, self.traffic.clock, self.egress_settled))
        return self.bridge if self.isolates else None

    def give_up(self, error: NetworkRefused) -> None:
        if self.has_worked:
            raise error
        if self.isolates:
            effect = "pods share the host's network, and have no cluster IPs and no cluster DNS"
            log.warning("this system refuses pod networks (%s): %s", error, effect)
        self.isolates = False

    async def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        if address[0] not in self.subnet:
            return await super().dial(address, kind)
        bridge = self.bridge or await self.open()
        if bridge is None:
            raise OSError(f"{address[0]} is a pod's address, and this node has no pod network")
        return await connected(await bridge.new_socket(kind), address)

    async def _build(self) -> Bridge:
        owner = await self.find_owner() if self.find_owner and self._found is None else None
        with ExitStack() as held:
            bridge = held.enter_context(closing(await Bridge.open(self._keeper, self.subnet, self._found, owner)))
            await self._serve_names(bridge, held)
            self._held.push(held.pop_all())
        return bridge
