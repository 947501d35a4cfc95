"""Taking turns at the event loop."""

from __future__ import annotations

import asyncio
from collections import deque

from hushkube.base.clock import Clock

TURN_SECONDS = 0.02
"""Once a turn has lasted this long, a user who has had a part of it gets no more."""


class Throttle:
    """Lets so many callers through in each turn of the loop. Those who must wait are called user by user, in a ring."""

    def __init__(self, per_turn: int, clock: Clock) -> None:
        self._per_turn = per_turn
        self._clock = clock
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}  # at most one for each connection
        self._places_taken = 0  # in this turn; while it is above zero, `_next_turn` is due
        self._served: set[str] = set()
        self._began = 0.0

    async def wait(self, user: str) -> None:
        if self._places_taken < self._per_turn:
            self._take_place()
        else:
            await self._queued(user)
        while user in self._served and self._clock.monotonic() - self._began > TURN_SECONDS:
            await self._queued(user)
        if not self._served:
            self._began = self._clock.monotonic()
        self._served.add(user)

    def _queued(self, user: str) -> asyncio.Future[None]:
        called = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(user, deque()).append(called)
        return called

    def _take_place(self) -> None:
        if not self._places_taken:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._places_taken += 1

    def _next_turn(self) -> None:
        self._places_taken = 0
        self._served.clear()
        while self._waiting and self._places_taken < self._per_turn:
            user = next(iter(self._waiting))
            queue = self._waiting.pop(user)
            called = queue.popleft()
            if not called.cancelled():
                called.set_result(None)
                self._places_taken += 1
            if queue:
                self._waiting[user] = queue
        if self._places_taken:
            asyncio.get_running_loop().call_soon(self._next_turn)  # after those who were just called
