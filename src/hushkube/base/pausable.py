"""Work that can be stopped for a while, and is then started afresh."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from hushkube.base.tasks import race


class Pausable:
    """Whoever runs the work holds a lock, and lets go of it when another asks."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._asked = asyncio.Event()

    async def run(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Until cancelled. The work itself must not end."""
        while True:
            async with self._turn:
                await race(work(), self._asked.wait())
                self._asked.clear()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """For one block at a time."""
        self._asked.set()
        async with self._turn:
            self._asked.clear()
            yield
