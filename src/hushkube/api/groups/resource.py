"""Dynamic resource allocation."""

from hushkube.api.metadata import field_reader
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Rulebook, Strategy

book = Rulebook("resource.v1")

_REQUESTS = "ExactDeviceRequest DeviceSubRequest"


@book.fill(_REQUESTS)
def _one_device(request: Draft) -> None:
    if request.setdefault("allocationMode", "ExactCount") == "ExactCount":
        request.setdefault("count", 1)


book.disabled(_REQUESTS, "tolerations capacity")
book.fields(_REQUESTS, deviceClassName=c.dns_subdomain, allocationMode=c.one_of("All", "ExactCount"), count=c.positive)
book.fields("DeviceRequest DeviceSubRequest Device", name=c.dns_label)
book.fields("ResourcePool", generation=c.non_negative, resourceSliceCount=c.positive)
book.kind("DeviceClass", Strategy(generation=("spec",)))
book.kind("ResourceClaim ResourceClaimTemplate", Strategy(immutable=("spec",)))
book.kind(
    "ResourceSlice",
    Strategy(
        generation=("spec",),
        immutable=("spec.driver", "spec.pool.name", "spec.nodeName"),
        fields={path: field_reader(path) for path in ("spec.nodeName", "spec.driver")},
    ),
)
