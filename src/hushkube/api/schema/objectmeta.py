"""The rules of `metadata`, which are the same for every kind, built in or custom."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from hushkube.api.objects import EMPTY, Object, dig, with_metadata
from hushkube.api.schema import checks
from hushkube.api.schema.rulebook import Check, Faults
from hushkube.api.status import MAX_CAUSES, FieldError, forbidden, invalid, required, too_long
from hushkube.api.values import names as formats
from hushkube.api.wellknown import FOREGROUND_FINALIZER, ORPHAN_FINALIZER
from hushkube.base.memo import by_identity

MAX_ANNOTATION_BYTES = 256 * 1024
STANDARD_FINALIZERS = ("kubernetes", ORPHAN_FINALIZER, FOREGROUND_FINALIZER)

NAME_FIELDS: Mapping[str, Callable[[Object], str]] = {
    "metadata.name": lambda obj: obj["metadata"]["name"],
    "metadata.namespace": lambda obj: obj["metadata"].get("namespace", ""),
}


def field_reader(path: str, absent: str = "") -> Callable[[Object], str]:
    """Reads a dotted path as a field selector sees it."""
    steps = path.split(".")

    def read(obj: Object) -> str:
        value = dig(obj, *steps)
        if value is None:
            return absent
        return str(value).lower() if isinstance(value, bool) else str(value)

    return read


def with_generation(new: Object, old: Object | None, *, changed: bool) -> Object:
    generation = (old["metadata"].get("generation", 0) if old else 0) + changed
    return (
        new if new["metadata"].get("generation", 0) == generation else with_metadata(new, generation=generation or None)
    )


def metadata_faults(new: Object, old: Object | None, name_format: formats.Format) -> list[FieldError]:
    metadata = new["metadata"]
    before = old["metadata"] if old else EMPTY
    if metadata is before:
        return []
    if old and [*map(metadata.get, _CHECKED)] == [*map(before.get, _CHECKED)]:
        return []
    faults = list(_update_faults(metadata, before) if old else _name_faults(metadata, name_format))
    faults += part_faults(metadata, before)
    return list(checks.under("metadata", faults)) if faults else faults


def part_faults(metadata: Object, before: Object) -> Faults:
    """The faults of the labels, annotations, owners and finalizers that have changed."""
    for name, check in _PARTS.items():
        part = metadata.get(name)
        if part is not None and part is not before.get(name):
            found = _remembered(check, part)
            if found:
                yield from checks.under(name, found)


@by_identity
def _remembered(check: Check, part: object) -> list[FieldError]:
    return list(islice(check(part), MAX_CAUSES))


def _name_faults(metadata: Object, name_format: formats.Format) -> Faults:
    prefix = metadata.get("generateName")
    if prefix:
        completed = prefix[:-1] + "a" if len(prefix) > 1 and prefix.endswith("-") else prefix
        yield from (invalid("generateName", prefix, why) for why in name_format(completed))
    name = metadata.get("name")
    if name:
        yield from (invalid("name", name, why) for why in name_format(name) or formats.path_segment(name))
    else:
        yield required("name", "name or generateName is required")


def _update_faults(metadata: Object, before: Object) -> Faults:
    if "deletionTimestamp" in before:
        added = sorted(set(metadata.get("finalizers", ())) - set(before.get("finalizers", ())))
        if added:
            why = f"no new finalizers can be added if the object is being deleted, found {added}"
            yield forbidden("finalizers", why)
    for name in _IMMUTABLE:
        if metadata.get(name) != before.get(name):
            yield invalid(name, metadata.get(name), "field is immutable")


def annotation_faults(mapping: Mapping[str, str]) -> Faults:
    for key in mapping:
        yield from (invalid("", key, why) for why in formats.qualified_name(key.lower()))
    if sum(len(key) + len(value.encode()) for key, value in mapping.items()) > MAX_ANNOTATION_BYTES:
        yield too_long("", MAX_ANNOTATION_BYTES)


def _owners(references: Sequence[Object]) -> Faults:
    for reference in references:
        api_version = reference["apiVersion"]
        if api_version.count("/") > 1 or not api_version.rpartition("/")[2]:
            yield invalid("apiVersion", api_version, "version must not be empty")
        yield from (invalid(name, "", "must not be empty") for name in ("kind", "name", "uid") if not reference[name])
        if (api_version, reference["kind"]) == ("v1", "Event"):
            yield invalid("", reference, "an Event may not be an owner")
    if sum(bool(reference.get("controller")) for reference in references) > 1:
        yield invalid("", references, "Only one reference can have Controller set to true")


def _finalizers(names: Sequence[str]) -> Faults:
    for name in names:
        yield from checks.qualified_name(name)
    if ORPHAN_FINALIZER in names and FOREGROUND_FINALIZER in names:
        yield invalid("", names, "finalizer orphan and foregroundDeletion cannot be both set")


def has_domain(finalizer: str) -> Faults:
    """The core, apps and batch groups require a domain in a finalizer's name."""
    if "/" not in finalizer and finalizer not in STANDARD_FINALIZERS:
        yield invalid("", finalizer, "name is neither a standard finalizer name nor is it fully qualified")


_PARTS: Mapping[str, Check] = {
    "labels": checks.labels,
    "annotations": annotation_faults,
    "ownerReferences": _owners,
    "finalizers": _finalizers,
}
_IMMUTABLE = ("name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds")
_CHECKED = (*_IMMUTABLE, *_PARTS)
