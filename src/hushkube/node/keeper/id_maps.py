"""Which user and group ids this user can give to a user namespace, and how to get inside one that has them."""

import os
import pwd
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import cache
from typing import NamedTuple, NoReturn

from hushkube.node.keeper import syscalls

_MAX_RANGES = 32
"""A map must be written in one piece of less than a page."""


class IdMode(StrEnum):
    """Where the ids of a user namespace come from."""

    ROOT = "root"
    """This user is root, and every id is itself."""
    SUBORDINATE = "subordinate"
    """This user is 0, and the ranges of /etc/subuid and /etc/subgid follow from 1 on."""
    SINGLE = "single"
    """This user is 0, and there is no other id."""


class IdRange(NamedTuple):
    """One line of a uid_map or gid_map."""

    inside: int
    outside: int
    length: int


class IdMaps(NamedTuple):
    """All the ids of a user namespace. This user is always its root."""

    mode: IdMode
    uids: tuple[IdRange, ...]
    gids: tuple[IdRange, ...]

    def has_uid(self, uid: int) -> bool:
        return any(0 <= uid - each.inside < each.length for each in self.uids)

    def has_gid(self, gid: int) -> bool:
        return any(0 <= gid - each.inside < each.length for each in self.gids)


@cache
def available() -> IdMaps:
    """The most that this user can have. Subordinate ids count only if a trial shows that they work."""
    if os.geteuid() == 0:
        maps = IdMaps(IdMode.ROOT, _own_ranges("uid"), _own_ranges("gid"))
        is_root_in_name_only = not maps.has_uid(1)
        return single() if is_root_in_name_only else maps
    granted = subordinate()
    if granted is not None:
        with suppress(OSError):
            run_inside(granted, lambda: None)
            return granted
    return single()


def single() -> IdMaps:
    return IdMaps(IdMode.SINGLE, (IdRange(0, os.geteuid(), 1),), (IdRange(0, os.getegid(), 1),))


def subordinate() -> IdMaps | None:
    """What /etc/subuid and /etc/subgid grant to this user, whether or not newuidmap is there to use it."""
    uids = _after(os.geteuid(), _granted("/etc/subuid"))
    gids = _after(os.getegid(), _granted("/etc/subgid"))
    if len(uids) == 1 or len(gids) == 1:
        return None
    return IdMaps(IdMode.SUBORDINATE, uids, gids)


def write_maps(pid: int, maps: IdMaps) -> None:
    """Give their ids to the new user namespace of another process. Raises OSError."""
    if maps.mode is IdMode.SINGLE:
        _write(f"/proc/{pid}/setgroups", "deny")
    for kind, ranges in (("uid", maps.uids), ("gid", maps.gids)):
        if maps.mode is IdMode.SUBORDINATE:
            _run([f"new{kind}map", str(pid), *(str(number) for each in ranges for number in each)])
        else:
            _write(f"/proc/{pid}/{kind}_map", "".join("{} {} {}\n".format(*each) for each in ranges))


def enter(maps: IdMaps, namespaces: int = 0) -> None:
    """Become root of a new user namespace, and then make further `namespaces`. Needs a process without threads.

    A process cannot write such maps for itself, so a child that stays outside does. Raises OSError.
    """
    pid = os.getpid()
    wait_end, go_end = os.pipe()

    def write_when_told() -> None:
        os.close(go_end)
        if os.read(wait_end, 1):
            write_maps(pid, maps)

    writer = _Child(write_when_told)
    try:
        syscalls.unshare(syscalls.NEW_USER)
        os.write(go_end, b".")
    finally:
        os.close(wait_end)
        os.close(go_end)
        writer.wait()
    if namespaces:
        syscalls.unshare(namespaces)


def run_inside(maps: IdMaps, work: Callable[[], object]) -> None:
    """Call a function in a forked child that is root over these ids, and wait for it. Real root needs no namespace.

    Whatever it raises comes back as an OSError with the same words, and with the same errno if it has one.
    """

    def enter_and_work() -> None:
        if maps.mode is not IdMode.ROOT:
            enter(maps)
        work()

    _Child(enter_and_work).wait()


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Remove a folder, also if it has closed folders or files of subordinate ids. It may be absent. Raises OSError."""
    import shutil
    import subprocess  # noqa: F401  # now, since Python's own files may be closed to the child

    with suppress(OSError, RecursionError):
        shutil.rmtree(path)
    if os.path.lexists(path):
        run_inside(available(), lambda: _run(["rm", "-rf", "--", os.fspath(path)]))


class _Child:
    """A forked child that calls one function, and tells through a pipe why that failed."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._faults, tell = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _work_and_exit(work, tell)
        os.close(tell)

    def wait(self) -> None:
        try:
            with open(self._faults, "rb") as faults:
                fault = faults.read().decode(errors="replace")
        except BaseException:
            os.kill(self._pid, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if code:
            number, _, words = fault.partition(" ")
            error = OSError(words or f"a child process ended with status {code}")
            error.errno = int(number or 0) or None
            raise error


def _work_and_exit(work: Callable[[], object], tell: int) -> NoReturn:
    code = 1
    try:
        work()
        code = 0
    except BaseException as error:
        number = getattr(error, "errno", None) or 0
        words = str(error).removeprefix(f"[Errno {number}] ") or type(error).__name__
        os.write(tell, f"{number} {words}".encode(errors="replace")[:4096])
    finally:
        os._exit(code)


def _own_ranges(kind: str) -> tuple[IdRange, ...]:
    """Root in a container may have only some ids."""
    with open(f"/proc/self/{kind}_map") as file:
        rows = [line.split() for line in file]
    return tuple(IdRange(int(first), int(first), int(length)) for first, _, length in rows)


def _granted(path: str) -> Iterator[range]:
    names = {str(os.geteuid())}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.geteuid()).pw_name)
    with suppress(OSError), open(path, errors="replace") as file:
        for line in file:
            match line.strip().split(":"):
                case [name, first, length] if name in names and first.isdecimal() and length.isdecimal():
                    yield range(int(first), int(first) + int(length))


def _after(own: int, granted: Iterator[range]) -> tuple[IdRange, ...]:
    """The kernel refuses a map whose ranges overlap, so a range that overlaps an earlier one is left out."""
    ranges = [IdRange(0, own, 1)]
    for ids in granted:
        overlaps = any(ids.start < each.outside + each.length and each.outside < ids.stop for each in ranges)
        if ids and not overlaps:
            ranges.append(IdRange(ranges[-1].inside + ranges[-1].length, ids.start, len(ids)))
    return tuple(ranges[:_MAX_RANGES])


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def _run(argv: list[str]) -> None:
    import subprocess

    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(done.stderr.strip().partition("\n")[0] or f"{argv[0]} ended with status {done.returncode}")
