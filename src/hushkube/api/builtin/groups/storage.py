"""StorageClasses and the objects of CSI drivers."""

from collections.abc import Sequence

from hushkube.api.objects import Object, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Faults, KindRules, Rulebook
from hushkube.api.status import duplicate, forbidden, invalid, required
from hushkube.api.values import names

book = Rulebook("storage.v1")


def _lower_case_qualified(name: str) -> Faults:
    return [invalid("", name, why) for why in names.qualified_name(name.lower())]


def _node_driver(driver: Object) -> Faults:
    yield from c.under("name", c.dns_subdomain(driver["name"].lower()))
    yield from (required(field) for field in ("name", "nodeID") if not driver[field])


def _class_update(storage_class: Object, old: Object | None, subresource: str) -> Faults:
    for field in ("parameters", "provisioner", "reclaimPolicy", "driverName"):
        if old is not None and storage_class.get(field) != old.get(field):
            yield forbidden(field, f"updates to {field} are forbidden.")


def _distinct_topologies(terms: Sequence[Object]) -> Faults:
    seen = set()
    for index, term in enumerate(terms):
        expressions = term.get("matchLabelExpressions", ())
        identity = frozenset((each["key"], frozenset(each["values"] or ())) for each in expressions)
        if not identity or identity in seen:
            yield duplicate(f"[{index}].matchLabelExpressions", "")
        seen.add(identity)


def _node_update(node: Object, old: Object | None, subresource: str) -> Faults:
    """A driver may come and go, but only its `allocatable` may change."""
    if old is None:
        return
    stored = {driver["name"]: with_fields(driver, allocatable=None) for driver in old["spec"]["drivers"] or ()}
    for driver in node["spec"]["drivers"] or ():
        fixed = with_fields(driver, allocatable=None)
        if stored.get(driver["name"], fixed) != fixed:
            yield invalid("spec.drivers", driver, "field is immutable")


book.fields("StorageClass", allowedTopologies=_distinct_topologies)
book.defaults("StorageClass", reclaimPolicy="Delete", volumeBindingMode="Immediate")
book.fields(
    "StorageClass", provisioner=_lower_case_qualified, reclaimPolicy=c.unless_empty(c.one_of("Delete", "Retain"))
)
book.kind("StorageClass", KindRules(immutable=("volumeBindingMode",), check=_class_update))

book.needed("VolumeAttributesClass", "parameters")
book.fields("VolumeAttributesClass", driverName=_lower_case_qualified)
book.kind("VolumeAttributesClass", KindRules(check=_class_update))

book.defaults(
    "CSIDriverSpec",
    attachRequired=True,
    podInfoOnMount=False,
    storageCapacity=False,
    fsGroupPolicy="ReadWriteOnceWithFSType",
    volumeLifecycleModes=["Persistent"],
    requiresRepublish=False,
    seLinuxMount=False,
)
book.fields(
    "CSIDriverSpec",
    fsGroupPolicy=c.one_of("File", "None", "ReadWriteOnceWithFSType"),
    volumeLifecycleModes=lambda modes: (fault for mode in modes for fault in c.one_of("Persistent", "Ephemeral")(mode)),
    tokenRequests=c.unique("audience"),
)
book.free("TokenRequest", "audience")
book.fields("TokenRequest", expirationSeconds=c.between(600, 2**32))
book.kind("CSIDriver", KindRules(immutable=("spec.attachRequired", "spec.volumeLifecycleModes")))

book.free("CSINodeSpec", "drivers")
book.fields("CSINodeSpec", drivers=c.all_of(c.unique("name"), c.each(_node_driver)))
book.kind("CSINode", KindRules(check=_node_update))
book.free("CSIStorageCapacity", "storageClassName")
book.fields("CSIStorageCapacity", storageClassName=c.dns_subdomain, capacity=c.non_negative_quantity)
book.kind("CSIStorageCapacity", KindRules(immutable=("nodeTopology", "storageClassName")))

book.free("VolumeAttachmentSpec", "attacher nodeName")
book.fields("VolumeAttachmentSpec", attacher=c.demanded(_lower_case_qualified), nodeName=c.dns_subdomain)
book.fields("VolumeAttachmentSource", persistentVolumeName=c.demanded(c.dns_subdomain))
book.kind("VolumeAttachment", KindRules(immutable=("spec",), kept_by_status=USERS_METADATA))


@book.check("VolumeAttachmentSource")
def _one_volume(source: Object) -> Faults:
    why = "must specify one of inlineVolumeSpec and persistentVolumeName"
    if not source:
        yield required("", why)
    elif len(source) > 1:
        yield forbidden("", why)
