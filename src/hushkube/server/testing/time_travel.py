"""Advancing the clock so that the cluster lives through the time, and does not just wake up later."""

import asyncio

from hushkube.base.clock import Clock
from hushkube.store.cache import Store

QUIET_TURNS = 40
"""No chain of reactions inside the process takes this many turns of the loop between two writes."""
SETTLE_SECONDS = 10
"""A cluster that clients keep busy never gets quiet, so it is waited for only this long."""


async def settle(store: Store, clock: Clock, seconds: float = SETTLE_SECONDS) -> None:
    """Wait until the controllers and the nodes of this process have done all that they can do for now."""
    quiet = 0
    revision = store.revision
    deadline = clock.real.monotonic() + seconds
    while quiet < QUIET_TURNS and clock.real.monotonic() < deadline:
        await asyncio.sleep(0)
        is_due = clock.until_next_timer() == 0
        if is_due:
            clock.advance(0)
        is_busy = is_due or clock.is_held or store.is_writing or store.revision != revision
        quiet = 0 if is_busy else quiet + 1
        revision = store.revision


async def advance(store: Store, clock: Clock, seconds: float) -> None:
    """Go from timer to timer, so that what one of them sets off can set a further one on the way."""
    await settle(store, clock)
    while seconds > 0:
        wait = clock.until_next_timer()
        step = seconds if wait is None else min(seconds, max(wait, 0.001))
        clock.advance(step)
        seconds -= step
        await settle(store, clock, 1)
