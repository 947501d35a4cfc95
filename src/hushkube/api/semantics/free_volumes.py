"""Finding a free volume for a claim, and a waiting claim for a volume, without trying them all."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from collections.abc import Container, Hashable, Iterable, Iterator
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

import msgspec

from hushkube.api.objects import Object, is_deleting, key_of, labels_of
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.api.semantics.volume_matching import VolumeRequest, class_of, nodes_of, size_of
from hushkube.api.values.selector_index import SelectorIndex, anchors
from hushkube.api.wellknown import HOSTNAME_LABEL

K = TypeVar("K", bound=Hashable)

NODE_NAME = "metadata.name"
_ANY_SIZE = Fraction(0)

_Modes = tuple[frozenset[str], str | None]
_Entry = tuple[int, str]  # the size in whole bytes, and the name
_ShelfKey = tuple[str, ...]


class Pin(NamedTuple):
    """A node by its name, or by its host name."""

    key: str
    value: str


def pins_of(volume: Object) -> set[Pin] | None:
    """Every node that can reach the volume has one of these. None if its node affinity does not name its nodes."""
    selector = nodes_of(volume)
    if selector is None:
        return None
    pins: set[Pin] = set()
    for term in selector.get("nodeSelectorTerms") or ():
        naming = (
            each
            for field, key in (("matchFields", NODE_NAME), ("matchExpressions", HOSTNAME_LABEL))
            for each in term.get(field, ())
            if each["key"] == key and each["operator"] == "In"
        )
        requirement = next(naming, None)
        if requirement is None:
            return None
        pins.update(Pin(requirement["key"], value) for value in requirement.get("values", ()))
    return pins


class _Shelf:
    """Volumes by their modes, the smallest first."""

    def __init__(self) -> None:
        self.size = 0
        self.by_modes: dict[_Modes, list[_Entry]] = {}

    def add(self, modes: _Modes, entry: _Entry) -> None:
        self.size += 1
        insort(self.by_modes.setdefault(modes, []), entry)

    def remove(self, modes: _Modes, entry: _Entry) -> None:
        self.size -= 1
        entries = self.by_modes[modes]
        del entries[bisect_left(entries, entry)]
        if not entries:
            del self.by_modes[modes]


class FreeVolumes:
    """The volumes that no claim has. Each is on its class's shelf, on one for each label, and on those of its place."""

    def __init__(self) -> None:
        self._volumes: dict[str, Object] = {}
        self._shelves: dict[_ShelfKey, _Shelf] = {}
        self._areas: dict[str, dict[str, Object | None]] = {}  # by class and text, the affinities that name no nodes
        self.area_version = 0
        """Grows when a volume that names no nodes comes or goes."""

    def get(self, name: str) -> Object | None:
        return self._volumes.get(name)

    def put(self, name: str, volume: Object | None) -> None:
        """It is left out if it is None, or not free."""
        old = self._volumes.pop(name, None)
        if old is not None:
            self._take_down(old)
        if volume is not None and "claimRef" not in volume["spec"] and not is_deleting(volume):
            self._volumes[name] = volume
            for key in _shelves_of(volume):
                self._shelves.setdefault(key, _Shelf()).add(_modes_of(volume), _entry_of(volume))
                if key[1] == "area":
                    self._areas.setdefault(key[0], {})[key[2]] = nodes_of(volume)
                    self.area_version += 1

    def best(self, request: VolumeRequest, node: Object | None = None, without: Container[str] = ()) -> Object | None:
        """Of those that fit, and that the node can reach: the one with the fewest access modes, then the smallest."""
        name = request.class_name
        choices = self._choices_for(request)
        if node is not None:
            areas = (text for text, area in self._areas.get(name, {}).items() if matches_node_selector(area, node))
            choices.append([*_pinned_to(name, node), *((name, "area", text) for text in areas)])
        return self._best_on(min(choices, key=self._count), request, node, without)

    def has_one_for_each(self, requests: Iterable[VolumeRequest], node: Object) -> bool:
        """As on upstream, the smallest request chooses first."""
        chosen: set[str] = set()
        for request in sorted(requests, key=lambda each: each.size):
            volume = self.best(request, node, chosen)
            if volume is None:
                return False
            chosen.add(key_of(volume)[1])
        return True

    def best_pinned(self, request: VolumeRequest, node: Object) -> Object | None:
        """The same, among the volumes that name their nodes."""
        return self._best_on(_pinned_to(request.class_name, node), request, node)

    def areas_for(self, request: VolumeRequest) -> Iterator[str]:
        """As JSON, each node affinity that names no nodes and that a fitting volume has."""
        for text in self._areas.get(request.class_name, ()):
            if self._best_on([(request.class_name, "area", text)], request, None):
                yield text

    def few_for(self, request: VolumeRequest, most: int) -> list[Object] | None:
        """All that fit, if its class or its selector leaves no more than so many to try."""
        keys = min(self._choices_for(request), key=self._count)
        if self._count(keys) > most:
            return None
        names = {name for shelf in self._at(keys) for entries in shelf.by_modes.values() for _, name in entries}
        return [self._volumes[name] for name in sorted(names) if request.takes(self._volumes[name])]

    def _choices_for(self, request: VolumeRequest) -> list[list[_ShelfKey]]:
        """Lists of shelves. Each list has all the volumes that fit."""
        name = request.class_name
        choices: list[list[_ShelfKey]] = [[(name, "all")]]
        for labels in anchors(name, request.selector):
            choices.append([(name, "label", key, value) for _, key, value in labels])
        return choices

    def _best_on(
        self, keys: Iterable[_ShelfKey], request: VolumeRequest, node: Object | None, without: Container[str] = ()
    ) -> Object | None:
        found = []
        for shelf in self._at(keys):
            for (access_modes, volume_mode), entries in shelf.by_modes.items():
                if request.access_modes <= access_modes and request.volume_mode == volume_mode:
                    for index in range(bisect_left(entries, (math.ceil(request.size), "")), len(entries)):
                        name = entries[index][1]
                        if name in without:
                            continue
                        volume = self._volumes[name]
                        if request.takes(volume) and (node is None or matches_node_selector(nodes_of(volume), node)):
                            found.append((len(access_modes), *entries[index]))
                            break
        return self._volumes[min(found)[2]] if found else None

    def _at(self, keys: Iterable[_ShelfKey]) -> Iterator[_Shelf]:
        return filter(None, map(self._shelves.get, keys))

    def _count(self, keys: Iterable[_ShelfKey]) -> int:
        return sum(shelf.size for shelf in self._at(keys))

    def _take_down(self, volume: Object) -> None:
        for key in _shelves_of(volume):
            self._shelves[key].remove(_modes_of(volume), _entry_of(volume))
            if key[1] == "area":
                self.area_version += 1
            if not self._shelves[key].size:
                del self._shelves[key]
                if key[1] == "area":
                    del self._areas[key[0]][key[2]]
                    if not self._areas[key[0]]:
                        del self._areas[key[0]]


