"""PersistentVolumes and their claims."""

from collections.abc import Sequence

from hushkube.api.objects import EMPTY, Object, dig, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.schema.shapes import named
from hushkube.api.status import forbidden, invalid, required, unsupported
from hushkube.api.values.quantity import parse_quantity

book = Rulebook("core.v1")

_SPECS = "PersistentVolumeSpec PersistentVolumeClaimSpec"
_OLD_DATA_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def _access_modes(modes: Sequence[str]) -> Faults:
    yield from (unsupported("", mode, _MODES) for mode in modes if mode not in _MODES)
    if "ReadWriteOncePod" in modes and len(set(modes).intersection(_MODES)) > 1:
        yield forbidden("", "may not use ReadWriteOncePod with other access modes")


book.defaults(_SPECS, volumeMode="Filesystem")
book.defaults("PersistentVolumeSpec", persistentVolumeReclaimPolicy="Retain")
book.defaults("PersistentVolumeStatus PersistentVolumeClaimStatus", phase="Pending")
book.free("PersistentVolumeStatus PersistentVolumeClaimStatus")
book.needed(_SPECS, "accessModes")
book.needed("VolumeNodeAffinity", "required")
book.fields(
    _SPECS,
    accessModes=_access_modes,
    storageClassName=c.unless_empty(c.dns_subdomain),
    volumeAttributesClassName=c.unless_empty(c.dns_subdomain),
)


def _both_data_sources(claim: Object, old: Object | None, subresource: str) -> Object:
    """Each field is filled in from the other. Alone, the older one is dropped unless it is of a known kind."""
    source = claim["spec"].get("dataSource")
    reference = claim["spec"].get("dataSourceRef")
    if bool(source) == bool(reference) or (reference and "namespace" in reference):
        return claim
    known = reference or (source["apiGroup"] or "", source["kind"]) in _OLD_DATA_SOURCES
    both = (reference or source) if known else None
    return {**claim, "spec": with_fields(claim["spec"], dataSource=both, dataSourceRef=both)}


@book.check("PersistentVolumeClaimSpec")
def _requests_storage(spec: Object) -> Faults:
    amount = dig(spec, "resources", "requests", "storage")
    return c.under("resources[storage]", [required("")] if amount is None else c.positive_quantity(amount))


@book.check("PersistentVolumeClaimSpec")
def _data_sources(spec: Object) -> Faults:
    for field in ("dataSource", "dataSourceRef"):
        source = spec.get(field)
        if source and not source.get("apiGroup") and source["kind"] != "PersistentVolumeClaim":
            why = "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
            yield invalid(field, source["kind"], why)
    source = spec.get("dataSource")
    reference = spec.get("dataSourceRef")
    if source and reference and any(source.get(name) != reference.get(name) for name in ("apiGroup", "kind", "name")):
        yield invalid("", "spec.dataSource", "must match dataSourceRef")


def _claim_status(status: Object) -> Faults:
    for field in ("capacity", "allocatedResources"):
        for name, amount in status.get(field, EMPTY).items():
            yield from c.under(f"status.{field}[{name}]", c.non_negative_quantity(amount))


def _claim_update(claim: Object, old: Object | None, subresource: str) -> Faults:
    if subresource == "status":
        yield from _claim_status(claim["status"])
    if old is None or claim["spec"] is old["spec"]:
        return
    spec = claim["spec"]
    was = old["spec"]
    mutable = [name for name in ("volumeName", "storageClassName") if name not in was]
    if old["status"]["phase"] == "Bound":
        mutable += ["resources", "volumeAttributesClassName"]
    if with_fields(spec, **dict.fromkeys(mutable)) != with_fields(was, **dict.fromkeys(mutable)):
        yield forbidden("spec", "spec is immutable after creation except resources.requests for bound claims")
    size = parse_quantity(dig(spec, "resources", "requests", "storage") or "0")
    before = parse_quantity(dig(was, "resources", "requests", "storage") or "0")
    if size < before and size <= parse_quantity(old["status"].get("capacity", EMPTY).get("storage", "0")):
        yield forbidden("spec.resources.requests.storage", "field can not be less than status.capacity")


def _sources(spec: Object) -> dict[str, Object]:
    """The volume source is inlined in the spec, so its fields are two protobuf numbers deep."""
    fields = named("core.v1.PersistentVolumeSpec").fields
    return {name: spec[name] for name, field in fields.items() if name in spec and len(field.wire) == 2}


def _volume(volume: Object, old: Object | None, subresource: str) -> Faults:
    spec = volume["spec"]
    capacity = spec.get("capacity", EMPTY)
    if not capacity:
        yield required("spec.capacity")
    if list(capacity) != ["storage"]:
        yield unsupported("spec.capacity", capacity, ["storage"])
    for name, amount in capacity.items():
        yield from c.under(f"spec.capacity[{name}]", c.positive_quantity(amount))
    yield from c.under("spec", c.exactly_one(spec, list(_sources(spec)), "volume type"))
    if "local" in spec and "nodeAffinity" not in spec:
        yield required("spec.nodeAffinity", "Local volume requires node affinity")
    if old is not None:
        if _sources(spec) != _sources(old["spec"]):
            yield forbidden("spec.persistentvolumesource", "spec.persistentvolumesource is immutable after creation")
        yield from c.unchanged(spec, old["spec"], "volumeMode", *({"nodeAffinity"} & old["spec"].keys()))


def _prepare_volume(volume: Object, old: Object | None, subresource: str) -> Object:
    if old is not None:
        return volume
    status = with_fields(volume["status"], lastPhaseTransitionTime=volume["metadata"].get("creationTimestamp"))
    return {**volume, "status": status}


book.kind("PersistentVolumeClaim", KindRules(prepare=_both_data_sources, check=_claim_update))
book.kind("PersistentVolume", KindRules(prepare=_prepare_volume, check=_volume))
book.fields("TopologySelectorLabelRequirement", key=c.qualified_name, values=c.unique())
book.free("TopologySelectorLabelRequirement", "key")
book.fields("TopologySelectorTerm", matchLabelExpressions=c.unique("key"))
