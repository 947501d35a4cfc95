"""The test process's end of its host: one child, started on first use, that ends when this process does."""

from __future__ import annotations

import atexit
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hushkube.testing.errors import ClusterError

_EXIT_SECONDS = 30


class ClusterHost:
    """The child process in which this process's test clusters run."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # closed in `close`
        self.unused_snapshots: list[str] = []
        """The host is told of them with the next order, since a finalizer may run while an order is under way."""
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "hushkube.testing"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,  # so that it outlives a signal to the tests' group, and can clean up
        )

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def ask(self, order: Mapping[str, object]) -> dict[str, Any]:
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        with self._lock:
            number = b"#%d " % next(self._numbers)
            unused = [self.unused_snapshots.pop() for _ in range(len(self.unused_snapshots))]
            try:
                self._child.stdin.write(number + json.dumps({**order, "forget": unused}).encode() + b"\n")
                # The answer to an order that was interrupted, as by a test's time limit, is passed over.
                line = next((line for line in self._child.stdout if line.startswith(number)), b"")
            except (BrokenPipeError, ValueError):
                line = b""
        if not line:
            raise ClusterError(f"the process that runs the clusters has ended. Its log:\n{self.log()}")
        answer: dict[str, Any] = json.loads(line.removeprefix(number))
        if "error" in answer:
            error = ClusterError(answer["error"])
            if answer["cure"]:
                error.add_note(answer["cure"])
            raise error
        return answer

    def log(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), 4000, max(size - 4000, 0)).decode(errors="replace")

    def let_go(self) -> None:
        """Close its input, which ends it once no other process has that open."""
        if self._child.stdin is not None:
            self._child.stdin.close()

    def close(self) -> None:
        self.let_go()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_SECONDS)
        if self._child.stdout is not None:
            self._child.stdout.close()
        self._log.close()

    @property
    def is_usable(self) -> bool:
        return self.is_running and self._child.stdin is not None and not self._child.stdin.closed


_hosts: list[ClusterHost] = []
_starting = threading.Lock()


def the_host() -> ClusterHost:
    with _starting:
        if not _hosts or not _hosts[-1].is_usable:
            _hosts.append(ClusterHost())
        return _hosts[-1]


def _close_hosts() -> None:
    while _hosts:
        _hosts.pop().close()


def _forget_hosts() -> None:
    """A forked child must not keep its parent's host alive, nor talk to it."""
    while _hosts:
        _hosts.pop().let_go()


atexit.register(_close_hosts)
os.register_at_fork(after_in_child=_forget_hosts)
