"""The watch cache: every object in memory, changed only by following the log."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from hushkube.api.kinds import EVENTS, LEASES, NODES, PODS, Kind
from hushkube.api.objects import Key, Object, T, revision_of, share, with_metadata
from hushkube.api.semantics.tight_pods import tightened
from hushkube.api.status import Unavailable
from hushkube.base.dicts import tight
from hushkube.base.gc import Trimmer, collector_paused
from hushkube.base.memo import LARGE_BYTES, memos
from hushkube.base.metrics import Metrics
from hushkube.base.tasks import background
from hushkube.store.collection import Collection, Event
from hushkube.store.history import KEPT_BYTES, KEPT_SHARED_BYTES, History, Replaced
from hushkube.store.key_locks import KeyLock, KeyLocks
from hushkube.store.log import Change, Compacted, Condition, Fence, Fenced, LocalLog, Log, Stale
from hushkube.store.packing import Held
from hushkube.store.reload import differences
from hushkube.store.siblings import Siblings

KEPT_REVISIONS = 1000
"""The log keeps at least this many changes, and at most twice as many, for watchers to resume across a restart."""
KEPT_SHARED_REVISIONS = 5000
"""The same for a log that other servers follow, which have to reload if they fall further behind."""
ABANDONED_SECONDS = 10
"""A commit whose outcome nobody has learnt is still expected to happen for this long."""

_ONE_FOR_EACH_NODE = {NODES.resource, LEASES.resource}
_INDEXED_BY_NODE = {PODS.resource}


@asynccontextmanager
async def open_store(log: Log, metrics: Metrics, *, shared: bool = False) -> AsyncIterator[Store]:
    store = Store(log, metrics, shared=shared)
    await store.load()
    if isinstance(log, LocalLog):
        await log.verify()
    async with background(store.follow(), store.compact()):
        await store.catch_up()
        if isinstance(log, LocalLog):
            log.lean_on(store)
        yield store


class Store:
    """The cache over a log: it serves all reads, and a commit returns once the cache shows it."""

    def __init__(self, log: Log, metrics: Metrics, *, shared: bool = False) -> None:
        self.revision = 0
        """The cache shows exactly the changes up to this one."""
        self.is_shared = shared
        """Whether other servers write to the log too."""
        self.siblings = Siblings()
        self._statuses = Siblings()
        self._log = log
        self._kept = KEPT_SHARED_REVISIONS if shared else KEPT_REVISIONS
        self._floor = 0  # no change up to here is remembered
        self._loaded_head = 0  # changes up to here were decoded from the log, and so share nothing yet
        self._collections: dict[str, Collection[Any]] = {}
        self._locks = KeyLocks()
        # What is being committed, until the key's next change or the commit's failure.
        # Each value is in a tuple of its own, whose identity tells one commit from another.
        self._in_flight: dict[str, tuple[Object | None]] = {}
        self._advanced = asyncio.Event()
        self._outages = 0
        self._on_break: dict[Callable[[], object], None] = {}
        self._on_change: dict[Callable[[str, Key, Object | None], object], None] = {}
        self._compaction_due = asyncio.Event()
        self._compacted = 0  # the log has been, or is about to be, compacted up to here
        self._large: dict[str, int] = {}  # the stored size of each large object
        self._history = History(KEPT_BYTES)
        self._shared_history = History(KEPT_SHARED_BYTES)
        self._trimmer = Trimmer()
        self._trim_due = False
        self._writes = metrics.counter("hushkube_storage_writes_total", "Changes written to the log.", "resource")
        self._sizes = metrics.gauge("apiserver_storage_objects", "Stored objects.", "resource")

    def __getitem__(self, kind: Kind[T]) -> Collection[T]:
        return self._collections.get(kind.stored_resource) or self._collection(kind.stored_resource)

    def everything(self) -> list[tuple[str, Sequence[Object]]]:
        """Each resource with its objects, all as of `revision`."""
        return [(resource, collection.everything()) for resource, collection in self._collections.items()]

    async def catch_up(self) -> None:
        """Return once the cache shows every change that was durable when this was called. Raises Unavailable."""
        try:
            head = await self._log.head()
        except Unavailable:
            self._note_outage()
            raise
        if self.revision < head:
            await self._reach(head)

    async def catch_up_unless_shared(self) -> None:
        """For a step of a request. On a shared log, catching up is a round trip, made only as the request begins."""
        if not self.is_shared:
            await self.catch_up()

    def on_break(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call `listener` whenever the log is found unreachable, and before a reload. Returns what ends this."""
        self._on_break[listener] = None
        return lambda: self._on_break.pop(listener, None)

    def on_change(self, listener: Callable[[str, Key, Object | None], object]) -> Callable[[], None]:
        """Call `listener` with the resource, key and new object of every change. Returns what ends this."""
        self._on_change[listener] = None
        return lambda: self._on_change.pop(listener, None)

    def lock(self, kind: Kind[Any], key: Key) -> KeyLock:
        """Writers of one key take turns, so that none of them works on a copy that is about to be replaced."""
        return self._locks.take(_log_key(kind, key))

    def expected(self, kind: Kind[Any], key: Key) -> Object | None:
        """An object as it will be if this server's commit that is under way, if any, succeeds."""
        mark = self._in_flight.get(_log_key(kind, key))
        return self[kind].get(*key) if mark is None else mark[0]

    def fence(self, kind: Kind[Any], key: Key) -> Fence:
        """The condition that an object is still as the cache shows it now."""
        found = self[kind].get(*key)
        return Fence(_log_key(kind, key), 0 if found is None else revision_of(found))

    def holds(self, fence: Fence) -> bool:
        return fence.revision == self.revision_at(fence.key)

    def revision_at(self, key: str) -> int:
        """The revision of a key of the log, or 0 if it is absent."""
        resource, namespace, name = key.split("/", 2)
        found = self._collection(resource).get(namespace, name)
        return 0 if found is None else revision_of(found)

    async def commit(
        self, kind: Kind[Any], key: Key, old: Object | None, new: Object | None, conditions: Sequence[Condition] = ()
    ) -> int:
        """Replace `old`, and return the new revision once the change is durable and cached. Raises Stale or Fenced."""
        log_key = _log_key(kind, key)
        mark = (new,)
        value = new
        if new is not None and "resourceVersion" in new["metadata"]:
            value = with_metadata(new, resourceVersion=None)
        cached = self[kind].get(*key)
        if cached is old or (cached and old and revision_of(cached) == revision_of(old)):
            self._in_flight.setdefault(log_key, mark)
        try:
            revision = await self._log.commit(log_key, 0 if old is None else revision_of(old), value, *conditions)
            self._writes[kind.stored_resource,] += 1
            if self.revision < revision:
                await self._reach(revision)
        except (asyncio.CancelledError, Unavailable) as error:
            asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._unmark, log_key, mark)
            if isinstance(error, Unavailable):
                self._note_outage()
            raise
        except Exception as error:
            self._unmark(log_key, mark)
            if isinstance(error, Stale | Fenced):
                await self.catch_up()
            raise
        self._unmark(log_key, mark)  # in case a reload has passed over the change
        return revision

    @property
    def is_writing(self) -> bool:
        return bool(self._in_flight)

    async def forget_changes(self) -> None:
        """Compact everything: no watch can resume from before this moment."""
        self._close_window()
        await self._log.compact(self.revision)

    async def load(self) -> None:
        self._loaded_head = await self._log.head()
        self.revision, entries = await (self._log.restore() if isinstance(self._log, LocalLog) else self._snapshot())
        self._floor = self._compacted = self.revision
        with collector_paused():
            for key, held, size in entries:
                if size > LARGE_BYTES:
                    self._large[key] = size
                resource, namespace, name = key.split("/", 2)
                self._collection(resource).load(namespace, name, held)
            for collection in self._collections.values():
                collection.finish_loading()

    async def _snapshot(self) -> tuple[int, Iterable[tuple[str, Held, int]]]:
        revision, entries = await self._log.snapshot()
        return revision, (
            (each.key, with_metadata(each.value, resourceVersion=str(each.revision)), each.size)
            for each in entries
            if each.value is not None
        )

    async def follow(self) -> None:
        while True:
            try:
                async with aclosing(self._log.follow(self.revision)) as batches:
                    async for batch in batches:
                        for change in batch:
                            self._apply(change)
                        self._wake_waiters()
                        if self.revision - self._compacted >= 2 * self._kept:
                            self._compact_through(self.revision - self._kept)
                        del batch  # the first is the whole history, and the next may be long in coming
            except Compacted:
                await self._reload()
            except Unavailable:
                self._note_outage()

    async def compact(self) -> None:
        while True:
            await self._compaction_due.wait()
            self._compaction_due.clear()
            await self._log.compact(self._compacted)
            if self._trim_due:
                self._trim_due = False
                self._trimmer.trim_now()

    def _compact_through(self, revision: int) -> None:
        self._compacted = max(self._compacted, revision)
        self._compaction_due.set()

    def _bound_history(self, version: Replaced, *, is_deletion: bool) -> None:
        """Forget the oldest changes if large objects have made the history too heavy."""
        memos.note(version.size)
        released = self._history.release(version.key) if is_deletion else []
        if released:
            memos.clear()
            self._trim_due = True
        forgotten = released + self._history.add(version)
        for each in forgotten:
            self._collection(each.key.partition("/")[0]).forget_changes(each.revision)
        if self.is_shared:
            forgotten = self._shared_history.add(version)
        if forgotten or released:
            self._compact_through(max((each.revision for each in forgotten), default=0))

    async def _reload(self) -> None:
        """In one step, watches end and cannot resume, and all other listeners hear the net changes."""
        snapshot = await self._log.snapshot()
        changes = await differences(self._collections, snapshot)
        self._announce_break()
        for change in changes:
            self._apply(change)
        self.revision = snapshot.revision
        self._close_window()
        self._wake_waiters()

    def _close_window(self) -> None:
        self._floor = self._compacted = self.revision
        for collection in self._collections.values():
            collection.forget_changes(self.revision)

    def _note_outage(self) -> None:
        self._outages += 1
        self._wake_waiters()
        self._announce_break()

    def _announce_break(self) -> None:
        for listener in tuple(self._on_break):
            listener()

    def _wake_waiters(self) -> None:
        self._advanced.set()
        self._advanced.clear()

    async def _reach(self, revision: int) -> None:
        outages = self._outages
        while self.revision < revision:
            if self._outages != outages:
                raise Unavailable("this server has lost its store; a write may or may not have been stored")
            await self._advanced.wait()

    def _unmark(self, log_key: str, mark: tuple[Object | None]) -> None:
        if self._in_flight.get(log_key) is mark:
            del self._in_flight[log_key]

    def _apply(self, change: Change) -> None:
        revision, log_key, new, size = change
        resource, namespace, name = log_key.split("/", 2)
        collection = self._collection(resource)
        old = collection.get(namespace, name)
        mark = self._in_flight.pop(log_key, None)
        if new is not None:
            if self.is_shared or revision <= self._loaded_head:
                new = self._reusing(new, old, mark and mark[0])
            new = {**new, "metadata": {**new["metadata"], "resourceVersion": str(revision)}}
            if collection.is_large and resource == PODS.resource:
                new = tightened(new, old)
            elif collection.is_large and resource in _ONE_FOR_EACH_NODE:
                new = tight({**new, "metadata": tight(new["metadata"])})
            if new["metadata"].get("name") == name:
                name = new["metadata"]["name"]  # so that the collection holds no second string
        self.revision = revision
        weight = self._large.pop(log_key, 0)
        if size > LARGE_BYTES:
            self._large[log_key] = size
        for listener in self._on_change:
            listener(resource, (namespace, name), new)
        collection.apply(Event(revision, (namespace, name), old, new, weight))
        if weight:
            self._bound_history(Replaced(revision, log_key, weight), is_deletion=new is None)

    def _reusing(self, decoded: Object, old: Object | None, sent: Object | None) -> Object:
        """A value that was decoded from the log, sharing the parts that it would if it had never been encoded."""
        like = sent or old
        if like is None:
            return self.siblings.share(decoded)
        new: Object = share(decoded, like)
        if new.get("status") is like.get("status") or "status" not in new:
            return new
        return {**new, "status": self._statuses.share(new, new["status"])}

    def _collection(self, resource: str) -> Collection[Any]:
        if resource not in self._collections:
            made: Collection[Any] = Collection(
                self._floor, by_node=resource in _INDEXED_BY_NODE, packs=resource == EVENTS.resource
            )
            self._collections[resource] = made
            self._sizes[resource,] = lambda: sum(map(len, made.objects.values()))
        return self._collections[resource]


def _log_key(kind: Kind[Any], key: Key) -> str:
    return f"{kind.stored_resource}/{key[0]}/{key[1]}"
