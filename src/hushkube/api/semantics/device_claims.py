"""How pods and ResourceClaims refer to each other. The scheduler, the controller and the nodes must agree on it."""

from collections.abc import Callable, Iterator, Sequence

from hushkube.api.objects import Key, Object, controller_of, dig, is_deleting

FINALIZER = "resource.kubernetes.io/delete-protection"
"""A claim has it while the scheduler's allocation stands."""

DeviceId = tuple[str, str, str]
"""The driver, the pool and the device's name."""


class ClaimNotReady(Exception):
    """A pod cannot use one of its claims yet. The argument says why."""


def device_id(result: Object) -> DeviceId:
    return result["driver"], result["pool"], result["device"]


def allocation_of(claim: Object) -> Object | None:
    allocation: Object | None = dig(claim, "status", "allocation")
    return allocation


def results_of(claim: Object) -> Sequence[Object]:
    """One for each device that is allocated to the claim."""
    return dig(claim, "status", "allocation", "devices", "results") or ()


def consumers_of(claim: Object) -> Sequence[Object]:
    return dig(claim, "status", "reservedFor") or ()


def consumer(pod: Object) -> Object:
    """The pod's entry in a claim's `reservedFor`."""
    return {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}


def is_reserved_for(claim: Object, pod: Object) -> bool:
    return any(each["uid"] == pod["metadata"]["uid"] for each in consumers_of(claim))


def was_made_for(claim: Object, pod: Object) -> bool:
    owner = controller_of(claim)
    return owner is not None and owner["uid"] == pod["metadata"]["uid"]


def alternatives_of(request: Object) -> Iterator[tuple[str, Object]]:
    """What would satisfy a request, the most wanted first, each with the name that its results get."""
    if "exactly" in request:
        yield request["name"], request["exactly"]
    for subrequest in request.get("firstAvailable", ()):
        yield f"{request['name']}/{subrequest['name']}", subrequest


def requests_of(claim: Object) -> Sequence[Object]:
    return dig(claim, "spec", "devices", "requests") or ()


def claim_name(pod: Object, entry: Object) -> str | None:
    """For an entry of `spec.resourceClaims`. None if its claim is yet to be made, and empty if it needs none."""
    if "resourceClaimName" in entry:
        return str(entry["resourceClaimName"])
    for status in dig(pod, "status", "resourceClaimStatuses") or ():
        if status["name"] == entry["name"]:
            return str(status.get("resourceClaimName", ""))
    return None


def by_resource_claim(pod: Object) -> Sequence[Key]:
    """An index of pods: the claims that a pod names so far."""
    if "resourceClaims" not in pod["spec"]:
        return ()
    names = (claim_name(pod, entry) for entry in pod["spec"]["resourceClaims"])
    return [(pod["metadata"]["namespace"], name) for name in dict.fromkeys(names) if name]


def usable_claims(pod: Object, get_claim: Callable[[str, str], Object | None]) -> list[Object]:
    """All of a pod's claims, each once. Raises ClaimNotReady."""
    claims = {}
    for entry in pod["spec"].get("resourceClaims", ()):
        name = claim_name(pod, entry)
        if name is None:
            template = entry["resourceClaimTemplateName"]
            raise ClaimNotReady(f'no ResourceClaim has been made yet from the template "{template}"')
        if not name:
            continue
        claim = get_claim(pod["metadata"]["namespace"], name)
        if claim is None:
            raise ClaimNotReady(f'the ResourceClaim "{name}" does not exist')
        if "resourceClaimTemplateName" in entry and not was_made_for(claim, pod):
            raise ClaimNotReady(f'the ResourceClaim "{name}" was not created for this pod')
        if is_deleting(claim) and "nodeName" not in pod["spec"]:
            raise ClaimNotReady(f'the ResourceClaim "{name}" is being deleted')
        claims[name] = claim
    return list(claims.values())
