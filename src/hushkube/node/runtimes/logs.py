"""Reading a run's log, with every option of `kubectl logs`."""

from __future__ import annotations

import asyncio
import mmap
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hushkube.link.messages import Channel, Logs
from hushkube.node.keeper.logfile import log_numbers, log_path, stamp
from hushkube.node.sandbox.protocol import Output

CHUNK = 1 << 17
LAST_LINES = 80
LAST_BYTES = 2048

LogUpdates = AsyncGenerator[bool]
"""Whether the log may still grow: at once, and then whenever it may have."""

_ZONE = slice(29, 31)
_STREAM = slice(31, 37)
_TAG = slice(38, 39)
_TEXT = 40
_LONGEST_HEAD = 45
_HEAD = re.compile(rb"([\dT:-]{19})(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)( std(?:out|err) [FP] )")
_CHANNELS = {b"stdout": Channel.STDOUT, b"stderr": Channel.STDERR}


class Position(NamedTuple):
    """A place in a run's log: the number of a file, and an offset in it."""

    number: int = 0
    offset: int = 0


class Cursor:
    """Reads whole records from a position on, through rotations."""

    def __init__(self, folder: Path, start: Position) -> None:
        self._folder = str(folder)
        self._next = start
        self._file: BinaryIO | None = None
        self._rest = b""

    def read(self) -> list[bytes]:
        """Empty only at the end of what has been written."""
        while True:
            later = [number for number in log_numbers(self._folder) if number >= self._next.number]
            # The list comes first: if it has a later file, this one was complete before the read.
            data = b"" if self._file is None else self._file.read(CHUNK)
            if data:
                *records, self._rest = (self._rest + data).split(b"\n")
                records = list(filter(None, map(_regular, records)))
                if records:
                    return records
            elif later:
                self._open(later[0])
            else:
                return []

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
        self._rest = b""

    def _open(self, number: int) -> None:
        self.close()
        with suppress(FileNotFoundError):
            self._file = open(log_path(self._folder, number), "rb", 0)  # noqa: SIM115
            self._file.seek(self._next.offset if number == self._next.number else 0)
        self._next = Position(number + 1)


async def read_log(folder: Path, request: Logs, updates: LogUpdates) -> Output:
    wanted = [name for name in _CHANNELS if request.stream in ("All", name.decode().title())]
    since = b"" if request.since is None else stamp(int(max(request.since, 0) * 1e9))
    left = request.limit_bytes
    mid_line = False
    async with aclosing(_records(updates, folder, wanted, request.tail_lines, follow=request.follow)) as batches:
        async for records in batches:
            kept = [record for record in records if record[_STREAM] in wanted and record >= since]
            text = b"".join(_stamped(kept, mid_line=mid_line) if request.timestamps else map(_text, kept))
            mid_line = kept[-1][_TAG] == b"P" if kept else mid_line
            if text:
                yield Channel.STDOUT, text[:left]
            if left is not None:
                left -= len(text)
                if left <= 0:
                    return


async def no_updates() -> LogUpdates:
    yield False


def by_channel(records: list[bytes]) -> Iterator[tuple[Channel, bytes]]:
    for name, channel in _CHANNELS.items():
        text = b"".join(_text(record) for record in records if record[_STREAM] == name)
        if text:
            yield channel, text


def log_tail(folder: Path) -> bytes:
    """The end of the log, as a termination message."""
    with closing(Cursor(folder, tail(folder, list(_CHANNELS), LAST_LINES))) as cursor:
        text = b""
        while records := cursor.read():
            text = (text + b"".join(map(_text, records)))[-LAST_BYTES:]
        return text


def tail(folder: Path, streams: list[bytes], lines: int) -> Position:
    """Where the last so many lines begin. An unfinished last line counts."""
    seen = 0
    for number in reversed(log_numbers(str(folder))):
        with (
            suppress(FileNotFoundError, ValueError),  # rotated away, or empty
            open(log_path(str(folder), number), "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            end = data.rfind(b"\n") + 1
            while end:
                start = data.rfind(b"\n", 0, end - 1) + 1
                head = _regular(data[start : start + _LONGEST_HEAD])
                if head[_STREAM] in streams and (head[_TAG] == b"F" or not seen):
                    seen += 1
                if seen > lines:
                    return Position(number, end)
                end = start
    return Position()


async def _records(
    updates: LogUpdates, folder: Path, streams: list[bytes], lines: int | None, *, follow: bool
) -> AsyncGenerator[list[bytes]]:
    async with aclosing(updates):
        growing = await anext(updates) and follow
        start = Position() if lines is None else await asyncio.to_thread(tail, folder, streams, lines)
        until = b"~" if follow else stamp(time.time_ns())  # or a busy container would keep the answer from ending
        with closing(Cursor(folder, start)) as cursor:
            while True:
                while (records := cursor.read()) and records[0] <= until:
                    yield records
                    await asyncio.sleep(0)
                if not growing:
                    return
                growing = await anext(updates)


def _regular(record: bytes) -> bytes:
    """The record with its time in UTC and at full width, which containerd's need not be. Empty if it is damaged."""
    if record[_ZONE] == b"Z ":
        return record
    found = _HEAD.match(record)
    if found:
        with suppress(ValueError):
            seconds = int(datetime.fromisoformat((found[1] + found[3]).decode()).timestamp())
            return stamp(seconds * 10**9 + int((found[2] or b"").ljust(9, b"0"))) + record[found.start(4) :]
    return b""


def _text(record: bytes) -> bytes:
    return record[_TEXT:] + b"\n" if record[_TAG] == b"F" else record[_TEXT:]


def _stamped(records: list[bytes], *, mid_line: bool) -> Iterator[bytes]:
    for record in records:
        yield _text(record) if mid_line else record[: _STREAM.start] + _text(record)
        mid_line = record[_TAG] == b"P"
