"""Delete: at once, or by marking the object for its node or its finalizers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, dig, is_deleting, key_of, parse_time, timestamp, with_metadata
from hushkube.api.status import Conflict, FieldError, Invalid, NotFound, invalid, unsupported
from hushkube.api.wellknown import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.metadata import check_uid
from hushkube.registry.traits import Traits, traits_of
from hushkube.registry.versions import Versions
from hushkube.registry.writes import Writes, is_released
from hushkube.store.log import Full

BATCH = 128
_FINALIZERS = {"Foreground": FOREGROUND_FINALIZER, "Background": None, "Orphan": ORPHAN_FINALIZER}
_OPTIONS: Kind[Any] = Kind("meta.k8s.io", "v1", "", "DeleteOptions")


class Deleted(NamedTuple):
    """The object after a deletion. It is not `gone` while a finalizer or a grace period keeps it."""

    obj: Object
    gone: bool


class Deletion:
    """Carries out DELETE, with its preconditions, grace period and propagation policy."""

    def __init__(self, catalog: Catalog, versions: Versions, admission: Admission, writes: Writes, env: Env) -> None:
        self._catalog = catalog
        self._versions = versions
        self._admission = admission
        self._writes = writes
        self._env = env

    async def delete(self, call: Call, options: Object) -> Deleted:
        """`options` is a conformed DeleteOptions."""
        faults = _faults(options)
        if faults:
            raise Invalid.of(_OPTIONS, "", faults)

        async def step(stored: Object | None) -> Deleted:
            shown = stored or self._catalog.shown(call.kind).get(*call.key)
            if shown is None:
                raise NotFound.of(call.kind, call.name)
            old = await self._versions.show(call.kind, shown)
            _check_preconditions(call, options, old)
            with Attributes(call, "DELETE", old, options) as attributes:
                await self._admission.review(attributes, None)
            if stored is None:
                # As if it had been made again at once. The other uid tells kubectl not to wait for it to go.
                return Deleted(with_metadata(old, uid=self._env.new_uid()), gone=True)
            traits = traits_of(call.kind)
            new = marked_for_deletion(old, options, traits, self._env.clock.now())
            if not is_released(call, new):
                return Deleted(await self._writes.commit(call, stored, new), gone=False)
            last = new if traits.grace else old
            if call.dry_run:
                return Deleted(last, gone=True)
            if traits.must_announce(old):
                # A kubelet takes a pod's grace period from the last state that it was sent, not from the removal.
                with suppress(Full):
                    stored = await self._writes.commit(call, stored, new)
            revision = await self._writes.remove(call, stored)
            return Deleted(with_metadata(last, resourceVersion=str(revision)), gone=True)

        return await self._writes.guaranteed_update(call, step)

    async def delete_each(self, call: Call, objects: Sequence[Object], options: Object) -> None:
        """Tries all of a batch, and stops after the first batch with a failure."""

        async def delete(obj: Object) -> None:
            namespace, name = key_of(obj)
            with suppress(NotFound):
                await self.delete(replace(call, namespace=namespace, name=name), options)

        for first in range(0, len(objects), BATCH):
            for outcome in await asyncio.gather(*map(delete, objects[first : first + BATCH]), return_exceptions=True):
                if outcome is not None:
                    raise outcome


def marked_for_deletion(obj: Object, options: Object, traits: Traits, now: float) -> Object:
    """The object once this deletion has been asked of it. Its deadline only ever moves earlier."""
    metadata = obj["metadata"]
    asked = options.get("gracePeriodSeconds")
    changes: dict[str, object] = {"finalizers": _finalizers(obj, options, traits) or None}
    if not is_deleting(obj):
        grace = traits.grace(obj, asked) if traits.grace else 0
        changes |= {"deletionTimestamp": timestamp(now + grace), "deletionGracePeriodSeconds": grace}
        if metadata.get("generation"):
            changes["generation"] = metadata["generation"] + 1
        return traits.on_delete(with_metadata(obj, **changes))
    current = metadata.get("deletionGracePeriodSeconds", 0)
    if asked is not None and asked < 0:
        asked = 1
    if asked is not None and asked < current:
        deadline = parse_time(metadata["deletionTimestamp"]) - current + asked
        changes |= {"deletionTimestamp": timestamp(deadline), "deletionGracePeriodSeconds": asked}
    return with_metadata(obj, **changes)


def _finalizers(obj: Object, options: Object, traits: Traits) -> list[str]:
    """The object's finalizers, with the one that tells the garbage collector what to do with its dependents."""
    present: list[str] = obj["metadata"].get("finalizers", [])
    policy = options.get("propagationPolicy")
    if "orphanDependents" in options:
        policy = "Orphan" if options["orphanDependents"] else "Background"
    if policy is None:
        if not traits.orphans_by_default or is_deleting(obj) or any(name in present for name in _FINALIZERS.values()):
            return present
        policy = "Orphan"
    wanted = _FINALIZERS[policy]
    kept = [name for name in present if name == wanted or name not in _FINALIZERS.values()]
    return kept if wanted is None or wanted in kept else [*kept, wanted]


def _faults(options: Object) -> list[FieldError]:
    policy = options.get("propagationPolicy")
    if policy is not None and "orphanDependents" in options:
        return [invalid("propagationPolicy", policy, "orphanDependents and deletionPropagation cannot be both set")]
    if policy is not None and policy not in _FINALIZERS:
        return [unsupported("propagationPolicy", policy, [*_FINALIZERS, "nil"])]
    return []


def _check_preconditions(call: Call, options: Object, obj: Object) -> None:
    check_uid(call, dig(options, "preconditions", "uid"), obj)
    wanted = dig(options, "preconditions", "resourceVersion")
    current = obj["metadata"]["resourceVersion"]
    if wanted is not None and wanted != current:
        why = (
            f"Precondition failed: ResourceVersion in precondition: {wanted}, ResourceVersion in object meta: {current}"
        )
        raise Conflict.of(call.kind, call.name, why)
