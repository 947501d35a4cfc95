"""A connection whose two ends are in one process. Frames pass as they are, without being encoded."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Any

from hushkube.link.connection import Closed

CAPACITY = 16
"""A sender waits while this many of its frames are unread."""


class PipeEnd:
    """One of the two Connections that `pipe` makes."""

    def __init__(self) -> None:
        self.peer = self
        self._inbox: deque[Any] = deque()
        self._arrived = asyncio.Event()
        self._drained = asyncio.Event()
        self._closed = False

    async def send(self, frame: Any, /) -> None:
        peer = self.peer
        while len(peer._inbox) >= CAPACITY and not self._closed:
            peer._drained.clear()
            await peer._drained.wait()
        if self._closed:
            raise Closed
        peer._inbox.append(frame)
        peer._arrived.set()

    async def receive(self) -> Any:
        while not self._inbox:
            if self._closed:
                raise Closed
            self._arrived.clear()
            await self._arrived.wait()
        self._drained.set()
        return self._inbox.popleft()

    def close(self) -> None:
        for end in (self, self.peer):
            end._closed = True
            end._arrived.set()
            end._drained.set()


def pipe() -> tuple[PipeEnd, PipeEnd]:
    one = PipeEnd()
    other = PipeEnd()
    one.peer = other
    other.peer = one
    return one, other
