"""A live view of one kind, with indexes and change handlers."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from hushkube.api.objects import EMPTY, LARGE_FROM, Object, T, identity_of, key_of

V = TypeVar("V", bound=Hashable)

REPLAYED_PER_TURN = 500

log = logging.getLogger(__name__)


def by_node(pod: Object) -> tuple[str, ...]:
    """For `Informer.index`. In a server's own process, the store has this index already."""
    return (pod["spec"]["nodeName"],) if "nodeName" in pod["spec"] else ()


class Index(Generic[V, T]):
    """The objects of an informer, grouped by what a function says of each."""

    def __init__(self, values_of: Callable[[T], Iterable[V]], groups: dict[V, dict[object, T]]) -> None:
        self._values_of = values_of
        self._groups = groups

    def __getitem__(self, value: V) -> Collection[T]:
        """A live view: copy it before an `await`."""
        return self._groups.get(value, EMPTY).values()

    def __iter__(self) -> Iterator[V]:
        return iter(self._groups)

    def update(self, old: T | None, new: T | None) -> None:
        kept = tuple(self._values_of(new)) if new is not None else ()
        if old is not None:
            for value in self._values_of(old):
                if value not in kept and value in self._groups:
                    group = self._groups[value]
                    group.pop(identity_of(old), None)
                    if not group:
                        del self._groups[value]
        if new is not None:
            for value in kept:
                self._groups.setdefault(value, {})[identity_of(new)] = new


class Informer(Generic[T]):
    """A cache of one kind's objects, with indexes and handlers.

    Its client keeps `objects` (by namespace, then name) current, and calls `changed` after each change.
    """

    def __init__(self, objects: Mapping[str, Mapping[str, T]]) -> None:
        self._objects = objects
        self.is_relisting = False
        """True while the handlers hear how a new list differs. An object that it lacks was not seen being deleted."""
        self.may_lag = False
        """True from a failure of its watch until the server is heard again."""
        self._replaying = asyncio.Lock()
        self._indexing = asyncio.Lock()
        self._indexes: dict[Callable[[T], Iterable[Any]], Index[Any, T]] = {}
        self._handlers: tuple[Callable[[T | None, T | None], None], ...] = ()  # the indexes, then the handlers

    def get(self, namespace: str, name: str) -> T | None:
        return self._objects.get(namespace, EMPTY).get(name)

    def in_namespace(self, namespace: str) -> Collection[T]:
        """A live view: copy it before an `await`."""
        return self._objects.get(namespace, EMPTY).values()

    def named(self, name: str) -> list[T]:
        """The objects of this name, in all namespaces."""
        return [named[name] for named in self._objects.values() if name in named]

    def __iter__(self) -> Iterator[T]:
        for named in self._objects.values():
            yield from named.values()

    @property
    def is_large(self) -> bool:
        """Whether going through all objects at once would hold up the event loop."""
        return sum(map(len, self._objects.values())) >= LARGE_FROM

    def names(self) -> dict[str, list[str]]:
        """By namespace, for going through very many objects a few at a time."""
        return {namespace: list(named) for namespace, named in self._objects.items()}

    def index(self, values_of: Callable[[T], Iterable[V]]) -> Index[V, T]:
        """The same function gives the same index, so controllers that group alike share one."""
        if values_of not in self._indexes:
            index = Index(values_of, {})
            self._indexes[values_of] = index
            self._handlers = (index.update, *self._handlers)
            for obj in self:
                index.update(None, obj)
        return self._indexes[values_of]

    def adopt_index(self, values_of: Callable[[T], Iterable[V]], groups: dict[V, dict[object, T]]) -> None:
        """Take as an index the groups that the client keeps current anyway."""
        self._indexes[values_of] = Index(values_of, groups)

    def subscribe(self, handler: Callable[[T | None, T | None], None]) -> None:
        """Call `handler(None, obj)` for each object now, and `handler(old, new)` for each change from now on.

        A handler runs in the same step as the change, after the indexes. It only counts and enqueues.
        `old` and `new` always have the same uid: a replaced object is a deletion and then an addition.
        """
        self.listen(handler)
        for obj in self:
            handler(None, obj)

    async def subscribe_in_turns(self, handler: Callable[[T | None, T | None], None]) -> None:
        """The same calls as from `subscribe`, a few in each turn of the loop. Until it returns, they may be late."""
        changes = deque[tuple[T | None, T | None]]()

        def hold(old: T | None, new: T | None) -> None:
            changes.append((old, new))

        async with self._replaying:  # one at a time, since each has a list of all objects
            objects: list[T] = []
            for named in self._objects.values():
                objects += named.values()
            self.listen(hold)
            try:
                for first in range(0, len(objects), REPLAYED_PER_TURN):
                    for obj in objects[first : first + REPLAYED_PER_TURN]:
                        handler(None, obj)
                    await asyncio.sleep(0)
                while changes:
                    for _ in range(min(len(changes), REPLAYED_PER_TURN)):
                        handler(*changes.popleft())
                    if changes:
                        await asyncio.sleep(0)
            finally:
                self.unsubscribe(hold)
            self.listen(handler)

    async def index_in_turns(self, values_of: Callable[[T], Iterable[V]]) -> None:
        """Make ready an index that `index` would make all at once."""
        async with self._indexing:
            if values_of in self._indexes:
                return
            index = Index(values_of, {})
            await self.subscribe_in_turns(index.update)
            self.unsubscribe(index.update)
            if self._indexes.setdefault(values_of, index) is index:
                self._handlers = (index.update, *self._handlers)

    def listen(self, handler: Callable[[T | None, T | None], None]) -> None:
        """Like `subscribe`, but only for the changes from now on."""
        self._handlers += (handler,)

    def unsubscribe(self, handler: Callable[[T | None, T | None], None]) -> None:
        self._handlers = tuple(other for other in self._handlers if other != handler)

    def changed(self, old: T | None, new: T | None) -> None:
        for handler in self._handlers:
            try:
                handler(old, new)
            except Exception:
                # One handler's fault must not keep the change from the others, or stop the store.
                log.exception("%r failed on %s", handler, "/".join(key_of(new or old or EMPTY)))
