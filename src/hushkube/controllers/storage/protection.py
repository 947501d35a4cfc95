"""Lets a deleted claim or volume go once nothing uses it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from hushkube.api.objects import Object, dig, is_deleting, key_of
from hushkube.api.semantics.volume_matching import by_claim
from hushkube.controllers.framework.actions import Action, drop_finalizer, is_held_by
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolume, PersistentVolumeClaim, Pod

CLAIM_FINALIZER = "kubernetes.io/pvc-protection"
VOLUME_FINALIZER = "kubernetes.io/pv-protection"


def _holds_its_claims(pod: Object) -> bool:
    return "nodeName" in pod["spec"] and pod["metadata"].get("deletionGracePeriodSeconds") != 0


class ClaimProtection(Controller["PersistentVolumeClaim"]):
    """Removes the protection finalizer from a deleted claim once no pod uses it."""

    component = "pvc-protection-controller"
    kind = PERSISTENT_VOLUME_CLAIMS

    async def start(self) -> None:
        self._pods = await self.informer(PODS)
        await super().start()
        self.listen_while_any(self._pods, self._pod_changed)

    def concerns(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
        return is_held_by(new, CLAIM_FINALIZER)

    def plan(self, obj: PersistentVolumeClaim) -> Iterator[Action]:
        if self.concerns(None, obj) and not any(map(_holds_its_claims, self._pods.index(by_claim)[key_of(obj)])):
            yield drop_finalizer(self.kind, obj, CLAIM_FINALIZER)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or is_deleting(new)):
            for key in by_claim(old):
                self.enqueue(key)


class VolumeProtection(Controller["PersistentVolume"]):
    """Removes the protection finalizer from a deleted volume once it is not bound."""

    component = "pv-protection-controller"
    kind = PERSISTENT_VOLUMES

    def concerns(self, old: PersistentVolume | None, new: PersistentVolume) -> bool:
        return is_held_by(new, VOLUME_FINALIZER) and dig(new, "status", "phase") != "Bound"

    def plan(self, obj: PersistentVolume) -> Iterator[Action]:
        if self.concerns(None, obj):
            yield drop_finalizer(self.kind, obj, VOLUME_FINALIZER)
