"""One thread that runs blocking calls in order.

An executor would do, but its locks and its two futures for each call cost more than a small transaction does.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

R = TypeVar("R")

Then = Callable[[Any, Exception | None], object]
"""Hears a call's result or its exception, on the event loop."""


class Worker:
    """The thread lasts for a `with` block, whose end waits for the calls that have been handed over."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: SimpleQueue[tuple[Callable[[], object], Then] | None] = SimpleQueue()
        self._thread = Thread(target=self._serve, name=name, daemon=True)

    def __enter__(self) -> Worker:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._calls.put(None)
        self._thread.join()

    def start(self, work: Callable[[], object], then: Then) -> None:
        self._calls.put((work, then))

    def run(self, work: Callable[[], R]) -> asyncio.Future[R]:
        done: asyncio.Future[R] = self._loop.create_future()
        self.start(work, partial(_settle, done))
        return done

    def _serve(self) -> None:
        while call := self._calls.get():
            self._call(*call)
            del call  # or its rows would be held until the next

    def _call(self, work: Callable[[], object], then: Then) -> None:
        try:
            result = work()
        except Exception as error:
            self._loop.call_soon_threadsafe(then, None, error)
        else:
            self._loop.call_soon_threadsafe(then, result, None)


def _settle(done: asyncio.Future[R], result: R, error: Exception | None) -> None:
    if done.cancelled():
        return
    if error is None:
        done.set_result(result)
    else:
        done.set_exception(error)
