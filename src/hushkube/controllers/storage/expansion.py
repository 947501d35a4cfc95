"""Grows the built-in provisioner's volumes with their claims. Each write wakes the claim for its next step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.conditions import condition, conditions_of, with_condition, without_condition
from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, has_condition, key_of, with_fields, with_spec
from hushkube.api.semantics.volume_matching import is_reserved_for
from hushkube.api.values.quantity import parse_quantity
from hushkube.controllers.framework.actions import Action, RecordEvent, Update, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.storage.folders import PROVISIONED_BY, PROVISIONER

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim


def _requested(claim: Object) -> str:
    return str(claim["spec"]["resources"]["requests"]["storage"])


def wants_more(claim: Object) -> bool:
    capacity = dig(claim, "status", "capacity", "storage")
    is_bound = dig(claim, "status", "phase") == "Bound"
    return is_bound and capacity is not None and parse_quantity(_requested(claim)) > parse_quantity(capacity)


def plan(claim: Object, volume: Object, now: float) -> list[Action]:
    """The steps of an external resizer. A folder has no file system to grow, so the node has no part in it."""
    if annotations_of(volume).get(PROVISIONED_BY) != PROVISIONER:
        why = "waiting for an external controller to expand this PVC"
        return [RecordEvent(claim, "Normal", "ExternalExpanding", why)]
    size = _requested(claim)
    if not has_condition(claim, "Resizing") or dig(claim, "status", "allocatedResources", "storage") != size:
        status = with_fields(
            claim["status"],
            conditions=with_condition(conditions_of(claim), condition("Resizing", True, "", "", now)),
            allocatedResources={**claim["status"].get("allocatedResources", EMPTY), "storage": size},
            allocatedResourceStatuses={"storage": "ControllerResizeInProgress"},
        )
        started = RecordEvent(claim, "Normal", "Resizing", f"{PROVISIONER} is resizing volume {key_of(volume)[1]}")
        return [*set_status(PERSISTENT_VOLUME_CLAIMS, claim, status), started]
    actions: list[Action] = []
    capacity = volume["spec"]["capacity"]
    if parse_quantity(capacity["storage"]) < parse_quantity(size):
        capacity = {"storage": size}
        actions.append(Update(PERSISTENT_VOLUMES, with_spec(volume, capacity=capacity)))
    conditions = without_condition(conditions_of(claim), "Resizing")
    status = with_fields(
        claim["status"], capacity=capacity, conditions=conditions or None, allocatedResourceStatuses=None
    )
    done = RecordEvent(claim, "Normal", "VolumeResizeSuccessful", "Resize volume succeeded")
    return [*actions, *set_status(PERSISTENT_VOLUME_CLAIMS, claim, status), done]


class ClaimExpansion(Controller["PersistentVolumeClaim"]):
    """Acts on each bound claim that asks for more than it has."""

    component = "expand-controller"
    kind = PERSISTENT_VOLUME_CLAIMS

    async def start(self) -> None:
        self._volumes = await self.informer(PERSISTENT_VOLUMES)
        await super().start()

    def concerns(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
        return wants_more(new)

    def plan(self, obj: PersistentVolumeClaim) -> list[Action]:
        volume = self._volumes.get("", obj["spec"].get("volumeName", ""))
        if volume is None or not is_reserved_for(volume, obj) or not wants_more(obj):
            return []
        return plan(obj, volume, self.env.clock.now())
