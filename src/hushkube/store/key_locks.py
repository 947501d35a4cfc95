"""A fair lock for each key, which exists only while it is held."""

from __future__ import annotations

import asyncio
from collections import deque

_Waiting = dict[str, deque[asyncio.Future[None]] | None]


class KeyLocks:
    """Hands out the lock of each key. Waiters get it in the order in which they came."""

    def __init__(self) -> None:
        self._waiting: _Waiting = {}  # a key is here while it is held

    def take(self, key: str) -> KeyLock:
        return KeyLock(self._waiting, key)


class KeyLock:
    """Holds one key for the length of an `async with` block."""

    __slots__ = ("_key", "_waiting")

    def __init__(self, waiting: _Waiting, key: str) -> None:
        self._waiting = waiting
        self._key = key

    async def __aenter__(self) -> None:
        if self._key not in self._waiting:
            self._waiting[self._key] = None
            return
        queue = self._waiting[self._key] = self._waiting[self._key] or deque()
        waiter = asyncio.get_running_loop().create_future()
        queue.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self._pass_on()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._pass_on()

    def _pass_on(self) -> None:
        queue = self._waiting[self._key]
        while queue:
            following = queue.popleft()
            if not following.cancelled():
                following.set_result(None)
                return
        del self._waiting[self._key]
