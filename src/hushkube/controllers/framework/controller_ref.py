"""Controller references: finding an object's controller, and adopting and releasing objects by a selector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Generic

from hushkube.api.kinds import Kind
from hushkube.api.objects import Key, Object, T, controller_of, is_deleting, key_of, labels_of
from hushkube.api.status import Conflict
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import Selector, from_label_selector
from hushkube.client.informer import Informer
from hushkube.controllers.framework.actions import Patch
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.indexes import by_owner, orphans_by_label, select


def reference_to(owner: Object) -> Object:
    metadata = owner["metadata"]
    identity = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"]}
    return identity | {"uid": metadata["uid"], "controller": True, "blockOwnerDeletion": True}


def controller_key(obj: Object, kind: Kind[Any]) -> Key | None:
    """Where the object's controller is, if it has one of that kind."""
    reference = controller_of(obj)
    if reference is None or reference["kind"] != kind.name or reference["apiVersion"].rpartition("/")[0] != kind.group:
        return None
    return obj["metadata"]["namespace"], reference["name"]


def is_controlled_by(obj: Object, owner: Object) -> bool:
    reference = controller_of(obj)
    metadata = owner["metadata"]
    same_namespace = obj["metadata"]["namespace"] == metadata["namespace"]
    return reference is not None and reference["uid"] == metadata["uid"] and same_namespace


def controlled_by(informer: Informer[T], owner: Object) -> list[T]:
    return [obj for obj in informer.index(by_owner)[owner["metadata"]["uid"]] if is_controlled_by(obj, owner)]


class OwnerController(Controller[T]):
    """A controller whose objects own others by a label selector."""

    def selector_of(self, owner: T) -> Selector:
        return from_label_selector(owner["spec"].get("selector"))

    def may_own(self, owner: T, obj: Object) -> bool:
        """A further condition, beside the selector."""
        return True


class Dependents(Generic[T]):
    """The objects of one kind that an owner adopts when they match its selector, and releases when they stop."""

    def __init__(self, controller: OwnerController[Any], kind: Kind[T], informer: Informer[T]) -> None:
        self._controller = controller
        self._kind = kind
        self.informer = informer
        self._selectors: SelectorIndex[Key] = SelectorIndex()
        self._unchecked: set[Key] = set()  # owners that may have something to adopt or release
        controller.prepare_index(informer, by_owner)
        controller.prepare_index(informer, orphans_by_label)
        controller.listen_while_any(informer, self._dependent_changed)
        controller.subscribe(controller.objects, self._owner_changed)

    def invalidate(self, key: Key) -> None:
        self._unchecked.add(key)

    def enqueue_owners(self, old: T | None, new: T | None) -> None:
        """A handler, for owners that care about every change."""
        for obj in filter(None, (old, new)):
            key = controller_key(obj, self._controller.kind)
            if key:
                self._controller.enqueue(key)

    async def claim(self, owner: Object) -> None:
        """Adopt the orphans that match the owner's selector, and release its objects that no longer do."""
        key = key_of(owner)
        while key in self._unchecked and not is_deleting(owner):
            self._unchecked.remove(key)
            try:
                await self._claim(owner)
            except BaseException:
                self._unchecked.add(key)
                raise

    async def _claim(self, owner: Object) -> None:
        controller = self._controller
        key = key_of(owner)
        uid = owner["metadata"]["uid"]
        selector = controller.selector_of(owner)
        matching = select(self.informer, self.informer.index(orphans_by_label), key[0], selector)
        adopted = [
            obj
            for obj in matching
            if not controller_of(obj) and not is_deleting(obj) and controller.may_own(owner, obj)
        ]
        released = [
            obj
            for obj in controlled_by(self.informer, owner)
            if not (selector.matches(labels_of(obj)) and controller.may_own(owner, obj))
        ]
        if adopted:  # what a deleted owner adopts would be collected as garbage
            live = await controller.fetch(controller.kind, *key)
            if live is None or live["metadata"]["uid"] != uid or is_deleting(live):
                raise Conflict.stale(controller.kind, key[1])
        patches = [
            *self._patches(adopted, reference_to(owner)),
            *self._patches(released, {"$patch": "delete", "uid": uid}),
        ]
        await controller.perform_together(key, patches)

    def _patches(self, objects: Iterable[T], reference: Object) -> Iterable[list[Patch]]:
        for obj in objects:
            metadata = {"resourceVersion": obj["metadata"]["resourceVersion"], "ownerReferences": [reference]}
            yield [Patch(self._kind, obj, {"metadata": metadata})]

    def _owner_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            assert old is not None
            self._selectors.discard(key_of(old))
            self._unchecked.discard(key_of(old))
        elif old is None or old["spec"].get("selector") != new["spec"].get("selector"):
            self._selectors.add(key_of(new), key_of(new)[0], self._controller.selector_of(new))
            self._unchecked.add(key_of(new))

    def _dependent_changed(self, old: T | None, new: T | None) -> None:
        if new is None:
            return
        metadata = new["metadata"]
        before = old["metadata"] if old else None
        if (
            before
            and before.get("labels") == metadata.get("labels")
            and before.get("ownerReferences") == metadata.get("ownerReferences")
        ):
            return
        if controller_of(new) is None:
            keys = list(self._selectors.matching(metadata["namespace"], labels_of(new)))
        else:
            key = controller_key(new, self._controller.kind)
            if key is None or self._selectors.selects(key, labels_of(new)):
                return
            keys = [key]
        for key in keys:
            if self._controller.objects.get(*key) is not None:
                self._unchecked.add(key)
                self._controller.enqueue(key)
