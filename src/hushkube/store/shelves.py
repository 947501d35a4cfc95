"""A large collection in the order of its listings, kept so change by change. Sorting it would stop the server."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

from hushkube.api.objects import Key, Object
from hushkube.store.packing import Held, unpack

SHELF_OBJECTS = 1024
"""A shelf that has more is split."""


class _Shelf:
    """Neighbours in one namespace."""

    __slots__ = ("is_lent", "names", "objects")

    def __init__(self, names: list[str], objects: list[Held]) -> None:
        self.names = names
        self.objects = objects
        self.is_lent = False  # a listing has `objects`, so it must be copied before it changes


class Shelves:
    """Sorted objects, in short lists. A change or a listing costs little, however many there are."""

    def __init__(self) -> None:
        # By namespace: the shelves, and the name with which each but the first begins.
        self._rows: dict[str, tuple[list[_Shelf], list[str]]] = {}

    def fill(self, namespace: str, named: Mapping[str, Held]) -> None:
        """Take in a whole namespace, which must not be empty."""
        names = sorted(named)
        size = SHELF_OBJECTS // 2
        parts = [names[first : first + size] for first in range(0, len(names), size)]
        shelves = [_Shelf(part, [*map(named.__getitem__, part)]) for part in parts]
        self._rows[namespace] = shelves, names[size::size]

    def put(self, key: Key, new: Held | None) -> None:
        namespace, name = key
        if namespace not in self._rows:
            self._rows[namespace] = [_Shelf([], [])], []
        shelves, bounds = self._rows[namespace]
        number = bisect_right(bounds, name)
        shelf = shelves[number]
        if shelf.is_lent:
            shelf.objects = shelf.objects.copy()
            shelf.is_lent = False
        names = shelf.names
        place = bisect_left(names, name)
        if place < len(names) and names[place] == name:
            if new is not None:
                shelf.objects[place] = new
                return
            del names[place], shelf.objects[place]
        elif new is not None:
            names.insert(place, name)
            shelf.objects.insert(place, new)
        if len(names) > SHELF_OBJECTS:
            half = len(names) // 2
            bounds.insert(number, names[half])
            shelves[number : number + 1] = (
                _Shelf(names[:half], shelf.objects[:half]),
                _Shelf(names[half:], shelf.objects[half:]),
            )
        elif not names and bounds:
            del shelves[number], bounds[max(number - 1, 0)]
        elif not names:
            del self._rows[namespace]

    def listing(self, namespace: str) -> Sequence[Object]:
        """Of one namespace, or of all if it is empty. It never changes."""
        namespaces = [namespace] if namespace else sorted(self._rows, key=lambda name: name + "/")
        parts = []
        for each in filter(self._rows.__contains__, namespaces):
            for shelf in self._rows[each][0]:
                shelf.is_lent = True
                parts.append(shelf.objects)
        listing = _Listing(parts)
        return listing if len(listing) > SHELF_OBJECTS else list(listing)


class _Listing(Sequence[Object]):
    def __init__(self, parts: list[list[Held]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Object]:
        return map(unpack, chain.from_iterable(self._parts))

    def __getitem__(self, place: int | slice) -> Any:
        places = range(len(self))[place]
        if isinstance(places, int):
            number = bisect_right(self._starts, places) - 1
            return unpack(self._parts[number][places - self._starts[number]])
        if places.step != 1:
            return [self[each] for each in places]
        return list(map(unpack, self._between(places.start, places.stop)))

    def _between(self, start: int, stop: int) -> Iterable[Held]:
        for number in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            first = self._starts[number]
            yield from self._parts[number][max(start - first, 0) : stop - first]
