"""Keeping the cycle collector's pauses short on a heap of millions of objects that hold no cycles."""

import asyncio
import gc
import sys
import time

YOUNG_OBJECTS = 10_000
SMALL_HEAP_BLOCKS = 600_000
"""A heap of up to this many allocations is swept in a few tens of milliseconds."""
GROWTH, LARGE_HEAP_SECONDS = 1.25, 3600


def collect_briefly() -> None:
    """Take over the collector for the rest of the process. What exists now is frozen without being walked."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS, 1, 1 << 30)
    gc.callbacks.append(_Freezer().collected)
    gc.enable()


def sweep_if_large() -> None:
    """For a moment at which much has just been dropped, and a pause would harm nobody."""
    if sys.getallocatedblocks() >= SMALL_HEAP_BLOCKS:
        _sweep()


def _sweep() -> None:
    gc.unfreeze()
    gc.collect()
    gc.freeze()


class _Freezer:
    """Freezes whatever survives two young collections, so that no collection walks the stored objects.

    A frozen object is still freed by its reference count, but a frozen cycle, such as a closed connection's, only by a
    sweep. One is made when the heap has grown by a quarter: at once while that is quick, and otherwise once an hour.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._blocks, self._swept_at = sys.getallocatedblocks(), time.monotonic()

    def collected(self, phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == 1:
            gc.freeze()
            if self._is_due() and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._sweep_if_due)

    def _is_due(self) -> bool:
        blocks = sys.getallocatedblocks()
        allowed = blocks < SMALL_HEAP_BLOCKS or time.monotonic() - self._swept_at > LARGE_HEAP_SECONDS
        return allowed and blocks > GROWTH * self._blocks

    def _sweep_if_due(self) -> None:
        if self._is_due():
            _sweep()
            self._blocks, self._swept_at = sys.getallocatedblocks(), time.monotonic()
