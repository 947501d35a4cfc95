"""One container's standard streams: its output goes to its log, and its input is held for whoever attaches."""

import os
import selectors
import socket
from collections.abc import Callable
from contextlib import suppress

from hushkube.node.keeper.logfile import LogWriter
from hushkube.node.keeper.requests import Command
from hushkube.node.keeper.shim import CommandFiles

PIPE_BYTES = 1 << 16
STREAMS = ("stdout", "stderr")


class OutputRelay:
    """Copies one container's output to its log, wakes the log's followers, and holds its input open."""

    def __init__(self, folder: str, selector: selectors.BaseSelector, ended: Callable[[], object]) -> None:
        self._folder = folder
        self._selector = selector
        self._ended = ended
        self._log = LogWriter(folder)
        self._sources: dict[int, bytes] = {}
        self.followers: set[socket.socket] = set()
        self.input: int | None = None

    def make_files(self, command: Command) -> CommandFiles:
        """The container's ends, for the caller to close."""
        exit_code = os.open(f"{self._folder}/exit", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        if command.tty:
            master, terminal = os.openpty()
            self._listen(master, b"stdout")
            self.input = os.dup(master)
            return CommandFiles(terminal, os.dup(terminal), os.dup(terminal), exit_code)
        if command.stdin:
            stdin, self.input = os.pipe()
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
        for name in STREAMS:
            os.mkfifo(f"{self._folder}/{name}", 0o600)
        # The container holds its pipes open for reading too, so it survives a time with no keeper.
        stdout = os.open(f"{self._folder}/stdout", os.O_RDWR)
        stderr = os.open(f"{self._folder}/stderr", os.O_RDWR)
        self.open_pipes()
        return CommandFiles(stdin, stdout, stderr, exit_code)

    def open_pipes(self) -> None:
        for name in STREAMS:
            with suppress(FileNotFoundError):  # it has a terminal
                self._listen(os.open(f"{self._folder}/{name}", os.O_RDONLY | os.O_NONBLOCK), name.encode())

    def drain(self) -> None:
        """Log what has been written so far, and end if there can be no more."""
        grown = [self._read(source) for source in list(self._sources)]
        if any(grown):
            for follower in self.followers:
                with suppress(OSError):  # it has yet to read the last one, or has gone
                    follower.send(b".", socket.MSG_DONTWAIT)
        if not self._sources:
            self.end_input()
            self._log.close()
            self._ended()

    def end_input(self) -> None:
        if self.input is not None:
            os.close(self.input)
            self.input = None

    def _listen(self, source: int, stream: bytes) -> None:
        os.set_blocking(source, False)
        self._sources[source] = stream
        self._selector.register(source, selectors.EVENT_READ, self.drain)

    def _read(self, source: int) -> bool:
        """At most a pipe's worth, so that one container cannot starve the others."""
        taken = 0
        while taken < PIPE_BYTES:
            try:
                data = os.read(source, PIPE_BYTES)
            except BlockingIOError:
                break
            except OSError:  # a terminal's end of file
                data = b""
            if not data:
                self._selector.unregister(source)
                os.close(source)
                del self._sources[source]
                break
            self._log.append(self._sources[source], data)
            taken += len(data)
        return taken > 0
