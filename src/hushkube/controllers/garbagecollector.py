"""The garbage collector: deletes objects whose owners are gone, and carries out foreground and orphan deletion."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import EMPTY, Object, is_deleting, key_of
from hushkube.api.wellknown import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from hushkube.controllers.framework.actions import Action, Delete, RecordEvent, drop_finalizer, is_held_by, set_metadata
from hushkube.controllers.framework.controller import Loop
from hushkube.controllers.framework.dynamic_informers import DynamicInformers, WatchedKind
from hushkube.controllers.framework.indexes import by_owner

REMEMBERED_DELETIONS = 4096
"""An owner that was deleted longer ago costs one more request."""

_GroupKind = tuple[str, str]


class ResourceKey(NamedTuple):
    """The key of an object of any kind."""

    resource: str
    namespace: str
    name: str


class OwnerState(Enum):
    """What is known of the owner that an owner reference names."""

    PRESENT = auto()
    WAITING = auto()
    """Deleted in the foreground: it waits for its dependents."""
    GONE = auto()
    UNKNOWN = auto()
    """Its kind is not served, or the reference cannot be resolved. Nothing is deleted on a guess."""


def references_of(obj: Object) -> Sequence[Object]:
    references: Sequence[Object] = obj["metadata"].get("ownerReferences", ())
    return references


def _group_kind(reference: Object) -> _GroupKind:
    return reference["apiVersion"].rpartition("/")[0], reference["kind"]


def _is_in_another_namespace(entry: WatchedKind, reference: Object) -> bool:
    """Asked only of an owner that its dependent's namespace lacks."""
    return any(each["metadata"]["uid"] == reference["uid"] for each in entry.informer.named(reference["name"]))


def plan(kind: Kind[Any], obj: Object, owners: Sequence[OwnerState], dependents: Sequence[Object]) -> list[Action]:
    """What to do with an object, given the state of each of its owners."""
    references = references_of(obj)
    if OwnerState.UNKNOWN in owners or all(owner is OwnerState.PRESENT for owner in owners):
        return []
    if OwnerState.PRESENT in owners:
        kept = [each for each, owner in zip(references, owners, strict=True) if owner is OwnerState.PRESENT]
        return [set_metadata(kind, obj, ownerReferences=kept)]
    if OwnerState.WAITING in owners and dependents:
        blocks = any(each.get("blockOwnerDeletion") for each in references)
        if blocks and any(is_held_by(dependent, FOREGROUND_FINALIZER) for dependent in dependents):  # perhaps a cycle
            unblocked = [{**each, "blockOwnerDeletion": False} for each in references]
            return [set_metadata(kind, obj, ownerReferences=unblocked)]
        return [Delete(kind, obj, "Foreground", if_unchanged=True)]
    finalizers = obj["metadata"].get("finalizers", ())
    if ORPHAN_FINALIZER in finalizers:
        policy = "Orphan"
    elif FOREGROUND_FINALIZER in finalizers:
        policy = "Foreground"
    else:
        policy = "Background"
    return [Delete(kind, obj, policy, if_unchanged=True)]


def _invalid_namespace(obj: Object, reference: Object) -> RecordEvent:
    """In upstream's words. It is the only trace of why an object with an owner in another namespace has gone."""
    namespace = key_of(obj)[0]
    kind = f"{reference['apiVersion']}/{reference['kind']}"
    owner = f"[{kind}, namespace: {namespace}, name: {reference['name']}, uid: {reference['uid']}]"
    message = f'ownerRef {owner} does not exist in namespace "{namespace}"'
    return RecordEvent(obj, "Warning", "OwnerRefInvalidNamespace", message)


