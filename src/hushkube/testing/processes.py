"""Running a user's command so that nothing of it outlives this process, even after SIGKILL."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Command = str | Sequence[str | os.PathLike[str]]
"""A line for the shell, or a program with its arguments."""

KEPT_OUTPUT_BYTES = 256 << 10
_DRAIN_SECONDS = 1
"""A process that has left the group may keep the output open for ever."""
# A shell in the command's group waits for a pipe that only we hold open, and kills the group when that closes.
_WRAPPER = """\
exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


class Output:
    """The latest output of one or several processes."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            self._data += data
            del self._data[:-KEPT_OUTPUT_BYTES]

    def text(self) -> str:
        with self._lock:
            return self._data.decode(errors="replace")

    def last_lines(self, count: int) -> list[str]:
        return self.text().splitlines()[-count:]


class ProcessGroup:
    """A command with all that it starts. When the command ends, the others are killed."""

    def __init__(
        self,
        command: Command,
        environment: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        output: Output,
        on_exit: Callable[[int], object] = lambda code: None,
    ) -> None:
        """`on_exit` is called, in another thread, if the command ends without having been asked to."""
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WRAPPER, "hushkube", *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )
        self.pid = self._process.pid
        self.exit_code: int | None = None
        """Negative for a signal. It is set once the output is complete."""
        self._is_asked_to_end = False
        self._grace_seconds = 0.0
        self._is_killed = False
        self._killing = threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._waiter = threading.Thread(target=self._wait, args=(on_exit,), daemon=True)
        self._reader.start()
        self._waiter.start()

    def wait(self, seconds: float | None = None) -> int | None:
        self._waiter.join(seconds)
        return self.exit_code

    def kill(self) -> None:
        self._is_asked_to_end = True
        self._signal(signal.SIGKILL)
        self.wait()

    def stop(self, grace_seconds: float) -> None:
        self._is_asked_to_end = True
        self._grace_seconds = grace_seconds
        self._signal(signal.SIGTERM)
        self.wait(grace_seconds)
        self.kill()

    def is_busy(self) -> bool:
        """Whether a thread of it is running, or waits for a CPU or a disk. Only Linux tells."""
        return self.exit_code is None and _is_busy(self.pid)

    def _signal(self, number: signal.Signals) -> None:
        """Until it is killed, the waiting shell keeps the group's id from going to another."""
        with self._killing, suppress(ProcessLookupError, PermissionError):
            if not self._is_killed:
                self._is_killed = number == signal.SIGKILL
                os.killpg(self.pid, number)

    def _read(self, output: Output) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            while data := pipe.read(1 << 16):
                output.add(data)

    def _wait(self, on_exit: Callable[[int], object]) -> None:
        assert self._process.stdin is not None
        code = self._process.wait()
        self._reader.join(self._grace_seconds)  # a shell ends at SIGTERM, while the program below it still cleans up
        self._signal(signal.SIGKILL)
        self._process.stdin.close()
        self._reader.join(_DRAIN_SECONDS)
        if not self._is_asked_to_end:
            on_exit(code)
        self.exit_code = code


def describe_exit(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"


def _is_busy(pid: int) -> bool:
    with suppress(OSError):  # it has just ended
        for task in Path(f"/proc/{pid}/task").iterdir():
            if (task / "stat").read_bytes().rpartition(b")")[2][1:2] in (b"R", b"D"):
                return True
            with suppress(FileNotFoundError):  # a kernel may be built without this file
                if any(_is_busy(int(child)) for child in (task / "children").read_bytes().split()):
                    return True
    return False
