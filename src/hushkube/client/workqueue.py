"""A queue of keys: each is queued once, handled by one worker at a time, and retried with back-off."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from hushkube.api.status import AlreadyExists, ApiError, Conflict, NotFound
from hushkube.base.clock import Timer
from hushkube.base.env import Env

K = TypeVar("K", bound=Hashable)

FIRST_RETRY = 0.005
LAST_RETRY = 300.0

log = logging.getLogger(__name__)


class WorkQueue(Generic[K]):
    """Hands each key to one worker at a time. It is bounded by the number of distinct keys."""

    def __init__(self, name: str, env: Env) -> None:
        self.name = name
        self._env = env
        self._ready: deque[K] = deque()
        self._dirty: set[K] = set()  # in `_ready`, or to be put there when its worker ends
        self._active: set[K] = set()
        self._timers: dict[K, Timer] = {}
        self._failures: dict[K, int] = {}
        self._has_work = asyncio.Event()
        metrics = env.metrics
        self._adds = metrics.counter("workqueue_adds_total", "Keys added to a work queue.", "name")
        self._retries = metrics.counter("workqueue_retries_total", "Keys put back after a failure.", "name")
        metrics.gauge("workqueue_depth", "Keys waiting in a work queue.", "name")[name,] = self._ready.__len__

    @property
    def idle(self) -> bool:
        return not self._dirty and not self._active

    def add(self, key: K) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            self._adds[self.name,] += 1
            if key not in self._active:
                self._ready.append(key)
                self._has_work.set()

    def add_after(self, key: K, delay: float) -> None:
        """Add the key later. A key has one timer: the earliest asked for."""
        timer = self._timers.get(key)
        if timer:
            if timer.due <= self._env.clock.monotonic() + delay:
                return
            timer.cancel()

        def due() -> None:
            del self._timers[key]
            self.add(key)

        self._timers[key] = self._env.clock.call_later(delay, due)

    def cancel_timer(self, key: K) -> None:
        timer = self._timers.pop(key, None)
        if timer:
            timer.cancel()

    async def run(
        self,
        handle: Callable[[K], Awaitable[object]],
        *,
        workers: int = 64,
        on_failure: Callable[[K, Exception], object] | None = None,
    ) -> None:
        """Handle keys until cancelled. Many workers let their writes share one commit.

        `on_failure` hears of every exception but a lost race, which is only retried.
        """
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await self._has_work.wait()
                    self._has_work.clear()
                    while self._ready and len(self._active) < workers:
                        key = self._ready.popleft()
                        self._dirty.remove(key)
                        self._active.add(key)
                        tasks.create_task(self._work(key, handle, on_failure))
        finally:
            for key in list(self._timers):
                self.cancel_timer(key)

    async def _work(
        self, key: K, handle: Callable[[K], Awaitable[object]], on_failure: Callable[[K, Exception], object] | None
    ) -> None:
        try:
            await handle(key)
        except (Conflict, NotFound, AlreadyExists) as error:
            log.debug("%s lost a race for %s: %s", self.name, key, error)
            self._retry(key)
        except Exception as error:
            level = logging.INFO if isinstance(error, ApiError) else logging.ERROR
            log.log(level, "%s failed on %s: %s", self.name, key, error, exc_info=level == logging.ERROR)
            self._retry(key)
            if on_failure is not None:
                on_failure(key, error)
        else:
            self._failures.pop(key, None)
        finally:
            self._active.remove(key)
            if key in self._dirty:
                self._ready.append(key)
            if self._ready:
                self._has_work.set()

    def _retry(self, key: K) -> None:
        failures = self._failures.get(key, 0) + 1
        self._failures[key] = failures
        self._retries[self.name,] += 1
        self.add_after(key, self._env.backoff(failures, FIRST_RETRY, LAST_RETRY))
