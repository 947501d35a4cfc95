"""A volume's phase, and what becomes of it after its claim."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, is_deleting, key_of, with_fields, with_metadata
from hushkube.api.semantics.volume_matching import BOUND_BY_CONTROLLER, by_claim_ref
from hushkube.controllers.framework.actions import Action, Delete, RecordEvent, Update, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.storage.folders import PROVISIONED_BY, PROVISIONER

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolume


def plan(volume: PersistentVolume, claim: Object | None) -> Iterator[Action]:
    """`claim` is the one that has the name in the volume's claimRef."""
    uid = dig(volume, "spec", "claimRef", "uid")
    annotations = annotations_of(volume)
    if uid is None:
        yield from _set_phase(volume, "Available")
    elif claim is None or claim["metadata"]["uid"] != uid:
        yield from _reclaim(volume)
    elif claim["spec"].get("volumeName") == volume["metadata"]["name"]:
        yield from _set_phase(volume, "Bound")
    elif "volumeName" in claim["spec"] and PROVISIONED_BY in annotations:  # the claim has gone to another volume
        yield from _reclaim(volume)
    elif "volumeName" in claim["spec"]:
        claim_ref = None if BOUND_BY_CONTROLLER in annotations else with_fields(volume["spec"]["claimRef"], uid=None)
        freed = with_metadata(volume, annotations=with_fields(annotations, **{BOUND_BY_CONTROLLER: None}) or None)
        yield Update(PERSISTENT_VOLUMES, with_fields(freed, spec=with_fields(volume["spec"], claimRef=claim_ref)))


def _reclaim(volume: PersistentVolume) -> Iterator[Action]:
    policy = volume["spec"].get("persistentVolumeReclaimPolicy")
    provisioner = annotations_of(volume).get(PROVISIONED_BY)
    if policy == "Recycle" or (policy == "Delete" and provisioner is None):
        why = f"hushkube cannot {policy.lower()} the contents of this volume; remove them, and then the volume"
        changes = _set_phase(volume, "Failed", why)
        if changes:
            yield from (*changes, RecordEvent(volume, "Warning", f"VolumeFailed{policy}", why))
    elif dig(volume, "status", "phase") != "Released":
        yield from _set_phase(volume, "Released")
    elif policy == "Delete" and provisioner == PROVISIONER and not is_deleting(volume):
        yield Delete(PERSISTENT_VOLUMES, volume, if_unchanged=True)


def _set_phase(volume: PersistentVolume, phase: str, message: str | None = None) -> list[Action]:
    status = with_fields(volume.get("status", EMPTY), phase=phase, message=message)
    return [] if dig(volume, "status", "phase") == phase else set_status(PERSISTENT_VOLUMES, volume, status)


class VolumePhases(Controller["PersistentVolume"]):
    """Keeps each volume's phase up to date, and applies its reclaim policy when its claim is gone."""

    component = "persistentvolume-controller"
    kind = PERSISTENT_VOLUMES

    async def start(self) -> None:
        self._claims = await self.informer(PERSISTENT_VOLUME_CLAIMS)
        await super().start()
        self.subscribe(self._claims, self._claim_changed)

    async def sync(self, obj: PersistentVolume) -> None:
        claim = None
        uid = dig(obj, "spec", "claimRef", "uid")
        if uid:
            claim = self._claims.get(*by_claim_ref(obj)[0])
            if claim is None or claim["metadata"]["uid"] != uid:  # data is not deleted on the word of a cache
                claim = await self.fetch(PERSISTENT_VOLUME_CLAIMS, *by_claim_ref(obj)[0])
        await self.perform(key_of(obj), plan(obj, claim))

    def _claim_changed(self, old: Object | None, new: Object | None) -> None:
        for volume in self.objects.index(by_claim_ref)[key_of(new or old or EMPTY)]:
            self.enqueue(key_of(volume))
