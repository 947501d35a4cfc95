"""DNS over UDP and TCP, at one address in the node's namespace."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from hushkube.node.network.addresses import Address
from hushkube.node.network.services import ServiceView
from hushkube.node.network.sockets import DatagramListener, StreamListener, Traffic

if TYPE_CHECKING:
    from hushkube.node.network.dns.answers import DnsAnswerer

IDLE_SECONDS = 10.0


class NameServer:
    """Serves DNS on one UDP socket and one TCP socket."""

    def __init__(
        self,
        datagrams: socket.socket,
        streams: socket.socket,
        traffic: Traffic,
        view: ServiceView | None,
        resolvers: Sequence[Address],
        host: str,
    ) -> None:
        self._traffic = traffic
        self._view = view
        self._resolvers = resolvers
        self._host = host
        self._own: str = datagrams.getsockname()[0]
        self._datagrams = DatagramListener(datagrams, self._received)
        self._streams = StreamListener(streams, traffic, self._converse)

    def close(self) -> None:
        self._datagrams.close()
        self._streams.close()

    @cached_property
    def _answers(self) -> DnsAnswerer:
        """The DNS library takes time and memory, so it is loaded for the first question."""
        from hushkube.node.network.dns.answers import DnsAnswerer

        return DnsAnswerer(self._view, self._resolvers, self._host, self._own)

    def _received(self, packet: bytes, client: Address) -> None:
        if not self._traffic.full:
            self._traffic.spawn(self._reply(packet, client))

    async def _reply(self, packet: bytes, client: Address) -> None:
        answer = await self._answers.to(packet, socket.SOCK_DGRAM)
        if answer:
            self._datagrams.send(answer, client)

    async def _converse(self, connection: socket.socket, _: str) -> None:
        with suppress(OSError, EOFError):
            reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=connection.detach()))
            with closing(writer):
                while True:
                    async with self._traffic.clock.timeout(IDLE_SECONDS):
                        packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                        answer = await self._answers.to(packet, socket.SOCK_STREAM)
                        if answer is None:
                            return
                        writer.write(len(answer).to_bytes(2) + answer)
                        await writer.drain()
