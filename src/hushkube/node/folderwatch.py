"""Waiting for a folder's files to change: inotify where there is one, and otherwise a slow look."""

import os
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

from hushkube.clock import Clock
from hushkube.node.descriptors import readable

LOOK_EVERY = 2.0
SETTLE_SECONDS = 0.02
"""An editor saves in several steps."""

_ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x4, 0x8, 0xC0, 0x100, 0x200


async def changes(folder: Path, clock: Clock) -> AsyncGenerator[None]:
    """Yields at once, and then whenever something may have changed."""
    if (watch := _inotify(folder)) is None:
        while True:
            yield
            await clock.sleep(LOOK_EVERY)
    try:
        while True:
            yield
            await readable(watch)
            await clock.sleep(SETTLE_SECONDS)
            with suppress(BlockingIOError):
                os.read(watch, 1 << 16)
    finally:
        os.close(watch)


def _inotify(folder: Path) -> int | None:
    if sys.platform != "linux":
        return None
    import ctypes

    libc = ctypes.CDLL(None)
    watch: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if watch < 0:
        return None
    if libc.inotify_add_watch(watch, bytes(folder), _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE) < 0:
        os.close(watch)
        return None
    return watch
