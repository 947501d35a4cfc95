"""Telling templates apart by a hash, and keeping their history in ControllerRevisions."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from hushkube.api.kinds import CONTROLLER_REVISIONS
from hushkube.api.objects import EMPTY, Object, T, annotations_of, dig, key_of, with_fields
from hushkube.api.status import Conflict, InternalError
from hushkube.controllers.framework.actions import Action, Create, Delete, Update
from hushkube.controllers.framework.controller_ref import Dependents, controlled_by, reference_to
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.framework.workload import WorkloadController

if TYPE_CHECKING:
    from hushkube.api.generated.types import ControllerRevision

REVISION_LABEL = "controller-revision-hash"

MAX_COLLISIONS = 10
"""Whatever changes each new copy of a template would otherwise have copies made without end."""

_LETTERS = str.maketrans("0123456789", "456789bcdf")  # so that a hash is neither a word nor, mostly, a number


class HashedName(NamedTuple):
    """The name for a template's ReplicaSet or ControllerRevision, its hash, and the owner's `collisionCount`."""

    name: str
    digest: str
    collisions: int


def name_for(owner: Object, is_taken: Callable[[str], object]) -> HashedName:
    """A free name for the object that holds the owner's present template."""
    text = msgspec.json.encode(owner["spec"]["template"], order="sorted")
    collisions = dig(owner, "status", "collisionCount") or 0
    while True:
        digest = str(zlib.crc32(text, collisions)).translate(_LETTERS)
        name = f"{owner['metadata']['name'][:242]}-{digest}"
        if not is_taken(name):
            return HashedName(name, digest, collisions)
        if collisions >= MAX_COLLISIONS:
            raise InternalError(f"the template in {name} has been changed, like others before it: is it by a webhook?")
        collisions += 1


def template_in(revision: Object) -> Object:
    return with_fields(dig(revision, "data", "spec", "template") or EMPTY, **{"$patch": None})


def outdated(owner: Object, revisions: Sequence[ControllerRevision], in_use: Collection[str]) -> list[Action]:
    """Deletes the oldest of the revisions that are not named in `in_use`, down to the owner's limit."""
    idle = [revision for revision in revisions if revision["metadata"]["name"] not in in_use]
    excess = max(len(idle) - owner["spec"].get("revisionHistoryLimit", 10), 0)
    return [Delete(CONTROLLER_REVISIONS, revision) for revision in idle[:excess]]


class RevisionedWorkload(WorkloadController[T]):
    """A workload that rolls its own pods from one revision to the next."""

    hash_label: str
    """The label under which a ControllerRevision carries its hash."""

    async def start(self) -> None:
        await super().start()
        self._revisions = Dependents(self, CONTROLLER_REVISIONS, await self.informer(CONTROLLER_REVISIONS))
        self.subscribe(self._revisions.informer, self._revisions.enqueue_owners)

    async def history(self, owner: T) -> list[ControllerRevision]:
        """The oldest first. The last has the owner's present template."""
        await self._revisions.claim(owner)
        revisions = self._revisions_of(owner)
        if not revisions or template_in(revisions[-1]) != owner["spec"]["template"]:
            await self.perform(key_of(owner), [self._record(owner, revisions)])
            revisions = self._revisions_of(owner)
            if not revisions or template_in(revisions[-1]) != owner["spec"]["template"]:
                raise Conflict.stale(CONTROLLER_REVISIONS, key_of(owner)[1])
        return revisions

    def _revisions_of(self, owner: T) -> list[ControllerRevision]:
        found = controlled_by(self._revisions.informer, owner)
        return sorted(found, key=lambda revision: (revision.get("revision", 0), key_of(revision)))

    def _record(self, owner: T, revisions: Sequence[ControllerRevision]) -> Action:
        template = owner["spec"]["template"]
        namespace = owner["metadata"]["namespace"]
        number = revisions[-1].get("revision", 0) + 1 if revisions else 1
        for revision in revisions:
            if template_in(revision) == template:
                return Update(CONTROLLER_REVISIONS, with_fields(revision, revision=number))
        name, digest, _ = name_for(owner, lambda name: self._revisions.informer.get(namespace, name))
        metadata = omit_empty(
            name=name,
            namespace=namespace,
            labels={**(dig(template, "metadata", "labels") or EMPTY), self.hash_label: digest},
            annotations=annotations_of(owner),
            ownerReferences=[reference_to(owner)],
        )
        # `kubectl rollout undo` applies it as a patch. Go programs compare it with their own, with sorted keys.
        data = msgspec.to_builtins({"spec": {"template": {**template, "$patch": "replace"}}}, order="sorted")
        head = {"apiVersion": "apps/v1", "kind": "ControllerRevision"}
        return Create(CONTROLLER_REVISIONS, head | {"metadata": metadata, "data": data, "revision": number})
