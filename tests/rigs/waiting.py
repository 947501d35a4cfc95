"""Waiting for something to become true."""

import asyncio
import inspect
import time

from hushkube.api.status import NotFound
from tests.rigs.virtual_time import VirtualLoop

REAL_SECONDS = 60.0
"""Only a test that fails waits this long, so it can be generous to a busy machine."""
VIRTUAL_SECONDS = 10.0
_NOT_YET = (AssertionError, LookupError, NotFound, FileNotFoundError)


async def eventually(probe, within=None, every=0.01):
    """The first true result of `probe()`, which may be async. On a virtual loop the waiting takes no real time."""
    loop = asyncio.get_running_loop()
    if within is None:
        within = VIRTUAL_SECONDS if isinstance(loop, VirtualLoop) else REAL_SECONDS
    deadline = loop.time() + within
    while True:
        try:
            last = probe()
            if inspect.isawaitable(last):
                last = await last
            if last:
                return last
        except _NOT_YET as error:
            last = error
        assert loop.time() < deadline, f"not true within {within} s; last: {last!r}"
        await asyncio.sleep(every)


def until(probe, within=REAL_SECONDS, every=0.05):
    """`eventually` for tests with no event loop."""
    deadline = time.monotonic() + within
    while True:
        try:
            if last := probe():
                return last
        except _NOT_YET as error:
            last = error
        assert time.monotonic() < deadline, f"not true within {within} s; last: {last!r}"
        time.sleep(every)
