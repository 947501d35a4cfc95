"""Keeps a burst of writes from filling one turn of the event loop, during which nothing else would be heard."""

import asyncio
from collections import deque

from hushkube.base.env import Env

WRITES_PER_TURN = 32


class Pacer:
    """Lets so many callers through in each turn, in order. It never waits for a write to end, however slow that is."""

    def __init__(self, env: Env) -> None:
        self._clock = env.clock.real
        self._turn_began = 0.0
        self._longest_turn = 0.0
        meaning = "The longest that a turn of the event loop has taken while writes were under way."
        env.metrics.gauge("hushkube_longest_turn_seconds", meaning)[()] = lambda: self._longest_turn
        self._let_through = 0  # in this turn
        self._waiting: deque[asyncio.Future[None]] = deque()  # each has a task, and those are bounded

    async def wait(self) -> None:
        if self._let_through >= WRITES_PER_TURN:
            self._waiting.append(called := asyncio.get_running_loop().create_future())
            await called
            return
        if not self._let_through:
            self._begin_turn()
        self._let_through += 1

    def _begin_turn(self) -> None:
        self._turn_began = self._clock.monotonic()
        asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._longest_turn = max(self._longest_turn, self._clock.monotonic() - self._turn_began)
        self._let_through = 0
        while self._waiting and self._let_through < WRITES_PER_TURN:
            called = self._waiting.popleft()
            if not called.cancelled():
                called.set_result(None)
                self._let_through += 1
        if self._let_through:
            self._begin_turn()
