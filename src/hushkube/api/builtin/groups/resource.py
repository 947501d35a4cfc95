"""Dynamic resource allocation."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required

book = Rulebook("resource.v1")

_REQUESTS = "ExactDeviceRequest DeviceSubRequest"
_PLACEMENTS = ("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")


@book.fill(_REQUESTS)
def _one_device(request: Draft) -> None:
    if request.setdefault("allocationMode", "ExactCount") == "ExactCount":
        request.setdefault("count", 1)


@book.check("DeviceRequest")
def _one_form(request: Object) -> Faults:
    if "exactly" in request and "firstAvailable" in request:
        yield invalid("", None, "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set")
    elif "exactly" not in request and "firstAvailable" not in request:
        yield required("", "exactly one of `exactly` or `firstAvailable` is required")


@book.check("ResourceSliceSpec")
def _one_placement(spec: Object) -> Faults:
    given = [name for name in _PLACEMENTS if spec.get(name)]
    why = f"exactly one of {', '.join(_PLACEMENTS)} is required"
    if not given:
        yield required("", why)
    elif len(given) > 1:
        yield invalid("", given, why)


def _pool_name(name: str) -> Faults:
    return (fault for part in name.split("/") for fault in c.dns_subdomain(part))


book.free("ResourceSliceSpec", "driver")
book.fields(
    "ResourceSliceSpec", driver=c.demanded(lambda name: c.dns_subdomain(name.lower())), nodeName=c.dns_subdomain
)
book.fields("ResourcePool", name=_pool_name)
book.fields("DeviceClaim", requests=c.unique("name"))
book.free("DeviceRequest DeviceSubRequest Device", "name")
book.disabled(_REQUESTS, "tolerations capacity")
book.fields(_REQUESTS, deviceClassName=c.dns_subdomain, allocationMode=c.one_of("All", "ExactCount"), count=c.positive)
book.fields("DeviceRequest DeviceSubRequest Device", name=c.dns_label)
book.fields("ResourcePool", generation=c.non_negative, resourceSliceCount=c.positive)
book.kind("DeviceClass", KindRules(generation=("spec",)))
book.kind("ResourceClaim ResourceClaimTemplate", KindRules(immutable=("spec",)))
book.kind(
    "ResourceSlice",
    KindRules(
        generation=("spec",),
        immutable=("spec.driver", "spec.pool.name", "spec.nodeName"),
        fields={path: field_reader(path) for path in ("spec.nodeName", "spec.driver")},
    ),
)
