"""What a pod's ResourceClaims must be like before its sandbox is set up."""

from __future__ import annotations

from contextlib import suppress

from hushkube.api.kinds import RESOURCE_CLAIMS
from hushkube.api.objects import Key, Object
from hushkube.api.semantics.device_claims import (
    ClaimNotReady,
    by_resource_claim,
    is_reserved_for,
    results_of,
    usable_claims,
)
from hushkube.api.status import ApiError, NotFound
from hushkube.client.protocol import Client
from hushkube.node.sandbox.protocol import Blocked

REASON = "FailedPrepareDynamicResources"


async def check_claims(pod: Object, client: Client, *, simulated: bool) -> None:
    """Raises Blocked. A simulated node has every driver, and a real one has none."""
    found: dict[Key, Object] = {}
    try:
        for key in by_resource_claim(pod):
            with suppress(NotFound):
                found[key] = await client.get(RESOURCE_CLAIMS, *key)
        claims = usable_claims(pod, lambda *key: found.get(key))
    except (ClaimNotReady, ApiError) as error:
        raise _blocked(str(error), retry=True) from None
    for claim in claims:
        name = claim["metadata"]["name"]
        if not is_reserved_for(claim, pod):
            raise _blocked(f'the ResourceClaim "{name}" is not allocated and reserved for this pod', retry=True)
        if results_of(claim) and not simulated:
            needed = f'the ResourceClaim "{name}" needs the DRA driver {results_of(claim)[0]["driver"]}'
            raise _blocked(f"{needed}, and this node runs no drivers. Use a hollow node or a kubelet", retry=False)


def _blocked(why: str, *, retry: bool) -> Blocked:
    return Blocked(REASON, f"Failed to prepare dynamic resources: {why}", retry=retry)
