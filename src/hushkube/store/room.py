"""Putting off the writes of a server's start while its log is full, so that an operator can still read and delete."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from hushkube.api.status import Unavailable
from hushkube.base.clock import Clock
from hushkube.base.tasks import background
from hushkube.store.log import Full

RETRY_SECONDS = 1.0


@asynccontextmanager
async def now_or_with_room(write: Callable[[], Awaitable[object]], clock: Clock) -> AsyncIterator[None]:
    """Call `write` before the block. If the log is full, call it again beside the block until it succeeds."""

    async def retry() -> None:
        while True:
            await clock.sleep(RETRY_SECONDS)
            with suppress(Full, Unavailable):
                await write()
                return

    postponed = []
    try:
        await write()
    except Full:
        postponed.append(retry())
    async with background(*postponed):
        yield
