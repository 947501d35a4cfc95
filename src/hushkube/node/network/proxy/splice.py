"""Joins two TCP connections. Their bytes move through a pipe, and so stay in the kernel."""

from __future__ import annotations

import asyncio
import fcntl
import os
import socket
import struct
from contextlib import suppress
from functools import cache

CHUNK = 1 << 20
"""The most that is read at once, and so the most that waits here for a slow receiver."""


async def join(one: socket.socket, other: socket.socket) -> None:
    """Until both have finished sending. Raises OSError if either breaks."""
    for handle in (one, other):
        handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        handle.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    ends: asyncio.Queue[OSError | None] = asyncio.Queue(2)
    flows = _Flow(one, other, ends), _Flow(other, one, ends)
    try:
        for _ in flows:
            error = await ends.get()
            if error:
                raise error
    finally:
        for flow in flows:
            flow.stop()


def reset_on_close(handle: socket.socket) -> None:
    """So that the peer does not take a broken stream for a finished one."""
    handle.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))


@cache
def _pipe() -> tuple[int, int]:
    """Empty between two callbacks, so one serves all connections."""
    ends = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    with suppress(OSError):  # it is only slower at the usual size
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, CHUNK)
    return ends


class _Flow:
    """One direction. It waits for its source to be readable or, while it has a backlog, for its sink to be writable."""

    __slots__ = ("_backlog", "_ends", "_loop", "_sink", "_source")

    def __init__(self, source: socket.socket, sink: socket.socket, ends: asyncio.Queue[OSError | None]) -> None:
        self._source = source.fileno()
        self._sink = sink
        self._ends = ends
        self._backlog = memoryview(b"")
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._source, self._pass_on)

    def stop(self) -> None:
        self._loop.remove_reader(self._source)
        self._loop.remove_writer(self._sink.fileno())

    def _pass_on(self) -> None:
        outlet, inlet = _pipe()
        waiting = 0
        try:
            waiting = os.splice(self._source, inlet, CHUNK)
            if not waiting:
                self._sink.shutdown(socket.SHUT_WR)
                self._end(None)
            while waiting:
                waiting -= os.splice(outlet, self._sink.fileno(), waiting)
        except BlockingIOError:
            if waiting:
                self._loop.remove_reader(self._source)
                self._loop.add_writer(self._sink.fileno(), self._catch_up)
        except OSError as error:
            self._end(error)
        if waiting:
            self._backlog = memoryview(os.read(outlet, waiting))

    def _catch_up(self) -> None:
        try:
            self._backlog = self._backlog[self._sink.send(self._backlog) :]
        except BlockingIOError:
            return
        except OSError as error:
            self._end(error)
        if not self._backlog:
            self._backlog = memoryview(b"")
            self._loop.remove_writer(self._sink.fileno())
            self._loop.add_reader(self._source, self._pass_on)

    def _end(self, error: OSError | None) -> None:
        self.stop()
        self._ends.put_nowait(error)
