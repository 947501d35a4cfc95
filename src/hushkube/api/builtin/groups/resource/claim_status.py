"""The status of a ResourceClaim: its allocation, its consumers, and what drivers say of its devices."""

from hushkube.api.builtin.groups.resource.claims import (
    MAX_ITEMS,
    references_in,
    request_names,
    request_reference,
    small_object,
)
from hushkube.api.builtin.groups.resource.slices import pool_name
from hushkube.api.objects import EMPTY, Object, is_deleting, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Faults, KindRules, Rulebook
from hushkube.api.semantics.device_claims import consumers_of, device_id, results_of
from hushkube.api.status import duplicate, forbidden, invalid
from hushkube.api.values import device_names

book = Rulebook("resource.v1")

_NAMING_A_DEVICE = "DeviceRequestAllocationResult AllocatedDeviceStatus"


def _without_deallocated(claim: Object, old: Object | None, subresource: str) -> Object:
    """What a driver has said of a device goes when the device does."""
    if old is None or "devices" not in claim["status"]:
        return claim
    gone = set(map(device_id, results_of(old))) - set(map(device_id, results_of(claim)))
    if not gone:
        return claim
    kept = [device for device in claim["status"]["devices"] if device_id(device) not in gone]
    return with_fields(claim, status=with_fields(claim["status"], devices=kept or None))


def _status(claim: Object, old: Object | None, subresource: str) -> Faults:
    if old is not None and subresource == "status":
        yield from c.under("status.allocation", _allocation(claim, old))
        yield from c.under("status.reservedFor", _consumers(claim, old))
        yield from c.under("status.devices", _device_statuses(claim))


def _allocation(claim: Object, old: Object) -> Faults:
    allocation = claim["status"].get("allocation")
    if allocation is None:
        return
    if "allocation" in old["status"]:
        if allocation != old["status"]["allocation"]:
            yield invalid("", allocation, "field is immutable")
        return
    known = request_names(claim["spec"].get("devices", EMPTY))
    for index, result in enumerate(results_of(claim)):
        yield from c.under(f"devices.results[{index}].request", request_reference(result["request"], known))
    yield from c.under("devices.config", references_in(allocation["devices"].get("config", ()), known))


def _consumers(claim: Object, old: Object) -> Faults:
    consumers = consumers_of(claim)
    if consumers and "allocation" not in claim["status"]:
        yield forbidden("", "may not be specified when `allocated` is not set")
    elif is_deleting(claim) and any(consumer not in consumers_of(old) for consumer in consumers):
        yield forbidden("", "new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set")


def _device_statuses(claim: Object) -> Faults:
    allocated = set(map(device_id, results_of(claim)))
    seen = set()
    for index, device in enumerate(map(device_id, claim["status"].get("devices", ()))):
        if device not in allocated:
            yield invalid(f"[{index}]", "/".join(device), "must be an allocated device in the claim")
        if device in seen:
            yield duplicate(f"[{index}]", "/".join(device))
        seen.add(device)


book.disabled("AllocationResult", "allocationTimestamp")
book.disabled("DeviceRequestAllocationResult", "bindingConditions bindingFailureConditions consumedCapacity")
book.disabled(_NAMING_A_DEVICE, "shareID")
book.fields("ResourceClaimStatus", reservedFor=c.all_of(c.max_items(device_names.MAX_CONSUMERS), c.unique("uid")))
book.fields(
    "DeviceAllocationResult", results=c.max_items(device_names.MAX_DEVICES_PER_CLAIM), config=c.max_items(2 * MAX_ITEMS)
)
book.free("DeviceRequestAllocationResult", "request")
book.free(_NAMING_A_DEVICE, "driver device")
book.fields(_NAMING_A_DEVICE, driver=device_names.driver_faults, pool=pool_name, device=c.dns_label)
book.fields("DeviceAllocationConfiguration", source=c.one_of("FromClaim", "FromClass"))
book.fields("AllocatedDeviceStatus", conditions=c.max_items(8), data=small_object)
book.fields(
    "NetworkDeviceData",
    interfaceName=c.max_bytes(256),
    hardwareAddress=c.max_bytes(128),
    ips=c.all_of(c.max_items(16), c.unique(), c.each(c.cidr)),
)
book.kind(
    "ResourceClaim",
    KindRules(immutable=("spec",), kept_by_status=USERS_METADATA, prepare=_without_deallocated, check=_status),
)
