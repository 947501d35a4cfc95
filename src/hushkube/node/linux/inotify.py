"""The binding of inotify, and waiting for a folder's files to change with it or, failing that, by polling."""

import os
import struct
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing
from pathlib import Path

from hushkube.base.clock import Clock
from hushkube.node.linux.descriptors import readable

POLL_SECONDS = 2.0
SETTLE_SECONDS = 0.02
"""An editor saves in several steps."""

MODIFY = 0x2
ATTRIB = 0x4
CLOSE_WRITE = 0x8
MOVED = 0xC0
CREATE = 0x100
DELETE = 0x200
ONE_SHOT = 0x80000000
OVERFLOW = -1
"""In place of a watch's number: the kernel has dropped events."""

_ANY_CHANGE = ATTRIB | CLOSE_WRITE | MOVED | CREATE | DELETE
_EVENT = struct.Struct("iIII")


class Inotify:
    """One inotify instance. If the kernel has none to spare, `descriptor` is None and no watch can be added."""

    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.CDLL(None)
        descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.descriptor = descriptor if descriptor >= 0 else None

    def add_watch(self, path: Path, mask: int) -> int | None:
        """The watch's number, or None if the kernel refuses."""
        if self.descriptor is None:
            return None
        watch: int = self._libc.inotify_add_watch(self.descriptor, bytes(path), mask)
        return watch if watch >= 0 else None

    def read(self) -> list[int]:
        """The numbers of the watches that have fired since the last call. It does not block."""
        assert self.descriptor is not None
        try:
            events = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return []
        watches = []
        position = 0
        while position < len(events):
            watch, _, _, name_length = _EVENT.unpack_from(events, position)
            watches.append(watch)
            position += _EVENT.size + name_length
        return watches

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None


async def changes(folder: Path, clock: Clock) -> AsyncGenerator[None]:
    """Yields at once, and then whenever something may have changed."""
    if sys.platform == "linux":
        async with aclosing(_notices(folder, clock)) as notices:
            async for _ in notices:
                yield
    while True:
        yield
        await clock.sleep(POLL_SECONDS)


async def _notices(folder: Path, clock: Clock) -> AsyncGenerator[None]:
    """Ends if inotify cannot be had."""
    with closing(Inotify()) as inotify:
        if inotify.descriptor is None:
            return
        while all(inotify.add_watch(path, mask) is not None for path, mask in _watched(folder)):
            yield
            await readable(inotify.descriptor)
            await clock.sleep(SETTLE_SECONDS)
            inotify.read()


def _watched(folder: Path) -> Iterator[tuple[Path, int]]:
    """The folder may be replaced, and its files may be links to elsewhere."""
    yield folder.parent, CREATE | MOVED
    if folder.exists():
        yield folder, _ANY_CHANGE
        yield from ((path, _ANY_CHANGE) for path in folder.glob("*") if path.is_symlink() and os.path.exists(path))
