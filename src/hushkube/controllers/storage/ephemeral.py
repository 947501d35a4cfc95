"""Makes the claim for each of a pod's generic ephemeral volumes. The garbage collector deletes it with the pod."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS
from hushkube.api.objects import Object, dig, is_deleting, key_of
from hushkube.api.semantics.volume_matching import by_claim, ephemeral_volumes, was_made_for
from hushkube.controllers.framework.actions import Action, Create, RecordEvent, WriteWithEvents
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


def claim_for(pod: Pod, name: str, template: Object) -> Object:
    metadata = omit_empty(
        name=name,
        namespace=pod["metadata"]["namespace"],
        labels=dig(template, "metadata", "labels"),
        annotations=dig(template, "metadata", "annotations"),
        ownerReferences=[reference_to(pod)],
    )
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]}


class EphemeralClaims(Controller["Pod"]):
    """Creates the claims of each new pod's ephemeral volumes, and again if one is deleted."""

    component = "ephemeral-volume-controller"
    kind = PODS

    async def start(self) -> None:
        self._claims = await self.informer(PERSISTENT_VOLUME_CLAIMS)
        await super().start()
        self.subscribe(self._claims, self._claim_changed)

    def concerns(self, old: Pod | None, new: Pod) -> bool:
        return old is None and bool(ephemeral_volumes(new))

    def plan(self, obj: Pod) -> Iterator[Action]:
        if is_deleting(obj):
            return
        for name, volume in ephemeral_volumes(obj).items():
            failed = RecordEvent(obj, "Warning", "FailedBinding", f"ephemeral volume {volume['name']}: ")
            claim = self._claims.get(key_of(obj)[0], name)
            if claim is None:
                wanted = claim_for(obj, name, volume["ephemeral"]["volumeClaimTemplate"])
                yield WriteWithEvents(Create(PERSISTENT_VOLUME_CLAIMS, wanted), None, failed)
            elif not was_made_for(claim, obj):
                yield failed._replace(message=f"{failed.message}the claim {name} was not created for this pod")

    def _claim_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and new is None:
            for pod in self.objects.index(by_claim)[key_of(old)]:
                self.enqueue(key_of(pod))
