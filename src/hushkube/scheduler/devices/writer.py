"""Writing the scheduler's decisions into ResourceClaims."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from hushkube.api.kinds import RESOURCE_CLAIMS
from hushkube.api.objects import Object, is_deleting, key_of, with_fields, with_metadata
from hushkube.api.semantics.device_claims import FINALIZER, allocation_of, consumer, consumers_of, is_reserved_for
from hushkube.api.status import Conflict, NotFound
from hushkube.api.strategy import PatchType
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client


class Reservation(NamedTuple):
    """A claim as it was when its pod's node was chosen, and the allocation that it must have for that."""

    claim: Object
    allocation: Object

    @property
    def is_new(self) -> bool:
        return allocation_of(self.claim) is None


async def reserve(client: Client, claims: Informer[Object], pod: Object, reservation: Reservation) -> bool:
    """False if the claim has changed so that the pod needs a new decision. It may be repeated."""
    key = key_of(reservation.claim)
    uid = reservation.claim["metadata"]["uid"]
    claim = claims.get(*key)
    if claim is None or claim["metadata"]["uid"] != uid or is_deleting(claim):
        return False
    if allocation_of(claim) is None and reservation.is_new:
        finalizers = claim["metadata"].get("finalizers", [])
        if FINALIZER not in finalizers:
            claim = await client.update(RESOURCE_CLAIMS, with_metadata(claim, finalizers=[*finalizers, FINALIZER]))
        status = {"allocation": reservation.allocation, "reservedFor": [consumer(pod)]}
        await client.update(RESOURCE_CLAIMS, with_fields(claim, status=status), "status")
        return True
    if allocation_of(claim) == reservation.allocation and not is_reserved_for(claim, pod):
        order = [{"uid": each["uid"]} for each in (*consumers_of(claim), consumer(pod))]
        added = {"reservedFor": [consumer(pod)], "$setElementOrder/reservedFor": order}
        patch = {"metadata": {"uid": uid}, "status": added}  # an update would conflict with those for other pods
        claim = await client.patch(RESOURCE_CLAIMS, *key, patch, how=PatchType.STRATEGIC, subresource="status")
    return allocation_of(claim) == reservation.allocation


async def deallocate(client: Client, claim: Object) -> None:
    with suppress(Conflict, NotFound):  # the change that came between leads to a new decision
        await client.update(RESOURCE_CLAIMS, with_fields(claim, status={}), "status")
