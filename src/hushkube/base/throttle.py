"""Taking turns at the event loop."""

from __future__ import annotations

import asyncio
from collections import deque

from hushkube.base.clock import Clock

TURN_SECONDS = 0.02
"""Once a turn has lasted this long, a user who has had a part of it gets no more."""


class Throttle:
    """Lets so many callers through in each turn of the loop, so that a burst cannot keep other work from being heard.

    Those who must wait are woken user by user, in a ring, and each user's in order. Nobody waits for another's work
    to end, however slow that is.
    """

    def __init__(self, per_turn: int, clock: Clock, turn_seconds: float = TURN_SECONDS) -> None:
        self.longest_turn = 0.0
        """The seconds of the longest turn in which a caller was let through."""
        self._per_turn = per_turn
        self._clock = clock
        self._turn_seconds = turn_seconds
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}  # each has a task, and those are bounded
        self._places_taken = 0  # in this turn; while it is above zero, `_next_turn` is due
        self._turn_began = 0.0
        self._served: set[str] = set()  # the users of this turn
        self._first_served_at = 0.0

    async def wait(self, user: str = "") -> None:
        if self._places_taken < self._per_turn:
            self._take_place()
        else:
            await self._enqueue(user)
        while user in self._served and self._clock.monotonic() - self._first_served_at > self._turn_seconds:
            await self._enqueue(user)
        if not self._served:
            self._first_served_at = self._clock.monotonic()
        self._served.add(user)

    def _enqueue(self, user: str) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(user, deque()).append(waiter)
        return waiter

    def _take_place(self) -> None:
        if not self._places_taken:
            self._begin_turn()
        self._places_taken += 1

    def _begin_turn(self) -> None:
        self._turn_began = self._clock.monotonic()
        asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self.longest_turn = max(self.longest_turn, self._clock.monotonic() - self._turn_began)
        self._places_taken = 0
        self._served.clear()
        while self._waiting and self._places_taken < self._per_turn:
            user = next(iter(self._waiting))
            queue = self._waiting.pop(user)
            waiter = queue.popleft()
            if not waiter.cancelled():
                waiter.set_result(None)
                self._places_taken += 1
            if queue:
                self._waiting[user] = queue
        if self._places_taken:
            self._begin_turn()  # it ends after those who were just woken have run
