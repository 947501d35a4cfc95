"""One client's watch: a bounded buffer between the cache and a reader that may be slow."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, with_metadata
from hushkube.registry.catalog import Catalog
from hushkube.registry.label_listeners import LabelListeners
from hushkube.registry.selection import Selection
from hushkube.registry.traits import traits_of
from hushkube.registry.versions import Versions
from hushkube.store.cache import Store
from hushkube.store.collection import WINDOW, Event
from hushkube.store.history import KEPT_BYTES

BUFFER = 2 * WINDOW
"""A watch that is this many events behind takes no more, and ends once they are read. Its client then resumes."""
BUFFER_BYTES = 2 * KEPT_BYTES
"""The same for the replaced versions of large objects that those events hold."""
BATCH = 256


class WatchEvent(NamedTuple):
    """A change as one watch shows it: ADDED, MODIFIED or DELETED, with the store's event behind it."""

    type: str
    obj: Object
    event: Event


class Watch:
    """Buffers the changes that match a selection until its client reads them."""

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        versions: Versions,
        label_listeners: LabelListeners,
        kind: Kind[Any],
        selection: Selection,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._versions = versions
        self._label_listeners = label_listeners
        self._kind = kind
        self._selection = selection
        self._plain = versions.is_plain(kind)
        self._buffer: deque[Event] = deque()
        self._weight = 0  # of the buffer, and of the batch that the reader is busy with
        self._batch_weight = 0
        self._wakeup = asyncio.Event()
        self._shortcut: Callable[[Event], bool] | None = None  # only while the reader waits and nothing is due
        self._last: int | None = None  # once ended, the revision up to which the buffer is complete

    @property
    def ended(self) -> bool:
        """Whether all that it will ever give has been read."""
        return self._last is not None and not self._buffer

    @property
    def position(self) -> int:
        """A revision that the reader can resume from without missing anything."""
        return self._buffer[0].revision - 1 if self._buffer else self._last or self._store.revision

    @contextmanager
    def following(self, after: int) -> Iterator[None]:
        """Collect the changes after a revision. Raises Expired."""
        collection = self._catalog.shown(self._kind)
        scope = self._selection.scope
        for event in collection.since(after):
            if scope.namespace in ("", event.key[0]):
                self._offer(event)
        if self._selection.anchor:
            stop_listening = self._label_listeners.listen(
                collection, self._offer, scope.namespace, self._selection.labels
            )
        else:
            stop_listening = collection.listen(self._offer, scope)
        stops = (
            stop_listening,
            self._catalog.on_change(self._kind, self.end),
            self._store.on_break(self.end),
        )
        try:
            yield
        finally:
            for stop in stops:
                stop()

    def end(self) -> None:
        self._end_at(self._store.revision)

    def wake(self) -> None:
        """Make `read` return, with nothing if need be."""
        self._wakeup.set()

    async def read(self, shortcut: Callable[[Event], bool] | None = None) -> list[WatchEvent]:
        """While this waits, each event is first offered to `shortcut`, and wakes the reader only if that declines."""
        self._weight -= self._batch_weight
        self._batch_weight = 0
        if not self._buffer and self._last is None:
            self._shortcut = shortcut if self._plain else None
            try:
                await self._wakeup.wait()
            finally:
                self._shortcut = None
        self._wakeup.clear()
        events = [self._buffer.popleft() for _ in range(min(len(self._buffer), BATCH))]
        self._batch_weight = sum(event.weight for event in events)
        if self._plain:
            converted = [*map(self.shown, events)]
        else:
            converted = [
                self._to_watch_event(event, await self._show(event.old), await self._show(event.new))
                for event in events
            ]
        return [change for change in converted if change is not None]

    def shown(self, event: Event) -> WatchEvent | None:
        """For an event that `shortcut` is given. None if the watch does not select it."""
        return self._to_watch_event(event, event.old, event.new)

    def _end_at(self, revision: int) -> None:
        if self._last is None:
            self._shortcut = None
            self._last = revision
            self._wakeup.set()

    def _offer(self, event: Event) -> None:
        taken = False
        try:
            taken = self._shortcut is not None and self._shortcut(event)
        finally:
            if not taken:
                self._keep(event)

    def _keep(self, event: Event) -> None:
        if self._last is not None or not (self._selection.is_whole or self._may_concern(event)):
            return
        if len(self._buffer) >= BUFFER or self._weight >= BUFFER_BYTES:
            self._end_at(event.revision - 1)
            return
        self._shortcut = None
        self._buffer.append(event)
        self._weight += event.weight
        self._wakeup.set()

    def _may_concern(self, event: Event) -> bool:
        matches = self._selection.matches if self._plain else self._selection.matches_metadata
        return (event.new is not None and matches(event.new)) or (event.old is not None and matches(event.old))

    async def _show(self, stored: Object | None) -> Object | None:
        return None if stored is None else await self._versions.show(self._kind, stored)

    def _to_watch_event(self, event: Event, old: Object | None, new: Object | None) -> WatchEvent | None:
        selection = self._selection
        if old is not None and not (selection.is_whole or selection.matches(old)):
            old = None
        if new is not None and (selection.is_whole or selection.matches(new)):
            return WatchEvent("ADDED" if old is None else "MODIFIED", new, event)
        if old is None:
            return None
        if new is None:
            old = traits_of(self._kind).as_removed(old)
        return WatchEvent("DELETED", with_metadata(old, resourceVersion=str(event.revision)), event)
