"""The cached objects of one resource, their recent changes, and who listens to them."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Generic, NamedTuple

from hushkube.api.kinds import T_co
from hushkube.api.objects import EMPTY, LARGE_FROM, Key, Object, identity_of
from hushkube.api.status import Expired
from hushkube.base.gc import heap_holders, pacer
from hushkube.store.listings import Listings, order, revised
from hushkube.store.packing import Held, PackedObjects, pack
from hushkube.store.shelves import Shelves

WINDOW = 4096
"""How many changes of one resource a watch can resume across."""
ENCODED = 512
"""How many of them keep their bytes. Watchers that keep up are never further apart than this."""
ENCODED_BYTES = 8 << 20

log = logging.getLogger(__name__)


class Event:
    """One change. `old` is None for a creation, and `new` for a deletion."""

    __slots__ = ("encoded", "key", "new", "old", "revision", "weight")

    def __init__(self, revision: int, key: Key, old: Object | None, new: Object | None, weight: int = 0) -> None:
        self.revision = revision
        self.key = key
        self.old = old
        self.new = new
        self.weight = weight
        """The stored size of `old` if that is large: what holding this event keeps from being freed."""
        self.encoded: dict[object, bytes] | None = None  # by form


Listener = Callable[[Event], None]


class Scope(NamedTuple):
    """The part of a collection that can be found without a search. An empty field means any."""

    namespace: str = ""
    name: str = ""
    node: str = ""


EVERYTHING = Scope()


@dataclass(slots=True, eq=False, repr=False)
class _Listening:
    """Calling it ends it. Each node has three, and a closure would take five times the memory."""

    listeners: dict[tuple[str, str, str], dict[Listener, None]]
    audience: tuple[str, str, str]
    listener: Listener

    def __call__(self) -> None:
        listeners = self.listeners.get(self.audience, {})
        listeners.pop(self.listener, None)
        if not listeners:
            self.listeners.pop(self.audience, None)


class Collection(Generic[T_co]):
    """The objects of one resource, with a window of their recent changes for watches to resume from."""

    def __init__(self, floor: int, *, by_node: bool, packs: bool = False) -> None:
        """With `packs`, objects are held as bytes once there are many."""
        self._held: dict[str, dict[str, Any]] = {}
        self._unpacked: dict[str, Mapping[str, Any]] | None = {} if packs else None
        self.objects: Mapping[str, Mapping[str, Any]] = self._held if self._unpacked is None else self._unpacked
        """By namespace, and then by name."""
        self.is_large = False
        self.count = 0
        heap_holders.add(self)
        self._shelves = Shelves()  # empty until it is large
        self.on_node: dict[str, dict[object, Any]] | None = {} if by_node else None
        self._listings = Listings()
        self._window: deque[Event] = deque()
        self._encoded: deque[Event] = deque()
        self._encoded_bytes = 0
        self._floor = floor  # the window holds every change after this revision
        self._listeners: dict[tuple[str, str, str], dict[Listener, None]] = {}

    def get(self, namespace: str, name: str) -> T_co | None:
        return self.objects.get(namespace, EMPTY).get(name)

    def within(self, scope: Scope = EVERYTHING) -> Iterator[T_co]:
        """The objects of a scope, and possibly others. Not to be held across an `await`."""
        if scope.node and self.on_node is not None:
            yield from self.on_node.get(scope.node, EMPTY).values()
            return
        groups: Iterable[Object] = (
            [self.objects.get(scope.namespace, EMPTY)] if scope.namespace else self.objects.values()
        )
        for named in groups:
            if not scope.name:
                yield from named.values()
            elif scope.name in named:
                yield named[scope.name]

    def everything(self, namespace: str = "") -> Sequence[Object]:
        """All objects as they are now, of one namespace if it is given, and in any order."""
        if self.is_large:
            return self._shelves.listing(namespace)
        objects: list[Object] = []
        for named in [self.objects.get(namespace, EMPTY)] if namespace else self.objects.values():
            objects += named.values()
        return objects

    def listing(self, scope: Scope, revision: int) -> Sequence[Object]:
        """Like `within`, but as of a revision that is still in the window, and sorted by `order`."""
        later = (event for event in reversed(self.since(revision)) if scope.namespace in ("", event.key[0]))
        earlier = {event.key: event.old for event in later}
        if scope.node or scope.name:
            current: Sequence[Object] = sorted(self.within(scope), key=order)
        elif self.is_large:
            return self._shelved(scope.namespace, earlier)
        else:
            current = self._listings.find(scope.namespace) or self._sorted(scope.namespace)
        return revised(current, earlier.items()) if earlier else current

    def _shelved(self, namespace: str, earlier: Mapping[Key, Object | None]) -> Sequence[Object]:
        for key, old in earlier.items():
            self._shelves.put(key, old)
        listing = self._shelves.listing(namespace)
        for key in earlier:
            self._shelves.put(key, self._held.get(key[0], EMPTY).get(key[1]))
        return listing

    def _sorted(self, namespace: str) -> Sequence[Object]:
        namespaces = [namespace] if namespace else sorted(self.objects, key=lambda name: name + "/")
        groups = (self.objects.get(each, EMPTY) for each in namespaces)
        return self._listings.keep(namespace, [named[name] for named in groups for name in sorted(named)])

    def since(self, revision: int) -> list[Event]:
        if revision < self._floor:
            raise Expired(f"too old resource version: {revision} ({self._floor})")
        return list(takewhile(lambda event: event.revision > revision, reversed(self._window)))[::-1]

    def listen(self, listener: Listener, scope: Scope = EVERYTHING) -> Callable[[], None]:
        """Call `listener` for each change in the scope, and possibly others, in the step that caches it.

        Returns the function that ends this.
        """
        audience = ("", "", scope.node) if scope.node and self.on_node is not None else (*scope[:2], "")
        self._listeners.setdefault(audience, {})[listener] = None
        return _Listening(self._listeners, audience, listener)

    def mirror(self, follow: Callable[[Object | None, Object | None], None]) -> Callable[[], None]:
        """Call `follow(None, obj)` for what exists, and `follow(old, new)` for each change."""
        for obj in self.within():
            follow(None, obj)
        return self.listen(lambda event: follow(event.old, event.new))

    def forget_changes(self, through: int) -> None:
        while self._window and self._window[0].revision <= through:
            self._window.popleft()
        self._floor = max(self._floor, through)
        while self._encoded and self._encoded[0].revision <= through:
            self._drop_encoded()

    def recent(self) -> Iterator[Event]:
        """The window, newest first."""
        return reversed(self._window)

    def encode_once(self, event: Event, form: object, encode: Callable[[], bytes]) -> bytes:
        """Watchers that ask for an event in the same form get the same bytes."""
        if event.encoded is not None and form in event.encoded:
            return event.encoded[form]
        data = encode()
        if event.revision <= self._floor:
            return data  # keeping it would keep an event that the window has let go
        if event.encoded is None:
            event.encoded = {}
            self._encoded.append(event)
        event.encoded[form] = data
        self._encoded_bytes += len(data)
        while len(self._encoded) > ENCODED or self._encoded_bytes > ENCODED_BYTES:
            self._drop_encoded()
        return data

    def _drop_encoded(self) -> None:
        event = self._encoded.popleft()
        self._encoded_bytes -= sum(map(len, (event.encoded or EMPTY).values()))
        event.encoded = None

    def load(self, namespace: str, name: str, held: Held) -> None:
        """Take in an object that the log had at the start. `finish_loading` must follow the last."""
        if not isinstance(held, bytes):
            if held["metadata"].get("name") == name:
                name = held["metadata"]["name"]  # so that there is no second string
            node = "" if self.on_node is None else _node_of(held)
            if node and self.on_node is not None:
                self.on_node.setdefault(node, {})[identity_of(held)] = held
        (self._held.get(namespace) or self._add_namespace(namespace))[name] = held

    def finish_loading(self) -> None:
        self.count = sum(map(len, self._held.values()))
        if self.count >= LARGE_FROM:
            self._become_large()

    def apply(self, event: Event) -> None:
        self._put(event.key, event.old, event.new)
        self._window.append(event)
        if len(self._window) > WINDOW:
            self._floor = self._window.popleft().revision
        for audience in self._audiences(event):
            if audience in self._listeners:
                tell(tuple(self._listeners[audience]), event)

    def _audiences(self, event: Event) -> list[tuple[str, str, str]]:
        namespace, name = event.key
        audiences = [("", "", ""), ("", name, "")]
        if namespace:
            audiences += (namespace, "", ""), (namespace, name, "")
        node = "" if self.on_node is None else _node_of(event.new or event.old)
        if node:
            audiences.append(("", "", node))
        return audiences

    def _hold(self, key: Key, held: Held | None) -> None:
        namespace, name = key
        named = self._held.get(namespace) or self._add_namespace(namespace)
        self.count -= len(named)
        if held is None:
            del named[name]
        else:
            named[name] = held
        self.count += len(named)
        if not named:
            del self._held[namespace]
            if self._unpacked is not None:
                del self._unpacked[namespace]
        if pacer.is_needed:
            pacer.note_replacement()
        if self.is_large:
            self._shelves.put(key, held)
        elif self.count >= LARGE_FROM:
            self._become_large()

    def _add_namespace(self, namespace: str) -> dict[str, Any]:
        named: dict[str, Any] = {}
        self._held[namespace] = named
        if self._unpacked is not None:
            self._unpacked[namespace] = PackedObjects(named)
        return named

    def _become_large(self) -> None:
        self.is_large = pacer.is_needed = True
        self._listings.cache_clear()
        for namespace, named in self._held.items():
            self._shelves.fill(namespace, named)

    def _put(self, key: Key, old: Object | None, new: Object | None) -> None:
        self._listings.note(key, new)
        self._hold(key, pack(new) if new is not None and self.is_large and self._unpacked is not None else new)
        if self.on_node is None:
            return
        pod = new or old or EMPTY
        node = _node_of(pod)  # it is set once and never changes
        if node:
            if new is not None:
                self.on_node.setdefault(node, {})[identity_of(new)] = new
            else:
                del self.on_node[node][identity_of(pod)]
                if not self.on_node[node]:
                    del self.on_node[node]


def tell(listeners: Iterable[Listener], event: Event) -> None:
    """The change is durable, so the cache and the other listeners must have it whatever one does."""
    for listener in listeners:
        try:
            listener(event)
        except Exception:
            log.exception("%r failed on %s", listener, "/".join(event.key))


def _node_of(pod: Object | None) -> str:
    node: str = (pod or EMPTY).get("spec", EMPTY).get("nodeName", "")
    return node
