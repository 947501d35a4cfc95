"""Passes what arrives at one address on to one of several backends."""

from __future__ import annotations

import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from hushkube.node.network.addresses import Address
from hushkube.node.network.proxy.backends import Backends
from hushkube.node.network.proxy.splice import join, reset_on_close
from hushkube.node.network.sockets import BURST, DatagramListener, StreamListener, Traffic

CONNECT_SECONDS = 5.0
FLOW_SECONDS = 30.0
"""A UDP flow that has been quiet for this long is forgotten within as long again."""
MAX_FLOWS = 1024
"""At one address. Past it, the oldest flow is forgotten."""

Dial = Callable[[Address, int], Awaitable[socket.socket]]
"""Takes an address and a socket type."""


async def carry(connection: socket.socket, backend: socket.socket) -> None:
    """Until both have finished, or one breaks. `backend` is closed after it."""
    with backend:
        try:
            await join(connection, backend)
        except OSError:
            reset_on_close(connection)
            reset_on_close(backend)


class StreamRelay:
    """Joins each TCP connection at one address to a backend. Closing it leaves its connections open."""

    def __init__(self, handle: socket.socket, backends: Backends, traffic: Traffic, dial: Dial) -> None:
        self._backends = backends
        self._clock = traffic.clock
        self._dial = dial
        self.close = StreamListener(handle, traffic, self._serve).close

    async def _serve(self, connection: socket.socket, client: str) -> None:
        backend = await self._connect(client)
        if backend is None:
            reset_on_close(connection)
            return
        await carry(connection, backend)

    async def _connect(self, client: str) -> socket.socket | None:
        """A pod may stop listening a moment before the node hears that it is not ready."""
        for address in self._backends.candidates(client):
            with suppress(OSError):
                async with self._clock.timeout(CONNECT_SECONDS):
                    return await self._dial(address, socket.SOCK_STREAM)
        return None


class Flow:
    """One client port's exchange with one backend, through a socket of its own."""

    def __init__(self, backend: Address, answer: Callable[[bytes], None], traffic: Traffic, dial: Dial) -> None:
        self.backend = backend
        self._answer = answer
        self._used = True
        self._early: list[bytes] = []
        self._socket: DatagramListener | None = None
        self.task = traffic.spawn(self._run(traffic, dial))

    def send(self, data: bytes) -> None:
        self._used = True
        if self._socket is not None:
            self._socket.send_to_peer(data)
        elif len(self._early) < BURST:
            self._early.append(data)

    def _received(self, data: bytes, _: Address) -> None:
        self._used = True
        self._answer(data)

    async def _run(self, traffic: Traffic, dial: Dial) -> None:
        with suppress(OSError):
            handle = await dial(self.backend, socket.SOCK_DGRAM)
            with closing(DatagramListener(handle, self._received)) as self._socket:
                while self._early:
                    self.send(self._early.pop(0))
                while self._used:
                    self._used = False
                    await traffic.clock.sleep(FLOW_SECONDS)


class DatagramRelay:
    """Passes each UDP client's datagrams to one backend, and the answers back."""

    def __init__(self, handle: socket.socket, backends: Backends, traffic: Traffic, dial: Dial) -> None:
        self._backends = backends
        self._traffic = traffic
        self._dial = dial
        self._flows: dict[Address, Flow] = {}
        self._listener = DatagramListener(handle, self._received)

    def close(self) -> None:
        self._listener.close()
        for flow in self._flows.values():
            flow.task.cancel()

    def _received(self, data: bytes, client: Address) -> None:
        flow = self._flows.get(client)
        if flow is None or flow.task.done() or flow.backend not in self._backends.addresses:
            flow = self._begin(client)
        if flow is not None:
            flow.send(data)

    def _begin(self, client: Address) -> Flow | None:
        if client in self._flows or len(self._flows) >= MAX_FLOWS:
            self._flows.pop(client if client in self._flows else next(iter(self._flows))).task.cancel()
        if self._traffic.full:
            return None
        backend = next(self._backends.candidates(client[0]), None)
        if backend is None:
            return None
        flow = Flow(backend, lambda data: self._listener.send(data, client), self._traffic, self._dial)
        self._flows[client] = flow
        return flow


Relay = StreamRelay | DatagramRelay


def relay(handle: socket.socket, backends: Backends, traffic: Traffic, dial: Dial) -> Relay:
    """`handle` is bound, and belongs to the relay from now on."""
    return (StreamRelay if handle.type == socket.SOCK_STREAM else DatagramRelay)(handle, backends, traffic, dial)
