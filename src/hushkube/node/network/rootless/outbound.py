"""The way out of the node's namespace that needs no other program: the agent dials from the host for its pods."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Collection
from contextlib import ExitStack, suppress
from ipaddress import IPv4Network

from hushkube.node.network.addresses import HOST, NODE_RANGE, POD_RANGE, Address
from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables.messages import PREROUTING, Hook, SetType
from hushkube.node.network.nftables.table import Chain, Element, Table
from hushkube.node.network.proxy.relay import MAX_FLOWS, Dial, Flow, carry
from hushkube.node.network.proxy.splice import reset_on_close
from hushkube.node.network.rootless.handshakes import CONNECT_SECONDS, Handshakes, holding_rules, replaying_chain
from hushkube.node.network.rootless.router import Router
from hushkube.node.network.sockets import BURST, LOOPBACK, MAX_DATAGRAM, StreamListener, Traffic, listening

_INSIDE = "inside"
"""The set of the addresses that the namespace itself answers at, such as cluster IPs."""
_TRANSPARENT = 19  # IP_TRANSPARENT
_TELL_DESTINATION = 20  # IP_RECVORIGDSTADDR
_SOCKET_ADDRESS_BYTES = 16


class Outbound:
    """Takes the TCP connections and UDP flows that pods address to the outside, and makes them again from the host.

    The kernel hands over each packet as it is, so Services and policies see its real destination first.
    """

    def __init__(self, router: Router, netfilter: socket.socket, traffic: Traffic, dial: Dial) -> None:
        self._router = router
        self._traffic = traffic
        self._dial = dial
        self._table = Table(netfilter, "outbound")
        self._left_alone: set[str] = set()
        self._flows: dict[tuple[Address, Address], Flow] = {}
        self._handshakes: Handshakes | None = None
        self._held = ExitStack()
        self.close = self._held.close

    def lead_node_addresses_to_host(self, but: Collection[str]) -> None:
        """Whatever no node port or host port has taken, since that is where pods with `hostNetwork` listen.

        Raises OSError.
        """
        rules = [nft.load_destination(0) + nft.equals(0, nft.address_key(each)) + nft.accept() for each in sorted(but)]
        to_host = nft.load_value(0, nft.address_key(HOST)) + nft.change_destination(0, with_port=False)
        rules.append(_is_for(NODE_RANGE) + to_host)
        self._table.chains = {**self._table.chains, "nodes": Chain([Hook("nat", PREROUTING, -90)], rules)}
        self._table.write()

    async def relay_all(self) -> None:
        """Begin to relay, until `close`. Raises OSError."""
        streams = self._held.enter_context(await self._transparent(socket.SOCK_STREAM, (LOOPBACK, 0)))
        datagrams = self._held.enter_context(await self._transparent(socket.SOCK_DGRAM, (LOOPBACK, 0)))
        datagrams.setsockopt(socket.IPPROTO_IP, _TELL_DESTINATION, 1)
        await self._hold_handshakes(streams)
        rules = [
            _is_for(POD_RANGE) + nft.accept(),
            _is_for(NODE_RANGE) + nft.accept(),
            nft.load_destination(0) + nft.in_set(0, _INSIDE) + nft.accept(),
            *holding_rules(),
            nft.is_protocol("TCP") + nft.divert(*streams.getsockname()) + nft.accept(),
            nft.is_protocol("UDP") + nft.divert(*datagrams.getsockname()) + nft.accept(),
            nft.load_destination(0) + nft.equals(0, nft.address_key(HOST)) + nft.accept(),
            nft.drop(),  # or the namespace would answer every ping itself
        ]
        divert = Chain([Hook("filter", PREROUTING, 0)], rules)
        self._table.sets = {_INSIDE: SetType(1)}
        self._table.chains = {**self._table.chains, "divert": divert, "replay": replaying_chain()}
        for address in self._router.claimed:
            self._put(address)
        self._table.write()
        self._router.keep_outbound_packets()
        loop = asyncio.get_running_loop()
        self._held.callback(StreamListener(streams, self._traffic, self._serve).close)
        loop.add_reader(datagrams.fileno(), self._read, datagrams)
        self._held.callback(loop.remove_reader, datagrams.fileno())

    def leave_alone(self, address: str) -> None:
        """Raises OSError."""
        if self._table.sets and address not in self._left_alone:
            self._put(address)
            self._table.write()

    async def _hold_handshakes(self, streams: socket.socket) -> None:
        router = self._router
        with suppress(OSError):  # where raw sockets are forbidden, a connection is accepted first and dialled then
            raw = await router.socket_in(router.namespace, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
            self._handshakes = Handshakes(self._held.enter_context(raw), streams, self._traffic, self._dial)
            self._held.callback(self._handshakes.close)

    def _put(self, address: str) -> None:
        self._left_alone.add(address)
        self._table.put(address, [Element(_INSIDE, nft.address_key(address))])

    async def _transparent(self, kind: int, address: Address) -> socket.socket:
        handle = await self._router.new_socket(kind)
        try:
            handle.setsockopt(socket.IPPROTO_IP, _TRANSPARENT, 1)
            handle.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        except OSError:
            handle.close()
            raise
        return listening(handle, address)

    async def _serve(self, connection: socket.socket, _: str) -> None:
        try:
            ends = connection.getpeername(), connection.getsockname()
            backend = self._handshakes.take(ends) if self._handshakes else None
            if backend is None:
                async with self._traffic.clock.timeout(CONNECT_SECONDS):
                    backend = await self._dial(ends[1], socket.SOCK_STREAM)
        except OSError:
            reset_on_close(connection)
        else:
            await carry(connection, backend)

    def _read(self, datagrams: socket.socket) -> None:
        with suppress(OSError):
            for _ in range(BURST):
                data, extras, _, client = datagrams.recvmsg(MAX_DATAGRAM, socket.CMSG_SPACE(_SOCKET_ADDRESS_BYTES))
                [(_, _, place)] = extras
                ends = client, (socket.inet_ntoa(place[4:8]), int.from_bytes(place[2:4]))
                if ends not in self._flows and not self._traffic.full:
                    self._begin(*ends)
                if ends in self._flows:
                    self._flows[ends].send(data)

    def _begin(self, client: Address, destination: Address) -> None:
        """The answers need a socket of their own, which has the destination's address."""
        if len(self._flows) >= MAX_FLOWS:
            self._flows.pop(next(iter(self._flows))).task.cancel()
        answering: list[socket.socket] = []

        async def dial(address: Address, kind: int) -> socket.socket:
            answering.append(await self._transparent(kind, address))
            return await self._dial(address, kind)

        def answer(data: bytes) -> None:
            with suppress(OSError):  # a datagram may be lost
                answering[0].sendto(data, client)

        def ended(_: object) -> None:
            for handle in answering:
                handle.close()
            if self._flows.get((client, destination)) is flow:
                del self._flows[client, destination]

        flow = self._flows[client, destination] = Flow(destination, answer, self._traffic, dial)
        flow.task.add_done_callback(ended)


def _is_for(network: IPv4Network) -> bytes:
    return nft.load_destination(0) + nft.in_addresses(0, network[0], network[-1])
