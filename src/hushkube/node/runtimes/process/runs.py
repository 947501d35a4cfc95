"""One run of a container as a folder and two processes, which any later agent can find again."""

from __future__ import annotations

import asyncio
import errno
import logging
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from hushkube.base.clock import Clock
from hushkube.base.files import write_file
from hushkube.node.keeper.requests import OOM_FILE, Command, Privileges
from hushkube.node.linux.processes import Process
from hushkube.node.runtimes.folders import termination_message
from hushkube.node.sandbox.protocol import Exit

KILLED = 128 + signal.SIGKILL
_EXIT_CODE_BYTES = len("255\n")

log = logging.getLogger(__name__)


class ImageRecord(msgspec.Struct, frozen=True, rename="camel"):
    """What a further command in the container of an image must share with the first."""

    privileges: Privileges
    no_new_privileges: bool
    own_ipc: bool
    cgroups: list[str]


class RunRecord(msgspec.Struct, frozen=True, rename="camel"):
    """The file `run.json`, by which a later agent finds a run. It is written before the command may begin."""

    shim: Process
    command: Process
    confined: bool
    working_folder: str
    environment: list[bytes]
    """`NAME=value`. A Secret need not be text."""
    networked: bool = False
    stop_signal: int = signal.SIGTERM.value
    image: ImageRecord | None = None

    @property
    def insider(self) -> Process:
        """A process that sees what the container sees. The shim of an image stays outside."""
        return self.shim if self.image is None else self.command

    def save(self, folder: Path) -> None:
        write_file(folder / "run.json", msgspec.json.encode(self))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return msgspec.json.decode((folder / "run.json").read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None


def environment_of(command: Command) -> list[bytes]:
    return [os.fsencode(f"{name}={value}") for name, value in command.variables.items()]


def remove_cgroups(folders: Sequence[str]) -> None:
    """One that still has a process stays, for the next call."""
    for cgroup in folders:
        with suppress(OSError):
            os.rmdir(cgroup)


def records_in(pod_folder: Path) -> Iterator[RunRecord]:
    return filter(None, map(RunRecord.load, pod_folder.glob("runs/*")))


def reserve_exit_code(folder: Path) -> None:
    """Take the room for a run's exit code now, so that its shim can still write it once the disk is full."""
    descriptor = os.open(folder / "exit", os.O_WRONLY)
    try:
        if not os.fstat(descriptor).st_size:
            os.posix_fallocate(descriptor, 0, _EXIT_CODE_BYTES)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):  # some file systems cannot
            raise
    finally:
        os.close(descriptor)


def disown_copied_runs(pods: Path) -> None:
    """A copy of a live folder names the original's processes. Here they count as gone, so nothing signals them."""
    copied = 0
    for folder in pods.glob("*/runs/*"):
        record = RunRecord.load(folder)
        if record is not None and _reports_elsewhere(record.shim, folder):
            nobody = Process(record.shim.pid, birth="")
            msgspec.structs.replace(record, shim=nobody, command=nobody).save(folder)
            copied += 1
    if copied:
        log.warning("%s is a copy of a folder whose containers still run: they are left to the original", pods.parent)


def _reports_elsewhere(shim: Process, folder: Path) -> bool:
    """A shim holds the file for its exit code as descriptor 3. That follows a folder that is moved, but not a copy."""
    try:
        return Process.of(shim.pid) == shim and not (folder / "exit").samefile(f"/proc/{shim.pid}/fd/3")
    except OSError:
        return False


class ProcessRun:
    """Watches a shim. `ended` is called once, and never from inside a method."""

    __slots__ = ("_command", "_ended", "_lost", "_shim", "_shim_is_init", "_stop_signal", "folder", "pidfd")

    def __init__(self, folder: Path, record: RunRecord | None, ended: Callable[[ProcessRun], object]) -> None:
        self.folder = folder
        self._ended = ended
        self._shim = record.shim if record else None
        self._command = record.command if record else None
        self._shim_is_init = record is None or (record.confined and record.image is None)
        self._stop_signal = record.stop_signal if record else signal.SIGTERM
        self.pidfd = record.shim.open() if record else None
        loop = asyncio.get_running_loop()
        self._lost = loop.call_soon(self._end) if self.pidfd is None else None
        if self.pidfd is not None:
            loop.add_reader(self.pidfd, self._end)

    def signal(self, number: int) -> None:
        if self._command is not None:
            self._command.signal(number)

    def stop(self) -> None:
        self.signal(self._stop_signal)

    def kill(self) -> None:
        """The shim then writes the exit code and takes the command's children with it."""
        self.signal(signal.SIGKILL)
        if self._shim is not None:
            self._shim.signal(signal.SIGCONT)

    def close(self) -> None:
        if self._lost is not None:
            self._lost.cancel()
        if self.pidfd is not None:
            asyncio.get_running_loop().remove_reader(self.pidfd)
            os.close(self.pidfd)
            self.pidfd = None

    def exit(self, clock: Clock, *, logs_on_error: bool) -> Exit:
        try:
            code = int((self.folder / "exit").read_bytes().rstrip(b"\0"))
            at = (self.folder / "exit").stat().st_mtime + clock.now() - clock.real.now()
        except (OSError, ValueError):
            if self._lost is None:
                return Exit(KILLED, clock.now())
            why = "The container ended with no exit code while the agent was down"
            return Exit(KILLED, clock.now(), "ContainerStatusUnknown", why)
        message = termination_message(self.folder, or_log=bool(code) and logs_on_error)
        at = at if self._lost else clock.now()  # a file's time is coarse, and may seem to be before the start
        reason = "OOMKilled" if (self.folder / OOM_FILE).exists() else ""
        return Exit(code, at, reason, message)

    def _end(self) -> None:
        # Unless it is process 1 of a namespace, a shim that was itself killed leaves its command behind.
        if not self._shim_is_init and self._shim and self._command and self._command.signal(signal.SIGSTOP):
            with suppress(ProcessLookupError):
                os.killpg(self._shim.pid, signal.SIGKILL)
            self._command.signal(signal.SIGKILL)
        self.close()
        self._ended(self)
