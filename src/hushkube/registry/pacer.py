"""Keeps a burst of writes from filling one turn of the event loop, during which nothing else would be heard."""

import asyncio
from collections import deque

WRITES_PER_TURN = 32


class Pacer:
    """Lets so many callers through in each turn, in order. It never waits for a write to end, however slow that is."""

    def __init__(self) -> None:
        self._let_through = 0  # in this turn
        self._waiting: deque[asyncio.Future[None]] = deque()  # each has a task, and those are bounded

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if self._let_through >= WRITES_PER_TURN:
            self._waiting.append(called := loop.create_future())
            await called
            return
        if not self._let_through:
            loop.call_soon(self._next_turn)
        self._let_through += 1

    def _next_turn(self) -> None:
        self._let_through = 0
        while self._waiting and self._let_through < WRITES_PER_TURN:
            if not (called := self._waiting.popleft()).cancelled():
                called.set_result(None)
                self._let_through += 1
        if self._let_through:
            asyncio.get_running_loop().call_soon(self._next_turn)