def _shelves_of(volume: Object) -> Iterator[_ShelfKey]:
    name = class_of(volume)
    yield name, "all"
    yield from ((name, "label", key, value) for key, value in labels_of(volume).items())
    pins = pins_of(volume)
    if pins is None:
        yield name, "area", msgspec.json.encode(nodes_of(volume), order="sorted").decode()
    else:
        yield from ((name, "pin", *pin) for pin in pins)


def _pinned_to(class_name: str, node: Object) -> list[_ShelfKey]:
    hostname = labels_of(node).get(HOSTNAME_LABEL, "")
    return [(class_name, "pin", NODE_NAME, key_of(node)[1]), (class_name, "pin", HOSTNAME_LABEL, hostname)]


def _modes_of(volume: Object) -> _Modes:
    return frozenset(volume["spec"].get("accessModes", ())), volume["spec"].get("volumeMode")


def _entry_of(volume: Object) -> _Entry:
    return math.ceil(size_of(volume)), key_of(volume)[1]


class Offer(NamedTuple):
    """A volume that has become free. It is for those who waited before that, and so for each of them once."""

    volume: str
    turn: int


class _Lines(Generic[K]):
    """Those who ask alike but for the size, in a line for each size. Each has the turn at which it joined."""

    def __init__(self) -> None:
        self.sizes: list[Fraction] = []  # sorted
        self.by_size: dict[Fraction, OrderedDict[K, int]] = {}

    def add(self, key: K, size: Fraction, turn: int) -> None:
        if size not in self.by_size:
            insort(self.sizes, size)
        self.by_size.setdefault(size, OrderedDict())[key] = turn

    def remove(self, key: K, size: Fraction) -> None:
        del self.by_size[size][key]
        if not self.by_size[size]:
            del self.by_size[size], self.sizes[bisect_left(self.sizes, size)]

    def firsts(self, most: Fraction) -> Iterator[tuple[K, int]]:
        """The first of each line that asks for no more than this, the largest first."""
        places = reversed(range(bisect_right(self.sizes, most)))
        return (next(iter(self.by_size[self.sizes[place]].items())) for place in places)


class WaitingRequests(Generic[K]):
    """Who waits for a volume. A new one wakes one of them, and the next only if that one leaves it free."""

    def __init__(self) -> None:
        self._turns = itertools.count()
        self._requests_of: dict[K, tuple[int, set[VolumeRequest]]] = {}  # with the priority
        self._lines: dict[tuple[int, VolumeRequest], _Lines[K]] = {}  # by priority, and the request of any size
        self._by_priority: dict[int, SelectorIndex[VolumeRequest]] = {}

    def __bool__(self) -> bool:
        return bool(self._requests_of)

    def add(self, key: K, requests: Iterable[VolumeRequest], priority: int = 0) -> None:
        self.discard(key)
        self._requests_of[key] = priority, set(requests)
        for request in self._requests_of[key][1]:
            alike = request._replace(size=_ANY_SIZE)
            if (priority, alike) not in self._lines:
                self._lines[priority, alike] = _Lines()
                self._by_priority.setdefault(priority, SelectorIndex()).add(alike, alike.class_name, alike.selector)
            self._lines[priority, alike].add(key, request.size, next(self._turns))

    def discard(self, key: K) -> None:
        priority, requests = self._requests_of.pop(key, (0, ()))
        for request in requests:
            alike = request._replace(size=_ANY_SIZE)
            self._lines[priority, alike].remove(key, request.size)
            if not self._lines[priority, alike].sizes:
                del self._lines[priority, alike]
                self._by_priority[priority].discard(alike)
                if not self._by_priority[priority]:
                    del self._by_priority[priority]

    def offer(self, volume: str) -> Offer:
        return Offer(volume, next(self._turns))

    def pop(self, offer: Offer, free: FreeVolumes) -> K | None:
        """One of the highest priority whom the volume fits, if it is still free. That one no longer waits."""
        volume = free.get(offer.volume)
        key = next(self._takers(offer, volume), None) if volume else None
        if key is not None:
            self.discard(key)
        return key

    def _takers(self, offer: Offer, volume: Object) -> Iterator[K]:
        for priority in sorted(self._by_priority, reverse=True):
            for alike in self._by_priority[priority].matching(class_of(volume), labels_of(volume)):
                if alike.takes(volume):
                    firsts = self._lines[priority, alike].firsts(size_of(volume))
                    yield from (key for key, turn in firsts if turn < offer.turn)
