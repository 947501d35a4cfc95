"""The life of a CustomResourceDefinition: accepting its names, and deleting its objects before it goes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from hushkube.api.conditions import conditions_of, with_condition
from hushkube.api.generated.types import CustomResourceDefinition
from hushkube.api.kinds import BUILT_IN, CUSTOM_RESOURCE_DEFINITIONS, OWN, Kind
from hushkube.api.objects import (
    EMPTY,
    Object,
    dig,
    has_condition,
    is_deleting,
    timestamp,
    with_fields,
    with_metadata,
)
from hushkube.auth.identity import ADMIN
from hushkube.base.tasks import race
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry
from hushkube.registry.traits import CLEANUP_FINALIZER
from hushkube.store.collection import Event
from hushkube.store.log import Fence


class _Name(NamedTuple):
    """In one group, no two definitions may share the name of a kind, or the name of a resource."""

    group: str
    is_kind: bool
    text: str


_RESERVED = frozenset(
    name
    for kind in (*BUILT_IN, *OWN)
    for name in (_Name(kind.group, False, kind.plural), _Name(kind.group, True, kind.name))
)


class _NameIndex:
    """Which definitions have each name."""

    def __init__(self) -> None:
        self._names_of: dict[str, frozenset[_Name]] = {}
        self._definitions: dict[_Name, dict[str, None]] = {}

    def of(self, name: _Name) -> Iterable[str]:
        return self._definitions.get(name, ())

    def put(self, definition: str, names: frozenset[_Name]) -> frozenset[_Name]:
        """Returns the names that it has gained or lost."""
        before = self._names_of.pop(definition, frozenset())
        if names:
            self._names_of[definition] = names
        for name in before - names:
            del self._definitions[name][definition]
            if not self._definitions[name]:
                del self._definitions[name]
        for name in names - before:
            self._definitions.setdefault(name, {})[definition] = None
        return before ^ names


class CrdLifecycle:
    """Part of the server and not a controller, since custom resources must work with the controllers off."""

    def __init__(self, registry: Registry, client: Client, term: Fence | None) -> None:
        self._registry = registry
        self._client = client
        self._term = term
        self._definitions = registry.store[CUSTOM_RESOURCE_DEFINITIONS]
        self._queue: WorkQueue[str] = WorkQueue("definitions", registry.env)
        self._naming: WorkQueue[str] = WorkQueue("definition-names", registry.env)  # by group, so that two never race
        self._undecided: dict[str, dict[str, None]] = {}  # by group, the definitions whose status may be out of date
        self._holders = _NameIndex()
        self._wanters = _NameIndex()
        self._draining: dict[str, Callable[[], None]] = {}  # each with what ends the wait for its last object

    async def run(self) -> None:
        stop = self._definitions.mirror(self._on_definition)
        try:
            await race(self._naming.run(self._name_group), self._queue.run(self._drain))
        finally:
            for end in (stop, *self._draining.values()):
                end()

    def _on_definition(self, old: Object | None, new: Object | None) -> None:
        definition = new or old or EMPTY
        name = definition["metadata"]["name"]
        group = definition["spec"]["group"]
        self._wanters.put(name, _names_in(group, dig(new or EMPTY, "spec", "names")))
        changed = self._holders.put(name, _names_in(group, dig(new or EMPTY, "status", "acceptedNames")))
        concerned = [name, *(other for each in changed for other in self._wanters.of(each))]
        self._undecided.setdefault(group, {}).update(dict.fromkeys(concerned))
        self._naming.add(group)
        if new is not None and CLEANUP_FINALIZER in new["metadata"].get("finalizers", ()) and is_deleting(new):
            self._queue.add(name)

    async def _name_group(self, group: str) -> None:
        """The oldest has the first choice."""
        found = (self._definitions.get("", name) for name in self._undecided.pop(group, ()))
        waiting = deque(each["metadata"]["name"] for each in sorted(filter(None, found), key=_age))
        try:
            while waiting:
                await self._name(waiting[0])
                waiting.popleft()
        finally:
            if waiting:
                self._undecided[group] = dict.fromkeys(waiting) | self._undecided.get(group, {})

    async def _name(self, name: str) -> None:
        definition = self._definitions.get("", name)
        if definition is None:
            return

        def is_taken(wanted: _Name) -> bool:
            return wanted in _RESERVED or any(holder != name for holder in self._holders.of(wanted))

        status = status_of(definition, is_taken, timestamp(self._registry.env.clock.now()))
        if status != definition["status"]:
            await self._client.update(CUSTOM_RESOURCE_DEFINITIONS, with_fields(definition, status=status), "status")

    async def _drain(self, name: str) -> None:
        definition = self._definitions.get("", name)
        if definition is None or not is_deleting(definition):
            return
        kind = self._registry.catalog.find_stored(definition["spec"]["group"], plural=name.partition(".")[0])
        if kind is not None and kind not in (*BUILT_IN, *OWN) and await self._has_objects_left(kind):
            return
        left = [other for other in definition["metadata"].get("finalizers", ()) if other != CLEANUP_FINALIZER]
        await self._client.update(CUSTOM_RESOURCE_DEFINITIONS, with_metadata(definition, finalizers=left or None))

    async def _has_objects_left(self, kind: Kind[Any]) -> bool:
        collection = self._registry.store[kind]
        name = kind.resource
        remaining = [obj for obj in collection.within() if not is_deleting(obj)]
        await self._registry.deletion.delete_each(Call(ADMIN, kind, term=self._term), remaining, {})
        if collection.objects and name not in self._draining:

            def when_empty(_: Event) -> None:
                if not collection.objects:
                    self._draining.pop(name)()
                    self._queue.add(name)

            self._draining[name] = collection.listen(when_empty)
        return bool(collection.objects)


def _age(definition: CustomResourceDefinition) -> str:
    return definition["metadata"]["creationTimestamp"]


def status_of(definition: CustomResourceDefinition, is_taken: Callable[[_Name], bool], now: str) -> Object:
    spec: Object = definition["spec"]
    status: Object = definition["status"]
    conflicts = (
        (f"{field[0].upper()}{field[1:]}Conflict", f'"{name.text}" is already in use')
        for field, name in _names_by_field(spec["group"], spec["names"])
        if is_taken(name)
    )
    conflict = next(conflicts, None)
    if conflict:
        wanted = [("NamesAccepted", "False", *conflict)]
    else:
        wanted = [("NamesAccepted", "True", "NoConflicts", "no conflicts found")]
    if conflict is None or has_condition(definition, "Established"):
        wanted.append(("Established", "True", "InitialNamesAccepted", "the initial names have been accepted"))
    else:
        wanted.append(("Established", "False", "NotAccepted", "not all names are accepted"))
    if is_deleting(definition):
        wanted.append(("Terminating", "True", "InstanceDeletionInProgress", "CustomResource deletion is in progress"))
    conditions = conditions_of(definition)
    for name, value, reason, message in wanted:
        new = {"type": name, "status": value, "lastTransitionTime": now, "reason": reason, "message": message}
        conditions = with_condition(conditions, new)
    accepted = status.get("acceptedNames") if conflict else spec["names"]
    return with_fields(status, conditions=conditions, acceptedNames=accepted)


def _names_by_field(group: str, names: Object) -> Iterator[tuple[str, _Name]]:
    """Of several conflicts, the first in this order is reported."""
    for field in ("listKind", "kind", "shortNames", "singular", "plural"):
        values = names.get(field) or []
        for value in [values] if isinstance(values, str) else values:
            yield field, _Name(group, field in ("listKind", "kind"), value)


def _names_in(group: str, names: Object | None) -> frozenset[_Name]:
    return frozenset(name for _, name in _names_by_field(group, names or EMPTY))
