"""Telling those who wait for an image that it has come into the store, by whichever process."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from contextlib import aclosing, suppress
from typing import NamedTuple

from hushkube.base.clock import Clock
from hushkube.base.tasks import race
from hushkube.node.images.catalog import Image
from hushkube.node.images.store import ImageStore
from hushkube.node.linux.inotify import changes


class _Waiter(NamedTuple):
    name: str
    known: Image | None
    wake: Callable[[Image], object]


class Arrivals:
    """Watches the store only while somebody waits."""

    def __init__(self, store: ImageStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._waiters: dict[Hashable, dict[str, _Waiter]] = {}
        self._waiters_changed = asyncio.Event()

    def expect(self, owner: Hashable, name: str, known: Image | None, wake: Callable[[Image], object]) -> None:
        """Call `wake` once, when the name leads to another image than `known`. That may be so already."""
        self._waiters.setdefault(owner, {})[name] = _Waiter(name, known, wake)
        self._waiters_changed.set()

    def forget(self, owner: Hashable) -> None:
        if self._waiters.pop(owner, None):
            self._waiters_changed.set()

    async def run(self) -> None:
        while True:
            self._waiters_changed.clear()
            if self._waiters:
                await race(self._watch(), self._waiters_changed.wait())
            else:
                await self._waiters_changed.wait()

    async def _watch(self) -> None:
        with suppress(OSError):  # the pods' events tell why
            await asyncio.to_thread(self._store.create)
        async with aclosing(changes(self._store.folder, self._clock)) as notices:
            async for _ in notices:
                with suppress(OSError):
                    self._wake()
                if not self._waiters:
                    return

    def _wake(self) -> None:
        catalog = self._store.catalog()
        due = []
        for owner, waiters in list(self._waiters.items()):
            for waiter in list(waiters.values()):
                image = catalog.find(waiter.name)
                if image is not None and image != waiter.known:
                    due.append((waiters.pop(waiter.name), image))
            if not waiters:
                del self._waiters[owner]
        for waiter, image in due:
            waiter.wake(image)
