"""Sorted listings of one resource, kept so that the next costs what has changed since, and not another sort."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hushkube.api.objects import Key, Object, key_of
from hushkube.base.memo import memos

KEPT_LISTINGS = 4
KEPT_FROM_OBJECTS = 500
MAX_CHANGES = 500
"""A listing is dropped once its resource has changed so often. It would hold old objects, and sorting is as quick."""


class _Kept(NamedTuple):
    objects: Sequence[Object]
    changes: dict[Key, Object | None]


def order(obj: Object) -> str:
    return "/".join(key_of(obj))


class Listings:
    """By namespace, where an empty one means all. A listing that has been handed out never changes."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        memos.add(self)

    def cache_clear(self) -> None:
        self._kept.clear()

    def note(self, key: Key, new: Object | None) -> None:
        for namespace in {"", key[0]} if self._kept else ():
            kept = self._kept.get(namespace)
            if kept is not None:
                kept.changes[key] = new
                if len(kept.changes) > MAX_CHANGES:
                    del self._kept[namespace]

    def find(self, namespace: str) -> Sequence[Object] | None:
        kept = self._kept.pop(namespace, None)
        if kept is None:
            return None
        return self.keep(namespace, revised(kept.objects, kept.changes.items()) if kept.changes else kept.objects)

    def keep(self, namespace: str, objects: Sequence[Object]) -> Sequence[Object]:
        if len(objects) >= KEPT_FROM_OBJECTS:
            self._kept[namespace] = _Kept(objects, {})
            if len(self._kept) > KEPT_LISTINGS:
                del self._kept[next(iter(self._kept))]
        return objects


def revised(listing: Sequence[Object], changes: Iterable[tuple[Key, Object | None]]) -> list[Object]:
    objects = list(listing)
    for key, new in changes:
        place = bisect_left(objects, "/".join(key), key=order)
        is_there = place < len(objects) and key_of(objects[place]) == key
        end = place + 1 if is_there else place
        objects[place:end] = () if new is None else (new,)
    return objects
