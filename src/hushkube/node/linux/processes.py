"""A process that a later agent can find again."""

import errno
import os
import select
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import msgspec

from hushkube.node.keeper import syscalls

_NO_SUCH_PROCESS = (errno.ESRCH, errno.EINVAL, errno.ENOENT)
"""The last two mean that the ID now belongs to a thread."""


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Process(msgspec.Struct, frozen=True):
    """A process, known by its ID and its start time, since the ID alone may have been given to another."""

    pid: int
    birth: str

    @classmethod
    def of(cls, pid: int) -> Self:
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return cls(pid, f"{boot_id()}/{int(ticks)}")

    def open(self) -> int | None:
        """A pidfd, or None if the process is gone. Raises OSError where that cannot be told."""
        try:
            pidfd = syscalls.pidfd_open(self.pid)
        except OSError as error:
            if error.errno in _NO_SUCH_PROCESS:
                return None
            raise
        is_same = False
        try:
            with suppress(FileNotFoundError, ProcessLookupError):
                is_same = Process.of(self.pid) == self
        finally:
            if not is_same:
                os.close(pidfd)
        return pidfd if is_same else None

    def ends_within(self, seconds: float) -> bool:
        """It blocks. One whose parent has yet to notice has ended too."""
        pidfd = self.open()
        if pidfd is None:
            return True
        poll = select.poll()
        poll.register(pidfd, select.POLLIN)
        ended = bool(poll.poll(seconds * 1000))
        os.close(pidfd)
        return ended

    def open_entry(self, name: str) -> int | None:
        """One under its folder in /proc, or None if the process is gone."""
        pidfd = self.open()
        if pidfd is None:
            return None
        os.close(pidfd)
        with suppress(OSError):
            return os.open(f"/proc/{self.pid}/{name}", os.O_RDONLY)
        return None

    def signal(self, number: int) -> bool:
        pidfd = self.open()
        if pidfd is None:
            return False
        with suppress(ProcessLookupError):
            syscalls.pidfd_send_signal(pidfd, number)
        os.close(pidfd)
        return True


def has_no_new_privileges(process: Process) -> bool:
    """Whether neither it nor its children can gain a privilege by running a program."""
    with suppress(OSError):
        return b"\nNoNewPrivs:\t1\n" in Path(f"/proc/{process.pid}/status").read_bytes()
    return False
