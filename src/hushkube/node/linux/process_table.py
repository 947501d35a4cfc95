"""All the machine's processes at one moment, to tell which of them belong to a container and what they use."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICK = 10**9 // os.sysconf("SC_CLK_TCK")

# Fields of /proc/PID/stat, counted from the one after the name
_PARENT = 1
_CHILDRENS_TIMES = slice(13, 15)
_RESIDENT = 21


class _Row(NamedTuple):
    childrens_time: int
    resident: int


class ProcessTable:
    """Making one reads a little of every process, so several containers are measured with the same table."""

    def __init__(self) -> None:
        self._rows: dict[int, _Row] = {}
        self._children: dict[int, list[int]] = {}
        self._by_namespaces: dict[tuple[str, str], list[int]] = {}
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(OSError, IndexError):  # it has ended, or its namespaces are another user's
                with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                    fields = file.read().rpartition(b")")[2].split()
                self._children.setdefault(int(fields[_PARENT]), []).append(pid)
                self._rows[pid] = _Row(sum(map(int, fields[_CHILDRENS_TIMES])) * _TICK, int(fields[_RESIDENT]) * _PAGE)
                self._by_namespaces.setdefault(_namespaces_of(pid), []).append(pid)

    def container(self, first: int, *, confined: bool) -> set[int]:
        """The first process and its descendants. In a sandbox, also those that `exec` has started beside it."""
        waiting = [first]
        if confined:
            with suppress(OSError):
                waiting += self._by_namespaces.get(_namespaces_of(first), ())
        found: set[int] = set()
        while waiting:
            pid = waiting.pop()
            if pid in self._rows and pid not in found:
                found.add(pid)
                waiting += self._children.get(pid, ())
        return found

    def cpu_time(self, pid: int) -> int:
        """In nanoseconds, with that of the children that it has waited for."""
        own = 0
        with suppress(OSError):
            own = time.clock_gettime_ns(_cpu_clock_of(pid))  # /proc counts it only in hundredths of a second
        return own + self._rows[pid].childrens_time

    def memory(self, pid: int) -> int:
        """In bytes. A page that several processes share is divided among them, where the kernel lets us see that."""
        try:
            return sum(_proportional_sizes(pid))
        except PermissionError:
            return self._rows[pid].resident
        except OSError:
            return 0


def _namespaces_of(pid: int) -> tuple[str, str]:
    return os.readlink(f"/proc/{pid}/ns/mnt"), os.readlink(f"/proc/{pid}/ns/pid")


def _cpu_clock_of(pid: int) -> int:
    """What `clock_getcpuclockid` gives on Linux. Python has no binding for it."""
    return ~pid << 3 | 2


def _proportional_sizes(pid: int) -> Iterator[int]:
    for line in Path(f"/proc/{pid}/smaps_rollup").read_bytes().splitlines():
        if line.startswith(b"Pss:"):
            yield int(line.split()[1]) << 10