class GarbageCollector(Loop[ResourceKey]):
    """Watches every kind, deletes objects whose owners are gone, and handles the two deletion finalizers."""

    component = "generic-garbage-collector"

    async def start(self) -> None:
        self._resources_under: dict[str, tuple[str, ...]] = {}  # by an owner's uid, those that its dependents are of
        self._gone: OrderedDict[str, None] = OrderedDict()
        self._waiting: dict[str, ResourceKey] = {}  # by uid, the owners that wait for their dependents
        self._unresolved: dict[ResourceKey, list[_GroupKind]] = {}  # dependents of kinds that are not served
        self._awaiting: dict[_GroupKind, set[ResourceKey]] = {}  # the same, by kind
        self._informers = DynamicInformers(self, self._changed, self._kind_added)
        self.background_tasks.append(self._informers.run)

    def subject(self, key: ResourceKey) -> Object | None:
        entry = self._informers.by_resource.get(key.resource)
        return entry.informer.get(key.namespace, key.name) if entry else None

    def all_keys(self) -> Iterable[ResourceKey]:
        for resource, entry in self._informers.by_resource.items():
            yield from (
                ResourceKey(resource, *key_of(obj)) for obj in entry.informer if references_of(obj) or is_deleting(obj)
            )

    async def handle(self, key: ResourceKey) -> None:
        await self._informers.wait_for_sync()
        for group_kind in self._unresolved.pop(key, ()):
            self._awaiting.get(group_kind, set()).discard(key)
            if not self._awaiting.get(group_kind):
                self._awaiting.pop(group_kind, None)
        obj = self.subject(key)
        if obj is None:
            return
        kind = self._informers.by_resource[key.resource].kind
        uid = obj["metadata"]["uid"]
        if is_held_by(obj, ORPHAN_FINALIZER):
            await self._orphan(key, kind, obj)
        elif is_held_by(obj, FOREGROUND_FINALIZER):
            blocking = (ref for _, each in self._dependents(obj) for ref in references_of(each) if ref["uid"] == uid)
            if not any(reference.get("blockOwnerDeletion") for reference in blocking):
                await self.perform(key, [drop_finalizer(kind, obj, FOREGROUND_FINALIZER)])
        elif not is_deleting(obj):
            owners = [await self._owner_state(key, obj, reference) for reference in references_of(obj)]
            dependents = [each for _, each in self._dependents(obj)] if OwnerState.WAITING in owners else []
            await self.perform(key, plan(kind, obj, owners, dependents))

    async def _orphan(self, key: ResourceKey, kind: Kind[Any], owner: Object) -> None:
        def without_reference(of_kind: Kind[Any], obj: Object) -> list[Action]:
            others = [each for each in references_of(obj) if each["uid"] != owner["metadata"]["uid"]]
            return [set_metadata(of_kind, obj, ownerReferences=others or None)]

        while updates := [without_reference(*dependent) for dependent in self._dependents(owner)]:
            await self.perform_together(key, updates)
        await self.perform(key, [drop_finalizer(kind, owner, ORPHAN_FINALIZER)])

    async def _owner_state(self, key: ResourceKey, obj: Object, reference: Object) -> OwnerState:
        entry = self._entry_for(reference)
        if entry is not None and entry.kind.namespaced and not key.namespace:
            await self.perform(key, [_invalid_namespace(obj, reference)])
            return OwnerState.UNKNOWN
        if reference["uid"] in self._gone:
            return OwnerState.GONE
        if entry is None:
            self._unresolved.setdefault(key, []).append(_group_kind(reference))
            self._awaiting.setdefault(_group_kind(reference), set()).add(key)
            return OwnerState.UNKNOWN
        owner = self._cached_owner(key.namespace, reference)
        if owner is None:
            owner = await self.fetch(entry.kind, key.namespace if entry.kind.namespaced else "", reference["name"])
        if owner is None or owner["metadata"]["uid"] != reference["uid"]:
            if entry.kind.namespaced and _is_in_another_namespace(entry, reference):
                await self.perform(key, [_invalid_namespace(obj, reference)])
            return OwnerState.GONE
        return OwnerState.WAITING if is_held_by(owner, FOREGROUND_FINALIZER) else OwnerState.PRESENT

    def _entry_for(self, reference: Object) -> WatchedKind | None:
        return self._informers.by_name.get(_group_kind(reference))

    def _cached_owner(self, namespace: str, reference: Object) -> Object | None:
        entry = self._entry_for(reference)
        if entry is None:
            return None
        owner = entry.informer.get(namespace if entry.kind.namespaced else "", reference["name"])
        return owner if owner is not None and owner["metadata"]["uid"] == reference["uid"] else None

    def _dependents(self, owner: Object) -> Iterator[tuple[Kind[Any], Object]]:
        for resource in self._resources_under.get(owner["metadata"]["uid"], ()):
            entry = self._informers.by_resource.get(resource)
            if entry:
                yield from ((entry.kind, obj) for obj in entry.informer.index(by_owner)[owner["metadata"]["uid"]])

    def _enqueue_dependents(self, owner: Object) -> bool:
        items = [ResourceKey(kind.resource, *key_of(obj)) for kind, obj in self._dependents(owner)]
        for item in items:
            self.enqueue(item)
        return bool(items)

    def _changed(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        before = references_of(old) if old else ()
        after = references_of(new) if new else ()
        if before != after:
            for reference in before:
                self._lost_dependent(kind, reference["uid"])
                waiting = self._waiting.get(reference["uid"])
                if waiting:
                    self.enqueue(waiting)
            if new is not None and after:
                self._gained_owners(kind, new)
        if new is None:
            self._deleted(old or EMPTY)
        elif is_deleting(new) and (is_held_by(new, ORPHAN_FINALIZER) or is_held_by(new, FOREGROUND_FINALIZER)):
            item = ResourceKey(kind.resource, *key_of(new))
            uid = new["metadata"]["uid"]
            if is_held_by(new, FOREGROUND_FINALIZER) and uid not in self._waiting:
                self._waiting[uid] = item
                self._enqueue_dependents(new)
            self.enqueue(item)

    def _gained_owners(self, kind: Kind[Any], obj: Object) -> None:
        for reference in references_of(obj):
            resources = self._resources_under.get(reference["uid"], ())
            if kind.resource not in resources:
                self._resources_under[reference["uid"]] = (*resources, kind.resource)
        owners = (self._cached_owner(key_of(obj)[0], reference) for reference in references_of(obj))
        if any(owner is None or is_deleting(owner) for owner in owners):
            self.enqueue(ResourceKey(kind.resource, *key_of(obj)))

    def _lost_dependent(self, kind: Kind[Any], uid: str) -> None:
        if not self._informers.by_resource[kind.resource].informer.index(by_owner)[uid]:
            others = tuple(each for each in self._resources_under.pop(uid, ()) if each != kind.resource)
            if others:
                self._resources_under[uid] = others

    def _deleted(self, obj: Object) -> None:
        uid = obj["metadata"]["uid"]
        self._waiting.pop(uid, None)
        if self._enqueue_dependents(obj):
            self._gone[uid] = None
            if len(self._gone) > REMEMBERED_DELETIONS:
                self._gone.popitem(last=False)

    def _kind_added(self, kind: Kind[Any]) -> None:
        for item in self._awaiting.get((kind.group, kind.name), ()):
            self.enqueue(item)
