"""Finding the objects that have a label without looking at the others. An index is made by the first list to ask."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from hushkube.api.objects import EMPTY, Key, Object, labels_of
from hushkube.api.values.selectors import Requirement
from hushkube.store.collection import Collection, Event, Scope
from hushkube.store.listings import order

FROM_OBJECTS = 200
"""Fewer are searched as quickly without an index."""
MAX_INDEXES = 16
"""Past this many, the one that has gone unused for longest is dropped."""
MAX_FOUND = 10_000
"""More would take long to sort, so such a list goes through the sorted listing, in pieces."""
ADDED_PER_TURN = 5000


class _Index:
    """The keys of the objects of a namespace, or of all, by the value of one label. It may have a few too many."""

    def __init__(self, collection: Collection[Object], namespace: str, label: str, size: int) -> None:
        self.is_complete = False
        self.keys: dict[str, set[Key]] = {}
        self.size = size
        """How many objects it follows."""
        self.changes_left = size
        """An index that goes unused for as many changes has cost as much as a new one, and is dropped."""
        self._label = label
        self._stop = collection.listen(self._follow, Scope(namespace))

    async def fill(self, objects: Sequence[Object]) -> None:
        label = self._label
        for first in range(0, len(objects), ADDED_PER_TURN):
            if first:
                await asyncio.sleep(0)
            if self.changes_left <= 0:
                return
            for obj in objects[first : first + ADDED_PER_TURN]:
                metadata = obj["metadata"]
                value = metadata.get("labels", EMPTY).get(label)
                if value is not None:
                    self.keys.setdefault(value, set()).add((metadata.get("namespace", ""), metadata["name"]))
        self.is_complete = True

    def drop(self) -> None:
        self.is_complete = False
        self.changes_left = 0
        self.keys.clear()
        self._stop()

    def _follow(self, event: Event) -> None:
        self.size += (event.old is None) - (event.new is None)
        self.changes_left -= 1
        if self.changes_left <= 0:
            self.drop()
            return
        old = None if event.old is None else labels_of(event.old).get(self._label)
        new = None if event.new is None else labels_of(event.new).get(self._label)
        if old == new:
            return
        if new is not None:
            self.keys.setdefault(new, set()).add(event.key)
        if old in self.keys:
            self.keys[old].discard(event.key)
            if not self.keys[old]:
                del self.keys[old]


class LabelIndexes:
    """The indexes that recent lists have asked for."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[Collection[Object], str, str], _Index] = {}

    async def prepare(self, collection: Collection[Object], namespace: str, label: str) -> None:
        """Make the index, unless it exists or is not worth having."""
        identity = collection, namespace, label
        index = self._indexes.pop(identity, None)
        if index is not None and index.changes_left > 0:
            self._indexes[identity] = index
            return
        objects = collection.everything(namespace)
        if len(objects) < FROM_OBJECTS:
            return
        index = _Index(collection, namespace, label, len(objects))
        self._indexes[identity] = index
        if len(self._indexes) > MAX_INDEXES:
            self._indexes.pop(next(iter(self._indexes))).drop()
        try:
            await index.fill(objects)
        except asyncio.CancelledError:
            index.drop()
            raise

    def find(self, collection: Collection[Object], namespace: str, wanted: Requirement) -> list[Object] | None:
        """Sorted by `order`, the objects that meet an `In` requirement and possibly others. None without an index."""
        index = self._indexes.get((collection, namespace, wanted.key))
        if index is None or not index.is_complete:
            return None
        index.changes_left = max(index.size, FROM_OBJECTS)
        groups = [index.keys.get(value, ()) for value in wanted.values]
        if sum(map(len, groups)) > MAX_FOUND:
            return None
        return sorted(filter(None, (collection.get(*key) for key in set[Key]().union(*groups))), key=order)
