"""Listening sockets, and the tasks that serve what comes in on them."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from hushkube.base.clock import Clock
from hushkube.base.tasks import TaskSet
from hushkube.node.network.addresses import Address

LOOPBACK = "127.0.0.1"
MAX_TASKS = 16_384
"""Connections, UDP flows and forwarded questions of one node. Further ones are reset or dropped."""
MAX_DATAGRAM = 1 << 16
BURST = 64
"""How much one socket may bring in before the loop's other work gets its turn."""
ACCEPT_PAUSE = 0.1
KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}

_PORT_AT_CONNECT = 24  # IP_BIND_ADDRESS_NO_PORT, with which one port can serve connections to several places


class Traffic(TaskSet):
    """Owns the tasks that serve connections and flows, which outlive the socket that they came in on."""

    def __init__(self, tasks: asyncio.TaskGroup, clock: Clock) -> None:
        super().__init__(tasks)
        self.clock = clock

    @property
    def full(self) -> bool:
        return len(self._tasks) >= MAX_TASKS


class StreamListener:
    """Accepts TCP connections, and serves each in a task."""

    def __init__(
        self, handle: socket.socket, traffic: Traffic, serve: Callable[[socket.socket, str], Coroutine[Any, Any, None]]
    ) -> None:
        """`serve` gets a connection and the client's address. The connection is closed after it."""
        self._handle = handle
        self._traffic = traffic
        self._serve = serve
        self._resume()

    def close(self) -> None:
        self._accept()  # those that the kernel has already accepted would be reset
        asyncio.get_running_loop().remove_reader(self._handle.fileno())
        self._handle.close()

    def _resume(self) -> None:
        if self._handle.fileno() >= 0:
            asyncio.get_running_loop().add_reader(self._handle.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            for _ in range(BURST):
                connection, client = self._handle.accept()
                self._take(connection, client[0])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # out of descriptors, and the socket stays readable
            asyncio.get_running_loop().remove_reader(self._handle.fileno())
            self._traffic.clock.call_later(ACCEPT_PAUSE, self._resume)

    def _take(self, connection: socket.socket, client: str) -> None:
        if self._traffic.full:
            connection.close()
        else:
            connection.setblocking(False)
            self._traffic.spawn(self._serve(connection, client)).add_done_callback(lambda _: connection.close())


class DatagramListener:
    """Passes each datagram that arrives on a UDP socket to a callback."""

    def __init__(self, handle: socket.socket, received: Callable[[bytes, Address], object]) -> None:
        self._handle = handle
        self._received = received
        asyncio.get_running_loop().add_reader(handle.fileno(), self._read)

    def send(self, data: bytes, to: Address) -> None:
        with suppress(OSError):  # a datagram may be lost
            self._handle.sendto(data, to)

    def send_to_peer(self, data: bytes) -> None:
        """For a connected socket. Its peer may have another address than the one that was dialled."""
        with suppress(OSError):
            self._handle.send(data)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._handle.fileno())
        self._handle.close()

    def _read(self) -> None:
        with suppress(OSError):
            for _ in range(BURST):
                self._received(*self._handle.recvfrom(MAX_DATAGRAM))


def host_socket(host: str, kind: int) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind | socket.SOCK_NONBLOCK)


def listening(handle: socket.socket, address: Address) -> socket.socket:
    """Closes the socket if it fails."""
    try:
        if handle.type == socket.SOCK_DGRAM:
            handle.bind(address)
        else:
            handle.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            handle.bind(address)
            handle.listen(socket.SOMAXCONN)
    except OSError:
        handle.close()
        raise
    return handle


async def connected(handle: socket.socket, address: Address, source: str = "") -> socket.socket:
    """Closes the socket if it fails."""
    try:
        if source:
            handle.setsockopt(socket.IPPROTO_IP, _PORT_AT_CONNECT, 1)
            handle.bind((source, 0))
        await asyncio.get_running_loop().sock_connect(handle, address)
    except BaseException:
        handle.close()
        raise
    return handle
