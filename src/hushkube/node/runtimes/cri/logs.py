"""A log that containerd writes: hearing of new lines, and rotation.

containerd always writes to `output`. Readers know it as the last of `log.0`, `log.1`..., which is a hard link to it.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from hushkube.base.clock import Clock
from hushkube.node.keeper.logfile import FILE_BYTES, KEPT_FILES, log_numbers, log_path
from hushkube.node.linux.inotify import CREATE, MODIFY, ONE_SHOT, OVERFLOW, Inotify

OUTPUT = "output"
LOOK_SECONDS = 1.0
"""How often a busy log's size is looked at."""
DRAIN_SECONDS = 0.1
"""containerd may still be writing to the old file when it has opened the new one."""


class LogWatcher:
    """One inotify for all of a node's logs. A watch fires once, so a busy log wakes only those who ask again."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._inotify = Inotify()
        self._armed: dict[int, asyncio.Event] = {}
        if self._inotify.descriptor is not None:
            asyncio.get_running_loop().add_reader(self._inotify.descriptor, self._read)

    def close(self) -> None:
        if self._inotify.descriptor is not None:
            asyncio.get_running_loop().remove_reader(self._inotify.descriptor)
            self._inotify.close()

    def next_in(self, folder: Path) -> asyncio.Event:
        """Set by the next write from now on. If the kernel has no watch to spare, it is set after a while."""
        watch = self._inotify.add_watch(folder, MODIFY | CREATE | ONE_SHOT)
        if watch is not None:
            return self._armed.setdefault(watch, asyncio.Event())
        written = asyncio.Event()
        self._clock.call_later(LOOK_SECONDS, written.set)
        return written

    def _read(self) -> None:
        fired = self._inotify.read()
        if OVERFLOW in fired:
            fired = list(self._armed)
        for watch in fired:
            written = self._armed.pop(watch, None)
            if written:
                written.set()


def publish(folder: Path) -> None:
    """Give the output a number if it has none, and drop the oldest files."""
    numbers = log_numbers(str(folder))
    name = str(folder)
    if not (numbers and os.path.samefile(folder / OUTPUT, log_path(name, numbers[-1]))):
        numbers.append(max(numbers, default=-1) + 1)
        os.link(folder / OUTPUT, log_path(name, numbers[-1]))
    for number in numbers[:-KEPT_FILES]:
        os.unlink(log_path(name, number))


async def keep_rotating(
    folder: Path, writes: LogWatcher, clock: Clock, reopen: Callable[[], Awaitable[object]]
) -> None:
    """Each round also finishes a rotation that an earlier one, or an earlier agent, has left half done."""
    output = folder / OUTPUT
    while True:
        written = writes.next_in(folder)
        with suppress(OSError):
            if not output.exists() or output.stat().st_size >= FILE_BYTES:
                output.unlink(missing_ok=True)
                await reopen()
                await clock.sleep(DRAIN_SECONDS)
            publish(folder)
        await written.wait()
        await clock.sleep(LOOK_SECONDS)
