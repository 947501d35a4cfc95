"""Keeping the cycle collector's pauses short on a heap of millions of objects that hold no cycles.

Whatever survives a young collection is frozen, so that no collection walks a stored object twice. A frozen object is
still freed by its reference count, but a frozen cycle, such as a closed connection's, only by a sweep.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Protocol
from weakref import WeakSet

YOUNG_OBJECTS = 25_000
REPLACED_OBJECTS = 1000
GROWTH = 1.25
SWEEP_SECONDS = 3600
BLOCKS_PER_SECOND = 200
"""A sweep stops the process, for longer the more it holds. So a small one is swept hourly, and one of a GiB daily."""
QUICK_BLOCKS = 1_000_000
"""A heap with more is not swept for growth that more stored objects explain, since those hold no cycles."""
EXPLAINING_GROWTH = 1.05
FIRST_TRIM_SECONDS = 1.0
TRIMMING_SHARE = 0.03


class Holder(Protocol):
    """What holds stored objects."""

    count: int


heap_holders: WeakSet[Holder] = WeakSet()


class Sweeper:
    """Runs a full collection, frozen objects included, when the heap has grown and cycles may be why."""

    def __init__(self) -> None:
        self._take_stock()
        self._checked_at = self._swept_at = time.monotonic()

    def sweep_if_grown(self) -> None:
        if sys.getallocatedblocks() > GROWTH * self._blocks:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._take_stock()
        self._swept_at = time.monotonic()

    def sweep_unless_explained(self) -> None:
        if sys.getallocatedblocks() > QUICK_BLOCKS and _stored_objects() > EXPLAINING_GROWTH * self._objects:
            self._take_stock()
        self.sweep_if_grown()

    def is_due(self) -> bool:
        now = time.monotonic()
        if now - self._checked_at <= SWEEP_SECONDS:  # counting the blocks walks every pool of the heap
            return False
        self._checked_at = now
        return now - self._swept_at > sys.getallocatedblocks() / BLOCKS_PER_SECOND

    def _take_stock(self) -> None:
        self._blocks = sys.getallocatedblocks()
        self._objects = _stored_objects()


def _stored_objects() -> int:
    return sum(holder.count for holder in heap_holders)


class Pacer:
    """Starts young collections while the objects of a large heap are being replaced.

    The collector waits for more objects to be made than freed. If each new one frees a frozen one, that does not
    happen until the young ones are as many as the frozen ones were, and then it walks them all.
    """

    def __init__(self) -> None:
        self.is_needed = False
        """Set once the process holds many objects of some kind."""
        self._replaced = 0

    def note_replacement(self) -> None:
        self._replaced += 1
        if self._replaced >= REPLACED_OBJECTS:
            self._replaced = 0
            if gc.isenabled() and gc.get_threshold()[0] == YOUNG_OBJECTS:
                gc.collect(0)


pacer = Pacer()


class Trimmer:
    """Gives the free pages of the C heap back to the system, in a bounded share of the time.

    Each TLS connection takes a buffer of 256 KiB, and touches little of it. Cut from memory that was used before, all
    of it is resident for as long as the connection lasts.
    """

    def __init__(self) -> None:
        self._due = time.monotonic() + FIRST_TRIM_SECONDS

    def trim(self) -> None:
        if time.monotonic() >= self._due:
            self.trim_now()

    def trim_now(self) -> None:
        """For when megabytes have just been freed."""
        if self._malloc_trim is not None:
            began = time.monotonic()
            self._malloc_trim(0)
            self._due = began + (time.monotonic() - began) / TRIMMING_SHARE

    @cached_property
    def _malloc_trim(self) -> Callable[[int], int] | None:
        import ctypes

        return getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a block with no `await` that makes many lasting objects. They are frozen if this module has the collector."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_threshold()[0] == YOUNG_OBJECTS:
            gc.freeze()
        if was_enabled:
            gc.enable()


def collect_briefly() -> None:
    """Take over the collector for the rest of the process. What exists now is frozen without being walked."""
    loop = asyncio.get_running_loop()
    sweeper = Sweeper()

    def collected(phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == 0:
            gc.freeze()
            if sweeper.is_due() and not loop.is_closed():
                loop.call_soon_threadsafe(sweeper.sweep_unless_explained)

    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS, 1 << 30, 1 << 30)
    gc.callbacks.append(collected)
    gc.enable()
