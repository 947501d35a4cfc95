"""Ending a test's waits at once when its operator dies."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hushkube.testing.errors import OperatorExited


class Alarm:
    """While it rings, every wait of its cluster raises OperatorExited."""

    def __init__(self) -> None:
        self._causes: dict[object, str] = {}
        self._sockets: set[socket.socket] = set()
        self._lock = threading.Lock()
        self.was_heard = False

    def ring(self, source: object, message: str) -> None:
        with self._lock:
            self._causes[source] = message
            self.was_heard = False
            for waiting in self._sockets:
                interrupt(waiting)

    def clear(self, source: object) -> None:
        with self._lock:
            self._causes.pop(source, None)

    def check(self) -> None:
        __tracebackhide__ = True
        with self._lock:
            if self._causes:
                self.was_heard = True
                raise OperatorExited("\n".join(self._causes.values()))

    @contextmanager
    def guarding(self, waiting: socket.socket) -> Iterator[None]:
        """If it rings during the block, the socket is found ended."""
        with self._lock:
            self._sockets.add(waiting)
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._sockets.remove(waiting)


def interrupt(connection: socket.socket) -> None:
    """Wake the thread that reads it. The `shutdown` of a TLS socket would take the TLS state from under that thread."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
