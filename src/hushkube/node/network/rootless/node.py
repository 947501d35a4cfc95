"""A process node's network. Its namespace is made for the first pod, or found through a container that holds it."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hushkube.node.linux.keeper_client import KeeperClient
from hushkube.node.network.addresses import (
    NODE_RANGE,
    POD_RANGE,
    Address,
    Subnet,
    block_of,
    blocks_of_nodes,
    is_local_node,
)
from hushkube.node.network.node import NodeNetwork
from hushkube.node.network.rootless import pasta
from hushkube.node.network.rootless.node_host import NodeHost
from hushkube.node.network.rootless.outbound import Outbound
from hushkube.node.network.rootless.router import NetworkRefused, Router
from hushkube.node.network.sockets import connected
from hushkube.node.settings import NodeSettings, Uplink

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

_ON_HOST = "its pods share the host's network"

log = logging.getLogger(__name__)


class FoundNetwork(NamedTuple):
    """The namespace of an earlier agent, and the block of addresses that its pods have."""

    namespace: int
    block: int | None

    @classmethod
    def of(cls, namespace: int, pid: int) -> FoundNetwork:
        """`pid` is a process in one of the pods, whose gateway tells the block."""
        with suppress(OSError, ValueError):
            for _, destination, gateway, *_ in map(str.split, Path(f"/proc/{pid}/net/route").read_text().splitlines()):
                if destination == "00000000":
                    return cls(namespace, block_of(socket.inet_ntoa(int(gateway, 16).to_bytes(4, sys.byteorder))))
        return cls(namespace, None)


class RootlessNetwork(NodeNetwork[Router]):
    """The network of a node that runs without root. Where the kernel refuses it, pods share the host's."""

    def __init__(
        self,
        settings: NodeSettings,
        uplink: Uplink,
        address: str,
        keeper: KeeperClient,
        tasks: asyncio.TaskGroup,
        found: FoundNetwork | None = None,
    ) -> None:
        super().__init__(settings, uplink, address, _subnet_of(settings, found), tasks)
        self.address = _own_address(settings) or address
        if is_local_node(self.address):
            self.own_addresses = (self.subnet.gateway, self.address)
        self.node_host = self._held.enter_context(closing(NodeHost(self.address)))
        self._usual_subnets = [*map(Subnet, blocks_of_nodes(self.neighbours.names).values())]
        self._keeper = keeper
        self.isolates = settings.sandbox
        """Whether new pods get a network of their own."""
        self.has_worked = found is not None
        """Once a pod has been wired, a refusal is a passing fault and no reason to give up."""
        self.egress_settled = asyncio.Event()
        self.find_owner: Callable[[], Awaitable[int]] | None = None
        """Gives the user namespace that is to own the network, if a new one with a single uid will not do."""
        self._found = found.namespace if found else None
        self._opening = asyncio.Lock()
        self._outbound: Outbound | None = None
        self._has_way_out = True
        if found is not None:
            self._held.callback(os.close, found.namespace)
        if not self.isolates:
            self.policies.give_up(_ON_HOST)

    @property
    def address_on_host(self) -> str:
        """That of a pod on the host's network. Other pods cannot reach it at loopback, but can at the node's."""
        if self.isolates and ip_address(self.machine_address).is_loopback:
            return self.address
        return self.machine_address

    @property
    def offers_node_host(self) -> bool:
        """Whether new pods with `hostNetwork` join the `node_host`. Running ones stay where they are."""
        return self.settings.host_network == "node" and is_local_node(self.address)

    @property
    def uses_node_host(self) -> bool:
        """Whether any pod may be in it, which an earlier agent's may."""
        return self.offers_node_host or self.address in self.neighbours.node_hosts

    def shares_machine_with(self, pod: Pod) -> bool:
        """Whether a new pod is to be on the machine's own network."""
        if not self.isolates:
            return True
        return pod["spec"].get("hostNetwork", False) and not self.offers_node_host

    def announce_node_host(self) -> None:
        """From now on the node's address leads to its `node_host`, and not to the host's loopback."""
        if self.address not in self.neighbours.node_hosts:
            self.neighbours.node_hosts.add(self.address)
            for each in self.neighbours.networks:
                if isinstance(each, RootlessNetwork):
                    each._node_hosts_changed()

    async def run(self) -> None:
        async with self._serving():
            if self._found is not None:
                with suppress(OSError):  # each pod tries again, and tells why
                    await self.open()
            await asyncio.Future()

    async def open(self) -> Router | None:
        """None if pods have to share the host's network. Raises OSError if it is worth asking again."""
        async with self._opening:
            if self.namespace is None and self.isolates:
                try:
                    await self._build()
                except NetworkRefused as error:
                    self.give_up(error)
        return self.namespace if self.isolates else None

    def give_up(self, error: NetworkRefused) -> None:
        if self.has_worked:
            raise error
        if self.isolates:
            effect = "pods share the host's network, and have no cluster IPs and no cluster DNS"
            log.warning("this system refuses pod networks (%s): %s", error, effect)
        self.isolates = False
        self.policies.give_up(_ON_HOST)

    def claim(self, address: str) -> None:
        super().claim(address)
        if self._outbound is not None:
            self._outbound.leave_alone(address)

    def forwards_to(self, address: str) -> bool:
        return self._has_way_out or ip_address(address) in POD_RANGE or address in self.neighbours.node_hosts

    async def dial(self, address: Address, kind: int = socket.SOCK_STREAM) -> socket.socket:
        if self._neighbour_behind(address) is None:
            if any(address[0] in subnet for subnet in self._usual_subnets):
                raise OSError(f"{address[0]} is a pod's address, and its node is not running")
            return await super().dial(address, kind)
        router = await self.namespace_for_pod(address[0])
        return await connected(await router.new_socket(kind), address)

    async def namespace_for_pod(self, address: str) -> Router:
        if self.namespace is None:
            await self.open()
        return await super().namespace_for_pod(address)

    async def _build(self) -> None:
        owner = await self.find_owner() if self.find_owner and self._found is None else None
        with ExitStack() as held:
            router = held.enter_context(closing(await Router.open(self._keeper, self.subnet, self._found, owner)))
            await self._serve_names(router, held)
            try:
                netfilter = held.enter_context(await router.netfilter())
            except NetworkRefused as error:
                self._do_without_nftables(error)
                self._lose_way_out(error)
            else:
                self._use_nftables(netfilter)
                self.traffic.spawn(self._keep_way_out(router, netfilter))
            self._held.push(held.pop_all())
        self.namespace = router
        self._connect_neighbours(router)
        self._proxy.revisit_all()

    def _connect_neighbours(self, router: Router) -> None:
        for other in self.neighbours.networks:
            if other is self or not isinstance(other.namespace, Router):
                continue
            try:
                if other.subnet.block == self.subnet.block:
                    raise OSError("both have the same addresses, until the cluster is stopped and started again")
                router.connect(other.namespace)
                if is_local_node(other.address):
                    router.route_to_node(other.address, other.namespace)
                if is_local_node(self.address):
                    other.namespace.route_to_node(self.address, router)
            except OSError as error:
                names = self.settings.name, other.settings.name
                log.warning("the pods of %s and %s cannot reach each other: %s", *names, error.strerror or error)

    def _node_hosts_changed(self) -> None:
        self._proxy.revisit_all()
        if self._outbound is not None:
            try:
                self._outbound.lead_node_addresses_to_host(but=self.neighbours.node_hosts)
            except OSError as error:
                log.warning("the pods of %s may not reach those with hostNetwork: %s", self.settings.name, error)

    async def _keep_way_out(self, router: Router, netfilter: socket.socket) -> None:
        outbound = self._outbound = Outbound(router, netfilter, self.traffic, super().dial)
        with closing(outbound):
            try:
                outbound.lead_node_addresses_to_host(but=self.neighbours.node_hosts)
                if pasta.what_is_missing() is None:
                    await pasta.keep_running(router, netfilter, self.traffic.clock, self.egress_settled)
                await outbound.relay_all()
            except OSError as error:
                self._lose_way_out(error)
            self.egress_settled.set()
            await asyncio.Future()

    def _lose_way_out(self, error: OSError) -> None:
        log.warning("pods cannot connect to anything outside the cluster: %s", error.strerror or error)
        self._has_way_out = False
        self._outbound = None
        self._proxy.revisit_all()
        self.egress_settled.set()


def _subnet_of(settings: NodeSettings, found: FoundNetwork | None) -> Subnet:
    if found is not None and found.block is not None:
        return Subnet(found.block)
    names = settings.neighbours.names if settings.neighbours else [settings.name]
    return Subnet(blocks_of_nodes(names)[settings.name])


def _own_address(settings: NodeSettings) -> str:
    """Empty for a node that other machines must find at the machine's address, or whose pods all have that."""
    if settings.neighbours is None or settings.address or not settings.sandbox:
        return ""
    index = settings.neighbours.names.index(settings.name)
    if index == 0 and not ip_address(settings.bind).is_loopback:
        return ""
    return str(NODE_RANGE[index + 1])
