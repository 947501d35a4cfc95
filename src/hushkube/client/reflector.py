"""Keeps an informer current over HTTP: list once, watch from there, and list again only after a 410."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from hushkube.api.kinds import BUILT_IN, PODS, Kind
from hushkube.api.objects import Key, Object, key_of, revision_of
from hushkube.api.status import ApiError, BadRequest, Expired, NotFound, Timeout
from hushkube.base.env import Env
from hushkube.client.informer import Informer
from hushkube.client.transport import HttpTransport

PAGE = 2000
WATCH_SECONDS = 3600
"""A watch is renewed about this often, so that one on a dead connection does not last for ever."""
# A node with no link can tell a frozen watch from a quiet one only by its not ending on time.
UNLINKED_WATCH_SECONDS = 120
UNLINKED_POD_WATCH_SECONDS = 15
LATE_SECONDS = 10

log = logging.getLogger(__name__)


async def list_all(
    transport: HttpTransport, kind: Kind[Any], namespace: str, query: dict[str, str]
) -> tuple[list[Object], int]:
    items = list[Object]()
    page = {**query, "limit": str(PAGE)}
    while True:
        answer = await transport.request("GET", kind.path(namespace), query=page)
        items += ({"apiVersion": kind.api_version, "kind": kind.name, **item} for item in answer["items"] or ())
        if not answer["metadata"].get("continue"):
            return items, int(answer["metadata"].get("resourceVersion") or 0)  # a computed kind has none
        page["continue"] = answer["metadata"]["continue"]


class Reflector:
    """Lists and watches one kind, and keeps its informer in step with the server."""

    def __init__(
        self, transport: HttpTransport, kind: Kind[Any], namespace: str, query: dict[str, str], env: Env
    ) -> None:
        self._transport = transport
        self._kind = kind
        self._namespace = namespace
        self._env = env
        self._query = query
        self._objects: dict[str, dict[str, Object]] = {}
        self.informer = Informer(self._objects)
        self.revision = 0
        self.listed = False
        self.failure: ApiError | None = None
        """Why the latest attempt to list or watch failed, if it did."""
        self._changed = asyncio.Event()

    async def until(self, test: Callable[[], object]) -> None:
        while not test():
            await self._changed.wait()

    async def run(self) -> None:
        clock = self._env.clock.real
        failures = 0
        must_list = True
        while True:
            began = clock.monotonic()
            try:
                if must_list:
                    await self._list()
                    must_list = False
                await self._watch()
            except ApiError as error:
                log.debug("the watch of %s failed: %s", self._kind.resource, error)
                must_list = must_list or isinstance(error, Expired | Timeout | NotFound)
                self.failure = error
                self._notify_waiters()
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                if self._kind in BUILT_IN:
                    raise
                must_list = True  # an extension server can answer anything
                self.failure = BadRequest(f"the objects of {self._kind.resource} cannot be followed: {error!r}")
                self._notify_waiters()
            failures = failures + 1 if clock.monotonic() - began < 1 else 0
            if failures:
                await clock.sleep(self._env.backoff(failures, 0.05, 5))

    async def _list(self) -> None:
        items, revision = await list_all(self._transport, self._kind, self._namespace, self._query)
        found = {key_of(obj): obj for obj in items}
        self.informer.is_relisting = True
        for key in [key for key in map(key_of, self.informer) if key not in found]:
            self._put(key, None)
        for key, obj in found.items():
            self._put(key, obj)
        self.informer.is_relisting = False
        self.revision = revision
        self.listed = True
        self.failure = None
        self._notify_waiters()

    async def _watch(self) -> None:
        seconds = int(self._watch_seconds() * self._env.random.uniform(1, 1.5))
        options = {"resourceVersion": str(self.revision), "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        generation = self._transport.servers.generation
        try:
            async with (
                self._env.clock.real.timeout(seconds + LATE_SECONDS),
                aclosing(self._transport.watch(self._kind.path(self._namespace), self._query | options)) as events,
            ):
                async for event in events:
                    if event["type"] != "BOOKMARK":
                        self._put(key_of(event["object"]), None if event["type"] == "DELETED" else event["object"])
                    self.revision = revision_of(event["object"])
                    self.failure = None
                    self._notify_waiters()
        except TimeoutError:
            log.debug("the watch of %s outlived its time", self._kind.resource)
            self._transport.servers.went_silent(generation)

    def _watch_seconds(self) -> float:
        if not self._transport.servers.has_no_link:
            return WATCH_SECONDS
        return UNLINKED_POD_WATCH_SECONDS if self._kind is PODS else UNLINKED_WATCH_SECONDS

    def _put(self, key: Key, new: Object | None) -> None:
        namespace, name = key
        old = self.informer.get(namespace, name)
        if old is not None and new is not None:
            if revision_of(old) == revision_of(new):
                return
            if old["metadata"]["uid"] != new["metadata"]["uid"]:
                self._put(key, None)
                old = None
        if new is not None:
            self._objects.setdefault(namespace, {})[name] = new
        elif old is None:
            return
        else:
            del self._objects[namespace][name]
            if not self._objects[namespace]:
                del self._objects[namespace]
        self.informer.changed(old, new)

    def _notify_waiters(self) -> None:
        self.informer.may_lag = self.failure is not None
        self._changed.set()
        self._changed.clear()
