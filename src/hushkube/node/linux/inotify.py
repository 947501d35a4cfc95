"""Waiting for a folder's files to change: inotify where there is one, and otherwise a slow look."""

import os
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from hushkube.base.clock import Clock
from hushkube.node.linux.descriptors import readable

LOOK_EVERY = 2.0
SETTLE_SECONDS = 0.02
"""An editor saves in several steps."""

_ATTRIB = 0x4
_CLOSE_WRITE = 0x8
_MOVED = 0xC0
_CREATE = 0x100
_DELETE = 0x200
_ANY_CHANGE = _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE


async def changes(folder: Path, clock: Clock) -> AsyncGenerator[None]:
    """Yields at once, and then whenever something may have changed."""
    if sys.platform == "linux":
        async with aclosing(_notices(folder, clock)) as notices:
            async for _ in notices:
                yield
    while True:
        yield
        await clock.sleep(LOOK_EVERY)


async def _notices(folder: Path, clock: Clock) -> AsyncGenerator[None]:
    """Ends if inotify cannot be had."""
    import ctypes

    libc = ctypes.CDLL(None)
    watch = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if watch < 0:
        return
    try:
        while all(libc.inotify_add_watch(watch, bytes(path), mask) >= 0 for path, mask in _watched(folder)):
            yield
            await readable(watch)
            await clock.sleep(SETTLE_SECONDS)
            with suppress(BlockingIOError):
                os.read(watch, 1 << 16)
    finally:
        os.close(watch)


def _watched(folder: Path) -> Iterator[tuple[Path, int]]:
    """The folder may be replaced, and its files may be links to elsewhere."""
    yield folder.parent, _CREATE | _MOVED
    if folder.exists():
        yield folder, _ANY_CHANGE
        yield from ((path, _ANY_CHANGE) for path in folder.glob("*") if path.is_symlink() and os.path.exists(path))
