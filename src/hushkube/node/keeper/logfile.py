"""A run's log on disk: files `log.0`, `log.1`... of records `TIME STREAM F|P TEXT`, as CRI has them.

`P` marks a part of a line. The time has a fixed width, so records compare by it as bytes.
"""

import os
import time
from contextlib import suppress

FILE_BYTES = 10 << 20
KEPT_FILES = 2


def log_numbers(folder: str) -> list[int]:
    try:
        return sorted(int(name[4:]) for name in os.listdir(folder) if name.startswith("log."))
    except FileNotFoundError:
        return []


def log_path(folder: str, number: int) -> str:
    return f"{folder}/log.{number}"


def stamp(nanoseconds: int) -> bytes:
    seconds, rest = divmod(nanoseconds, 10**9)
    return b"%s.%09dZ" % (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)).encode(), rest)


class LogWriter:
    """Appends a container's output to its log as records, and rotates the files."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._number = max(log_numbers(folder), default=0)
        self._file = self._open(self._number)
        self._size = os.fstat(self._file).st_size

    def append(self, stream: bytes, data: bytes) -> None:
        """When the disk is full the output is dropped, so that the container is not held up."""
        head = b"%s %s " % (stamp(time.time_ns()), stream)
        lines, newline, part = data.rpartition(b"\n")
        records = b"%sF %s\n" % (head, lines.replace(b"\n", b"\n%sF " % head)) if newline else b""
        if part:
            records += b"%sP %s\n" % (head, part)
        with suppress(OSError):
            if self._size >= FILE_BYTES:
                self._rotate()
            if os.write(self._file, records) == len(records):
                self._size += len(records)
            else:
                os.ftruncate(self._file, self._size)

    def close(self) -> None:
        os.close(self._file)

    def _rotate(self) -> None:
        following = self._open(self._number + 1)
        self.close()
        self._file = following
        self._number += 1
        self._size = 0
        for number in log_numbers(self._folder)[:-KEPT_FILES]:
            os.unlink(log_path(self._folder, number))

    def _open(self, number: int) -> int:
        return os.open(log_path(self._folder, number), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
