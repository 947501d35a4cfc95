"""A live view of one kind, with indexes and change handlers."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from hushkube.api.objects import EMPTY, Object, T, identity_of, key_of

V = TypeVar("V", bound=Hashable)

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
        self._indexes: dict[Callable[[T], Iterable[Any]], Index[Any, T]] = {}
        self._handlers: tuple[Callable[[T | None, T | None], None], ...] = ()  # the indexes, then the handlers

    def get(self, namespace: str, name: str) -> T | None:
        return self._objects.get(namespace, EMPTY).get(name)

    def in_namespace(self, namespace: str) -> Collection[T]:
        """A live view: copy it before an `await`."""
        return self._objects.get(namespace, EMPTY).values()

    def __iter__(self) -> Iterator[T]:
        for named in self._objects.values():
            yield from named.values()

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
