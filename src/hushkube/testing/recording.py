"""Following the journal of a test cluster."""

from __future__ import annotations

import http.client
import secrets
import threading
from contextlib import ExitStack, suppress
from typing import Self

import msgspec

from hushkube.api.wellknown import TESTING_PATH
from hushkube.client.blocking import BlockingClient
from hushkube.server.testing.entries import Change, Entry, Mark, Request
from hushkube.testing.alarm import interrupt
from hushkube.testing.errors import ClusterError, as_cluster_error

BACKLOG_BYTES = 256 << 20

_decode = msgspec.json.Decoder(Entry).decode


class Recording:
    """Every client's requests and, if asked for, every object and change, in order. It runs inside `with`."""

    def __init__(self, client: BlockingClient, *, objects: bool) -> None:
        self.revision = 0
        """Of the cluster, at the start or at the latest `catch_up`."""
        self._client = client
        self._objects = objects
        self._lines: list[bytes] = []
        self._size = 0
        self._has_ended = False
        self._arrival = threading.Condition()
        self._early: list[Request | Change] = []  # read, but not yet taken
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack, as_cluster_error():
            opening = self._client.open("POST", TESTING_PATH + "follow", {"objects": self._objects}, seconds=None)
            connection, response = stack.enter_context(opening)
            reader = threading.Thread(target=self._read, args=(response,), daemon=True)
            reader.start()
            stack.callback(reader.join)
            stack.callback(interrupt, connection.sock)
            self._read_up_to("")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def take(self, timeout: float = 0) -> list[Request | Change]:
        """What has arrived since the last call. If nothing has, this waits at most `timeout` for something."""
        self._collect(0 if self._early else timeout)
        taken = self._early
        self._early = []
        return taken

    def catch_up(self) -> list[Request | Change]:
        """Like `take`, but with all that has happened so far, and all that the controllers do about it at once."""
        label = secrets.token_hex(8)
        with as_cluster_error():
            self._client.request("POST", TESTING_PATH + "mark", {"label": label}, seconds=None)
        self._read_up_to(label)
        return self.take()

    def requests_of(self, user: str) -> list[Request]:
        """Like `take`, but it leaves out all but this user's requests."""
        return [entry for entry in self.take() if isinstance(entry, Request) and entry.user == user]

    def _read_up_to(self, label: str) -> None:
        marks: dict[str, int] = {}
        while label not in marks:
            marks = self._collect(None)
        self.revision = marks[label]

    def _collect(self, timeout: float | None) -> dict[str, int]:
        """Returns the revisions of the marks that have arrived, by their labels."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._lines or self._has_ended, timeout)
            lines = self._lines
            self._lines = []
            self._size = 0
            if self._has_ended and not lines:
                raise ClusterError("the recording has ended: its cluster has stopped, or too much was left untaken")
        marks = {}
        for entry in map(_decode, lines):
            if isinstance(entry, Mark):
                marks[entry.label] = entry.revision
            else:
                self._early.append(entry)
        return marks

    def _read(self, response: http.client.HTTPResponse) -> None:
        with suppress(OSError, ValueError, http.client.HTTPException):
            for line in response:
                if self._size > BACKLOG_BYTES or not line.endswith(b"\n"):
                    break
                with self._arrival:
                    self._lines.append(line)
                    self._size += len(line)
                    self._arrival.notify()
        with self._arrival:
            self._has_ended = True
            self._arrival.notify()
