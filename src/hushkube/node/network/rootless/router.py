"""The node's own network namespace, which routes between its pods and to other nodes."""

from __future__ import annotations

import asyncio
import errno
import fcntl
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from ipaddress import IPv4Network

from hushkube.node.keeper import requests
from hushkube.node.linux.keeper_client import KeeperClient, KeeperMessage, NotSpawned, receive
from hushkube.node.network.addresses import BRIDGE, FROM_HOST, NODE_RANGE, POD_RANGE, Subnet
from hushkube.node.network.netlink import EVERYWHERE, Netlink
from hushkube.node.network.nftables.messages import NETFILTER

POD_INTERFACE = "eth0"
SOCKETS_AT_ONCE = 64

_ANY_NAME = "pod%d"
_GET_OWNER = 0xB701  # NS_GET_USERNS


class NetworkRefused(OSError):
    """The kernel said no, which is not the same as the keeper being away."""


class Router:
    """Connects pods to the node's network namespace, and opens sockets inside it through the keeper.

    Each pod has a veth pair and a route of its own. On a bridge, packets between two pods would pass no rule.
    """

    def __init__(self, keeper: KeeperClient, subnet: Subnet, namespace: int) -> None:
        self._keeper = keeper
        self._subnet = subnet
        self.namespace = namespace
        self.owner = fcntl.ioctl(namespace, _GET_OWNER)
        self._netlink: Netlink
        self._held = ExitStack()
        self._spare: dict[int, list[int]] = {socket.SOCK_STREAM: [], socket.SOCK_DGRAM: []}
        self._restocking = asyncio.Lock()
        self.claimed: set[str] = set()

    @classmethod
    async def open(cls, keeper: KeeperClient, subnet: Subnet, found: int | None, owner: int | None) -> Router:
        """`found` is the namespace of an earlier agent, and `owner` the user namespace for a new one.

        Both stay the caller's to close.
        """
        router = cls(keeper, subnet, await _first_namespace(keeper, owner) if found is None else os.dup(found))
        try:
            await router._set_up()
        except BaseException:
            router.close()
            raise
        return router

    def close(self) -> None:
        self._held.close()
        for descriptor in (self.owner, self.namespace, *(each for spare in self._spare.values() for each in spare)):
            os.close(descriptor)

    async def wire(self, address: str) -> int:
        """A new network namespace for a pod. The kernel takes its wires away when nothing holds it any more."""
        async with _made(self._keeper, requests.NETWORK, b"", [self.owner]) as answer:
            owner, namespace, handle = answer.attached
        os.close(owner)
        try:
            with closing(Netlink(socket.socket(fileno=handle))) as inside:
                self._netlink.add_cable((_ANY_NAME, self._subnet.gateway), namespace, (POD_INTERFACE, address))
                inside.bring_up("lo")
                inside.bring_up(POD_INTERFACE)
                inside.add_address(POD_INTERFACE, address, 32)
                self._route(inside, address)
        except OSError as error:
            os.close(namespace)
            raise NetworkRefused(error.strerror) if error.errno == errno.EOPNOTSUPP else error from None
        return namespace

    async def take_over(self, namespace: int, address: str) -> None:
        """Route a running pod that an earlier release has put on a bridge. Its connections go on."""
        if self._netlink.has_interface(BRIDGE):
            with closing(Netlink(await self.socket_in(namespace, socket.AF_NETLINK, socket.SOCK_RAW))) as inside:
                self._netlink.take_off_bridge(inside.other_end(POD_INTERFACE), self._subnet.gateway)
                self._route(inside, address)
                inside.add_route(self._subnet.network, POD_INTERFACE, self._subnet.gateway)

    def connect(self, other: Router) -> None:
        """Join two nodes by a veth pair, which lasts for as long as both have a container. Raises OSError."""
        ends = (self, other), (other, self)
        found = [(near, far) for near, far in ends if near._netlink.has_interface(far._name)]
        if len(found) < len(ends):
            for near, far in found:  # it leads to a namespace that is going away
                with suppress(OSError):
                    near._netlink.delete_link(far._name)
            near_end = other._name, self._subnet.gateway
            self._netlink.add_cable(near_end, other.namespace, (self._name, other._subnet.gateway))
        for near, far in ends:
            near._netlink.bring_up(far._name)
            near._netlink.add_neighbour(near._netlink.index(far._name), far._subnet.gateway)
            near._netlink.add_route(far._subnet.network, far._name, far._subnet.gateway)

    def route_to_node(self, address: str, other: Router) -> None:
        """Lead a node's address to that node, with which this one is connected. Raises OSError."""
        self._netlink.add_route(IPv4Network(address), other._name, other._subnet.gateway)

    def keep_outbound_packets(self) -> None:
        """Those for the outside then end in this namespace, where a transparent socket can take them."""
        self._netlink.add_local_default_route()

    async def netfilter(self) -> socket.socket:
        return await self.socket_in(self.namespace, socket.AF_NETLINK, socket.SOCK_RAW, NETFILTER)

    def claim(self, address: str) -> None:
        if address not in self.claimed:
            self._netlink.add_local_route(address)
            self.claimed.add(address)

    def has_claimed(self, address: str) -> bool:
        return address in self.claimed

    async def new_socket(self, kind: int) -> socket.socket:
        """An IPv4 socket in the node's namespace. Each visit there costs a fork, so it brings many."""
        spare = self._spare[kind]
        async with self._restocking:
            if not spare:
                async with self._visit(self.namespace, SOCKETS_AT_ONCE, socket.AF_INET, kind) as answer:
                    spare += answer.attached
            handle = socket.socket(socket.AF_INET, kind, 0, spare.pop())
        handle.setblocking(False)
        return handle

    async def socket_in(self, namespace: int, family: int, kind: int, protocol: int = 0) -> socket.socket:
        async with self._visit(namespace, 1, family, kind, protocol) as answer:
            handle = socket.socket(fileno=answer.attached[0])
        handle.setblocking(False)
        return handle

    @asynccontextmanager
    async def visitor(self) -> AsyncIterator[int]:
        """The ID of a process that is in the node's namespaces for as long as the block lasts."""
        async with self._visit(self.namespace, 1, socket.AF_INET, socket.SOCK_DGRAM) as answer:
            os.close(answer.attached[0])
            yield answer.sender

    @property
    def _name(self) -> str:
        """Of the interface that leads here, in the namespace of another node."""
        return f"node{self._subnet.block}"

    def _route(self, inside: Netlink, address: str) -> None:
        gateway = self._subnet.gateway
        index = inside.other_end(POD_INTERFACE)
        self._netlink.add_neighbour(index, address)
        self._netlink.add_direct_route(address, index, gateway)
        inside.add_neighbour(inside.index(POD_INTERFACE), gateway)
        inside.add_route(EVERYWHERE, POD_INTERFACE, gateway)

    async def _set_up(self) -> None:
        handle = await self.socket_in(self.namespace, socket.AF_NETLINK, socket.SOCK_RAW)
        self._netlink = netlink = self._held.enter_context(closing(Netlink(handle)))
        try:
            netlink.bring_up("lo")
            for address in (self._subnet.gateway, self._subnet.forwarder):
                netlink.add_address("lo", address, 32)
            self.claim(FROM_HOST)
            netlink.add_dead_end(POD_RANGE)  # or packets for other nodes' pods would leave the machine
            netlink.add_dead_end(NODE_RANGE)
        except OSError as error:
            raise NetworkRefused(error.strerror) from None

    @asynccontextmanager
    async def _visit(
        self, namespace: int, count: int, family: int, kind: int, protocol: int = 0
    ) -> AsyncIterator[KeeperMessage]:
        order = b"%d %d %d %d" % (count, family, kind, protocol)
        async with _made(self._keeper, requests.SOCKETS, order, [self.owner, namespace]) as answer:
            yield answer


async def _first_namespace(keeper: KeeperClient, owner: int | None) -> int:
    async with _made(keeper, requests.NETWORK, requests.FOR_NODE, [] if owner is None else [owner]) as answer:
        owner, namespace, handle = answer.attached
    os.close(owner)
    os.close(handle)
    return namespace


@asynccontextmanager
async def _made(
    keeper: KeeperClient, verb: bytes, order: bytes, attached: Sequence[int]
) -> AsyncIterator[KeeperMessage]:
    async with keeper.ask(verb, order, attached) as connection:
        answer = await receive(connection)
        if answer.data[:1] == requests.NOT_CONFINED:
            raise NetworkRefused(answer.data[1:].decode(errors="replace"))
        if not answer.attached:
            raise NotSpawned(os.strerror(errno.EMFILE) if answer.data else "the node's keeper process went away")
        yield answer
