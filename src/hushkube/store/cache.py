"""The watch cache: every object in memory, changed only by following the log."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from hushkube.api.kinds import PODS, Kind
from hushkube.api.objects import Key, Object, revision_of, share, with_metadata
from hushkube.metrics import Metrics
from hushkube.store.collection import Collection, Event
from hushkube.store.log import Change, Log, Stale
from hushkube.store.siblings import Siblings
from hushkube.store.turns import Turn, Turns
from hushkube.tasks import background

KEPT_REVISIONS = 1000
"""The log keeps at least this many changes, and at most twice as many, for watchers to resume across a restart."""

_INDEXED_BY_NODE = {PODS.resource}


@asynccontextmanager
async def open_store(log: Log, metrics: Metrics) -> AsyncIterator[Store]:
    store = Store(log, metrics)
    await store.load()
    async with background(store.follow(), store.compact()):
        await store.catch_up()
        yield store


class Store:
    def __init__(self, log: Log, metrics: Metrics) -> None:
        self.revision = 0
        """The cache shows exactly the changes up to this one."""
        self.siblings = Siblings()
        self._log = log
        self._floor = 0  # no change up to here is remembered
        self._loaded_head = 0  # changes up to here were decoded from the log, and so share nothing yet
        self._collections: dict[str, Collection] = {}
        self._turns = Turns()
        self._in_flight: dict[str, Object | None] = {}
        self._advanced = asyncio.Event()
        self._compaction_due = asyncio.Event()
        self._compacted = 0
        self._writes = metrics.counter("hushkube_storage_writes_total", "Changes written to the log.", "resource")
        self._sizes = metrics.gauge("apiserver_storage_objects", "Stored objects.", "resource")

    def __getitem__(self, kind: Kind[Any]) -> Collection:
        return self._collection(_resource(kind))

    async def catch_up(self) -> None:
        """Return once the cache shows every change that was durable when this was called."""
        await self._reach(await self._log.head())

    def turn(self, kind: Kind[Any], key: Key) -> Turn:
        """Writers of one key take turns, so that none of them works on a copy that is about to be replaced."""
        return self._turns.take(_log_key(kind, key))

    def expected(self, kind: Kind[Any], key: Key) -> Object | None:
        """An object as it will be if the commit that is under way, if any, succeeds."""
        log_key = _log_key(kind, key)
        return self._in_flight[log_key] if log_key in self._in_flight else self[kind].get(*key)

    async def commit(self, kind: Kind[Any], key: Key, old: Object | None, new: Object | None) -> int:
        """Replace `old`, and return the new revision once the change is durable and cached. Raises Stale."""
        log_key = _log_key(kind, key)
        value = new if new is None else with_metadata(new, resourceVersion=None)
        announced = log_key not in self._in_flight and self[kind].get(*key) is old
        if announced:
            self._in_flight[log_key] = new
        try:
            revision = await self._log.commit(log_key, 0 if old is None else revision_of(old), value)
            self._writes[_resource(kind),] += 1
            await self._reach(revision)
        except Stale:
            await self.catch_up()
            raise
        finally:
            if announced:
                del self._in_flight[log_key]
        return revision

    @property
    def is_writing(self) -> bool:
        return bool(self._in_flight)

    async def forget_changes(self) -> None:
        """Compact everything: no watch can resume from before this moment."""
        self._floor = self._compacted = self.revision
        for collection in self._collections.values():
            collection.forget_changes(self.revision)
        await self._log.compact(self.revision)

    async def load(self) -> None:
        self._loaded_head = await self._log.head()
        self.revision, entries = await self._log.snapshot()
        self._floor = self._compacted = self.revision
        for revision, key, value in entries:
            assert value is not None
            obj = with_metadata(self.siblings.share(value), resourceVersion=str(revision))
            self._collection(key.partition("/")[0]).load(obj)

    async def follow(self) -> None:
        async with aclosing(self._log.follow(self.revision)) as batches:
            async for batch in batches:
                for change in batch:
                    self._apply(change)
                self._advanced.set()
                self._advanced.clear()
                if self.revision - self._compacted >= 2 * KEPT_REVISIONS:
                    self._compaction_due.set()

    async def compact(self) -> None:
        while True:
            await self._compaction_due.wait()
            self._compaction_due.clear()
            self._compacted = self.revision - KEPT_REVISIONS
            await self._log.compact(self._compacted)

    async def _reach(self, revision: int) -> None:
        while self.revision < revision:
            await self._advanced.wait()

    def _apply(self, change: Change) -> None:
        revision, log_key, new = change
        resource, namespace, name = log_key.split("/", 2)
        collection = self._collection(resource)
        old = collection.get(namespace, name)
        if new is not None:
            if revision <= self._loaded_head:
                new = self.siblings.share(new) if old is None else share(new, old)
            new = with_metadata(new, resourceVersion=str(revision))
        self.revision = revision
        collection.apply(Event(revision, (namespace, name), old, new))

    def _collection(self, resource: str) -> Collection:
        if resource not in self._collections:
            made = self._collections[resource] = Collection(self._floor, by_node=resource in _INDEXED_BY_NODE)
            self._sizes[resource,] = lambda: sum(map(len, made.objects.values()))
        return self._collections[resource]


def _resource(kind: Kind[Any]) -> str:
    return (kind.stored_as or kind).resource


def _log_key(kind: Kind[Any], key: Key) -> str:
    return f"{_resource(kind)}/{key[0]}/{key[1]}"
