"""The life of a CustomResourceDefinition: accepting its names, and deleting its objects before it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hushkube.api.conditions import conditions_of, with_condition
from hushkube.api.generated.types import CustomResourceDefinition
from hushkube.api.kinds import BUILT_IN, CUSTOM_RESOURCE_DEFINITIONS, OWN, Kind
from hushkube.api.objects import (
    Object,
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


class CrdLifecycle:
    """Part of the server and not a controller, since custom resources must work with the controllers off."""

    def __init__(self, registry: Registry, client: Client, term: Fence | None) -> None:
        self._registry = registry
        self._client = client
        self._term = term
        self._definitions = registry.store[CUSTOM_RESOURCE_DEFINITIONS]
        self._queue: WorkQueue[str] = WorkQueue("definitions", registry.env)
        self._naming: WorkQueue[str] = WorkQueue("definition-names", registry.env)  # by group, so that two never race
        self._draining: dict[str, Callable[[], None]] = {}  # each with what ends the wait for its last object

    async def run(self) -> None:
        stop = self._definitions.mirror(self._on_definition)
        try:
            await race(self._naming.run(self._name_group), self._queue.run(self._drain))
        finally:
            for end in (stop, *self._draining.values()):
                end()

    def _on_definition(self, old: Object | None, new: Object | None) -> None:
        self._naming.add((new or old or {})["spec"]["group"])
        if new is not None and CLEANUP_FINALIZER in new["metadata"].get("finalizers", ()) and is_deleting(new):
            self._queue.add(new["metadata"]["name"])

    async def _name_group(self, group: str) -> None:
        def members() -> list[CustomResourceDefinition]:
            return [found for found in self._definitions.within() if found["spec"]["group"] == group]

        for name in [found["metadata"]["name"] for found in sorted(members(), key=_age)]:
            definition = self._definitions.get("", name)
            if definition is not None:
                others = (other["status"].get("acceptedNames", {}) for other in members() if other is not definition)
                status = status_of(definition, others, timestamp(self._registry.env.clock.now()))
                if status != definition["status"]:
                    await self._client.update(
                        CUSTOM_RESOURCE_DEFINITIONS, with_fields(definition, status=status), "status"
                    )

    async def _drain(self, name: str) -> None:
        definition = self._definitions.get("", name)
        if definition is None or not is_deleting(definition):
            return
        kind = next((kind for kind in self._registry.catalog.stored() if kind.resource == name), None)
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


def status_of(definition: CustomResourceDefinition, others: Iterable[Object], now: str) -> Object:
    """`others` are the accepted names of the group's other definitions."""
    spec: Object = definition["spec"]
    status: Object = definition["status"]
    group_kinds = [kind for kind in (*BUILT_IN, *OWN) if kind.group == spec["group"]]
    taken = [*others, *({"plural": kind.plural, "kind": kind.name} for kind in group_kinds)]
    conflict = next(_conflicts(spec["names"], taken), None)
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


def _conflicts(names: Object, others: list[Object]) -> Iterator[tuple[str, str]]:
    resources = {
        name for other in others for name in (other.get("plural"), other.get("singular"), *other.get("shortNames", ()))
    }
    kinds = {other.get(field) for other in others for field in ("kind", "listKind")}
    for field, taken in (
        ("listKind", kinds),
        ("kind", kinds),
        ("shortNames", resources),
        ("singular", resources),
        ("plural", resources),
    ):
        values = names.get(field) or []
        for value in [values] if isinstance(values, str) else values:
            if value in taken:
                yield f"{field[0].upper()}{field[1:]}Conflict", f'"{value}" is already in use'
