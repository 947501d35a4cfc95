"""Only a namespace that is labelled for it may have claims with admin access to devices."""

from collections.abc import Iterator

from hushkube.api.kinds import NAMESPACES, RESOURCE_CLAIM_TEMPLATES
from hushkube.api.objects import Object, dig, labels_of
from hushkube.api.status import Invalid, forbidden
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

LABEL = "resource.kubernetes.io/admin-access"


def check_admin_access(store: Store, attributes: Attributes, obj: Object) -> None:
    call = attributes.call
    path = next(_new_admin_access(attributes, obj), None)
    if path is None:
        return
    namespace = store[NAMESPACES].get("", call.namespace)
    if namespace is None or labels_of(namespace).get(LABEL) != "true":
        why = f"admin access to devices requires the `{LABEL}: true` label on the containing namespace"
        raise Invalid.of(call.kind, obj["metadata"]["name"], [forbidden(path, why)])


def _new_admin_access(attributes: Attributes, obj: Object) -> Iterator[str]:
    """Upstream's paths of the fields that ask for it. A spec cannot change, and neither can an allocation."""
    if attributes.old is None:
        claim = obj["spec"] if attributes.call.kind == RESOURCE_CLAIM_TEMPLATES else obj
        for index, request in enumerate(dig(claim, "spec", "devices", "requests") or ()):
            if dig(request, "exactly", "adminAccess"):
                yield f"spec.devices.requests[{index}].adminAccess"
    elif not dig(attributes.old, "status", "allocation"):
        for index, result in enumerate(dig(obj, "status", "allocation", "devices", "results") or ()):
            if result.get("adminAccess"):
                yield f"status.allocation.devices.results[{index}].adminAccess"
