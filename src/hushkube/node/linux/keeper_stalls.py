"""Notices a keeper that is there but does not answer, so that no container is blamed for it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from hushkube.base.clock import Clock

SUSPECT_SECONDS = 1.0
"""The keeper is pinged when a request has taken this long, and never while all is well."""
PROMPT_SECONDS = 0.5
STALL_SECONDS = 5.0
"""When a ping has had no answer for this long, the node is not ready."""


class StallWatch:
    """Pings the keeper when there is reason to doubt it. It is not killed: containers' terminals would close."""

    def __init__(self, clock: Clock, ping: Callable[[], Awaitable[None]], describe: Callable[[], str]) -> None:
        self.on_trouble: Callable[[str], object] = lambda trouble: None
        self._clock = clock
        self._ping = ping
        self._describe = describe
        self._ping_wanted = asyncio.Event()
        self._answered = asyncio.Event()
        self._slow_at = float("-inf")  # when a caller last gave up on the keeper, or a ping came back late

    async def run(self) -> None:
        while True:
            await self._ping_wanted.wait()
            asked_at = self._clock.monotonic()
            alarm = self._clock.call_later(STALL_SECONDS, lambda: self.on_trouble(self._describe()))
            try:
                with suppress(OSError):  # a keeper that has ended is started again, and has not stalled
                    await self._ping()
            finally:
                has_rung = alarm.callback is None
                alarm.cancel()
            if has_rung:
                self.on_trouble("")
            if self._clock.monotonic() > asked_at + PROMPT_SECONDS:
                self._slow_at = self._clock.monotonic()
            self._ping_wanted.clear()
            self._answered.set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For a block that waits for nothing but the keeper."""
        timer = self._clock.call_later(SUSPECT_SECONDS, self._ping_wanted.set)
        try:
            yield
        except asyncio.CancelledError:
            self._slow_at = self._clock.monotonic()
            raise
        finally:
            timer.cancel()

    async def has_stalled(self) -> bool:
        """Whether the keeper is slow now, or has been until just now."""
        was_slow = self._clock.monotonic() < self._slow_at + PROMPT_SECONDS
        self._answered.clear()
        self._ping_wanted.set()
        try:
            async with self._clock.timeout(PROMPT_SECONDS):
                await self._answered.wait()
        except TimeoutError:
            return True
        return was_slow
