"""What happens in a test cluster, told to those who follow it, and the latest failures for a diagnosis."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import ExitStack

import msgspec
from aiohttp import web

from hushkube.api.objects import Key, Object, key_of, with_metadata
from hushkube.server.testing.entries import Change, Entry, Mark, Request
from hushkube.store.cache import Store

KEPT_FAILURES = 20
BACKLOG_BYTES = 64 << 20
"""The journal of a follower that is this far behind ends."""
_EVERYDAY_CODES = (404, 409)


class _Follower:
    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.size = 0
        self.wakeup = asyncio.Event()

    def send(self, entry: Entry) -> None:
        if self.size <= BACKLOG_BYTES:
            line = msgspec.json.encode(entry) + b"\n"
            self.lines.append(line)
            self.size += len(line)
            self.wakeup.set()

    def send_change(self, resource: str, key: Key, obj: Object | None) -> None:
        shown = None if obj is None else dict(with_metadata(obj, managedFields=None))
        self.send(Change(resource, *key, shown))


class Journal:
    """Passes requests and changes on as they happen. With no follower, it keeps only the latest failures."""

    def __init__(self, store: Store) -> None:
        self.refusals: deque[Request] = deque(maxlen=KEPT_FAILURES)
        self.webhook_failures: deque[str] = deque(maxlen=KEPT_FAILURES)
        self._store = store
        self._followers: set[_Follower] = set()

    def note(self, request: Request) -> None:
        if request.code >= 400 and request.code not in _EVERYDAY_CODES:
            self.refusals.append(request)
        self._publish(request)

    def mark(self, label: str) -> None:
        self._publish(Mark(label, self._store.revision))

    async def follow(self, request: web.BaseRequest, *, objects: bool) -> web.StreamResponse:
        """One entry a line: every object if those are wanted, a Mark with no label, and then whatever happens."""
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        follower = _Follower()
        with ExitStack() as stack:
            self._followers.add(follower)
            stack.callback(self._followers.remove, follower)
            if objects:
                for resource, stored in self._store.everything():
                    for obj in stored:
                        follower.send_change(resource, key_of(obj), obj)
                stack.callback(self._store.on_change(follower.send_change))
            follower.send(Mark("", self._store.revision))
            while follower.size <= BACKLOG_BYTES:
                data = b"".join(follower.lines)
                follower.lines.clear()
                follower.size = 0
                follower.wakeup.clear()
                await response.write(data)
                await follower.wakeup.wait()
        return response

    def _publish(self, entry: Entry) -> None:
        for follower in self._followers:
            follower.send(entry)
