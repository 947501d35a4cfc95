"""Watches the running containers of images: for their end, their memory, and their wish for another uid."""

import errno
import os
import select
import selectors
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from hushkube.node.keeper import requests, syscalls
from hushkube.node.keeper.images import memory, pretence
from hushkube.node.keeper.images.spawning import EXIT_FILE, exit_code_of

GROWING_SECONDS = 0.05
"""The pause before the next look at a container whose memory has grown. It doubles while that is steady."""
STEADY_SECONDS = 1.0
MAX_CALLERS = 1024
"""Beyond this many threads that have asked for a uid, the earlier ones are forgotten."""

# Fields of /proc/PID/stat, counted from the one after the name
_PARENT = 1
_BIRTH = 19
_WAITS = 32
_EXIT_STATUS = 49


class Watches:
    """The keeper's watches, by the folders of their runs."""

    def __init__(self, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        self._watches: dict[str, _Watch] = {}
        self._next_look: float | None = None

    def watch(self, folder: str) -> None:
        """Begin to, or take up a new limit. Raises OSError."""
        with open(f"{folder}/{requests.WATCH_FILE}", "rb") as file:
            try:
                shim, command, limit = map(int, file.read().split()[:3])
            except ValueError:  # after a power cut
                raise OSError(f"{file.name} is damaged") from None
        watch = self._watches.get(folder)
        if watch is None or watch.command != command:
            watch = _Watch(folder, shim, command, self._selector, partial(self._forget, folder))
            self._watches[folder] = watch
        watch.limit = limit
        if limit:
            self._next_look = 0

    def check_memory(self) -> float | None:
        """Look at the containers that are due. Returns the seconds until the next is, or None if none has a limit."""
        now = time.monotonic()
        if self._next_look is not None and self._next_look <= now:
            limited = [watch for watch in self._watches.values() if watch.limit]
            self._next_look = min((watch.check_memory(now) for watch in limited), default=None)
        return None if self._next_look is None else self._next_look - now

    def _forget(self, folder: str, watch: "_Watch") -> None:
        if self._watches.get(folder) is watch:
            del self._watches[folder]


class _Watch:
    def __init__(
        self, folder: str, shim: int, command: int, selector: selectors.BaseSelector, ended: Callable[["_Watch"], None]
    ) -> None:
        self.command = command
        self.limit = 0
        self._folder = folder
        self._shim = shim
        self._selector = selector
        self._ended = ended
        self._resident = 0
        self._pause = GROWING_SECONDS
        self._due = 0.0
        self._callers: set[tuple[int, bytes]] = set()  # each thread's ID and time of birth
        # While the shim lives, neither ID can go to another process.
        if not os.path.samefile(self._exit_file, f"{folder}/exit") or int(_status(command)[_PARENT]) != shim:
            raise ProcessLookupError(errno.ESRCH, "the container has gone")
        self._listener = self._find_listener()
        self._pidfd = syscalls.pidfd_open(command)
        selector.register(self._pidfd, selectors.EVENT_READ, self._end)
        if self._listener is not None:
            selector.register(self._listener, selectors.EVENT_READ, self._answer)

    def check_memory(self, now: float) -> float:
        """Returns when it is due again."""
        if self._due <= now:
            resident = memory.resident(self.command)
            has_grown = resident > self._resident + self.limit // 100
            self._resident = resident
            self._pause = GROWING_SECONDS if has_grown else min(self._pause * 2, STEADY_SECONDS)
            self._due = now + self._pause
            if resident > self.limit and memory.used(self.command) > self.limit:
                self._kill(requests.OOM_FILE, b"")
        return self._due

    @property
    def _exit_file(self) -> str:
        return f"/proc/{self._shim}/fd/{EXIT_FILE}"

    def _find_listener(self) -> int | None:
        if not os.path.lexists(f"/proc/{self._shim}/fd/{requests.UID_REQUESTS}"):
            return None
        with open(syscalls.pidfd_open(self._shim), "rb", buffering=0) as shim:
            return syscalls.pidfd_getfd(shim.fileno(), requests.UID_REQUESTS)

    def _answer(self) -> None:
        assert self._listener is not None
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        events = sum(event for _, event in poll.poll(0))
        if events & select.POLLIN:  # or receiving would block
            with suppress(OSError):  # the caller has gone
                request = pretence.next_request(self._listener)
                if request.uid and self._must_be_true(request.thread):
                    self._kill(requests.UID_FILE, b"%d" % request.uid)
                else:
                    pretence.say_done(self._listener, request)
        elif events:  # no process is left
            self._stop_listening()

    def _must_be_true(self, thread: int) -> bool:
        """Whether the command itself asks, or a process that has asked before, or a child of one: it is going round."""
        lineage = list(self._lineage(thread))
        if os.path.exists(f"/proc/{self.command}/task/{thread}") or self._callers.intersection(lineage):
            return True
        if len(self._callers) >= MAX_CALLERS:
            self._callers.clear()
        self._callers.update(lineage[:1])
        return False

    def _lineage(self, thread: int) -> Iterator[tuple[int, bytes]]:
        with suppress(OSError):
            while thread not in (self.command, 0):
                status = _status(thread)
                yield thread, status[_BIRTH]
                thread = int(status[_PARENT])

    def _kill(self, note: str, content: bytes) -> None:
        with suppress(OSError), open(f"{self._folder}/{note}", "wb") as file:
            file.write(content)
        with suppress(ProcessLookupError):
            syscalls.pidfd_send_signal(self._pidfd, signal.SIGKILL)

    def _stop_listening(self) -> None:
        if self._listener is not None:
            self._selector.unregister(self._listener)
            os.close(self._listener)
            self._listener = None

    def _end(self) -> None:
        """Write the exit code, and end the shim, by which the agent hears of it."""
        self._stop_listening()
        self._selector.unregister(self._pidfd)
        os.close(self._pidfd)
        self._ended(self)
        with suppress(OSError):  # the shim has been killed
            status = _status(self.command)
            if int(status[_PARENT]) == self._shim:
                self._record_exit(status)

    def _record_exit(self, status: list[bytes]) -> None:
        with suppress(OSError):  # an ephemeral container that shares another's processes may have left some
            os.killpg(self.command, signal.SIGKILL)
        with open(self._exit_file, "r+b", buffering=0) as file:
            if not int(status[_WAITS]) and not int(status[_EXIT_STATUS]):
                file.write(b"%d\n" % exit_code_of(self._collect()))
                return
            with suppress(OSError):
                file.write(b"%d\n" % exit_code_of(int(status[_EXIT_STATUS])))
        os.kill(self._shim, signal.SIGKILL)

    def _collect(self) -> int:
        """The kernel may show only zeros of a process that changed its uid. Once the shim is dead, it is our child.

        Raises ChildProcessError if an earlier keeper started it.
        """
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            os.kill(self._shim, signal.SIGKILL)
            os.waitpid(self._shim, 0)
            return os.waitpid(self.command, 0)[1]
        finally:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:  # those that have ended meanwhile
                    pass


def _status(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()
