"""Wall and monotonic time, and one delay queue for everything that waits."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager


class Timer:
    """A call that a Clock will make later, unless it is cancelled."""

    __slots__ = ("_clock", "callback", "due")

    def __init__(self, clock: Clock, due: float, callback: Callable[[], object]) -> None:
        self._clock = clock
        self.due = due
        self.callback: Callable[[], object] | None = callback  # None once fired or cancelled

    def cancel(self) -> None:
        if self.callback is not None:
            self.callback = None
            self._clock._forget_one()


class Clock:
    """Time that can be advanced. Liveness and credentials use `real`, which never is."""

    def __init__(self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._wall = wall
        self._monotonic = monotonic
        self._offset = 0.0
        self._timers: list[tuple[float, int, Timer]] = []
        self._cancelled = 0  # how many of `_timers` are dead
        self._order = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None  # set for the earliest of `_timers`
        self._real: Clock | None = None
        self._holds = 0

    @property
    def real(self) -> Clock:
        if self._real is None:
            self._real = Clock(self._wall, self._monotonic)
            self._real._real = self._real
        return self._real

    def now(self) -> float:
        return self._wall() + self._offset

    def monotonic(self) -> float:
        return self._monotonic() + self._offset

    def advance(self, seconds: float) -> None:
        """Jump ahead, and fire the timers that become due."""
        self._offset += seconds
        self._fire()

    @property
    def is_held(self) -> bool:
        return self._holds > 0

    @contextmanager
    def hold(self) -> Iterator[None]:
        """For work that waits on something outside the loop. Whoever advances the clock should let it end first."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def until_next_timer(self) -> float | None:
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
            self._cancelled -= 1
        return max(self._timers[0][0] - self.monotonic(), 0) if self._timers else None

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        timer = Timer(self, self.monotonic() + delay, callback)
        heapq.heappush(self._timers, (timer.due, next(self._order), timer))
        if self._timers[0][2] is timer:
            self._set_alarm()
        return timer

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """Like `asyncio.timeout`, on this clock."""
        async with asyncio.timeout(None) as scope:
            timer = self.call_later(seconds, lambda: scope.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()

    def _fire(self) -> None:
        now = self.monotonic()
        try:
            while self._timers and self._timers[0][0] <= now:
                timer = heapq.heappop(self._timers)[2]
                callback = timer.callback
                timer.callback = None
                if callback is None:
                    self._cancelled -= 1
                else:
                    callback()
        finally:
            self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if self._timers:
            # uvloop counts in milliseconds: a shorter delay would spin until the timer is due.
            delay = max(self._timers[0][0] - self.monotonic(), 0.001)
            self._alarm = asyncio.get_running_loop().call_later(delay, self._fire)

    def _forget_one(self) -> None:
        self._cancelled += 1
        if self._cancelled > 64 and self._cancelled * 2 > len(self._timers):
            self._timers[:] = [entry for entry in self._timers if entry[2].callback is not None]
            heapq.heapify(self._timers)
            self._cancelled = 0
