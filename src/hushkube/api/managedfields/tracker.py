"""Tracking which manager owns which field, and server-side apply, for one kind."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from hushkube.api.codecs.json import decode_json
from hushkube.api.managedfields import entries
from hushkube.api.managedfields.conflicts import contested, refuse_conflicts
from hushkube.api.managedfields.entries import Entries
from hushkube.api.managedfields.sets import LEAF, Tree, difference, intersection, tree, union
from hushkube.api.managedfields.walks import (
    ABSENT,
    Changes,
    applied,
    changed_fields,
    merge,
    prune,
    remembered_changes,
    strip,
)
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, with_fields, with_metadata
from hushkube.api.schema.objectmeta import MAX_ANNOTATION_BYTES
from hushkube.api.schema.shapes import Shape
from hushkube.api.status import BadRequest
from hushkube.api.strategy import Conformed, Writer
from hushkube.api.wellknown import LAST_APPLIED_ANNOTATION
from hushkube.base.memo import by_identity

_OWNABLE_METADATA = ("generateName", "labels", "annotations", "ownerReferences", "finalizers")
_ALL_ABSENT = (ABSENT,) * len(_OWNABLE_METADATA)
_NO_ENTRIES: Entries = ()

Conform = Callable[[object, Object | None], Conformed]


class FieldManager:
    """Keeps the `managedFields` of one version of a kind."""

    def __init__(
        self,
        shape: Shape,
        api_version: str,
        blank: Object,
        resets: Callable[[str], str],
        kept_by_status: tuple[str, ...] = (),
    ) -> None:
        """`blank` is the kind's zero value. `resets` names the field that a write to a subresource cannot set.

        `kept_by_status` names the fields of `metadata` that a write to `status` cannot set either.
        """
        self._shape = shape
        self._api_version = api_version
        self._blank = blank
        self._resets = resets
        self._ownable_by_status = tuple(None if name in kept_by_status else name for name in _OWNABLE_METADATA)
        self._ownable_blank = self._ownable(blank, "")

    def _ownable(self, obj: Object, subresource: str) -> Object:
        metadata: Mapping[Any, object] = obj.get("metadata") or EMPTY
        names = self._ownable_by_status if subresource == "status" else _OWNABLE_METADATA
        values = map(metadata.get, names, _ALL_ABSENT)
        parts = {**obj, "metadata": _ownable_metadata(*values)}
        for name in ("apiVersion", "kind", self._resets(subresource)):
            parts.pop(name, None)
        return parts

    def changes(self, new: Object, old: Object | None, subresource: str) -> Changes:
        ownable = self._ownable(new, subresource)
        if old or subresource:
            return changed_fields(self._shape, ownable, self._ownable(old or self._blank, subresource))
        return changed_fields(self._shape, ownable, self._ownable_blank, remembered_changes)

    def without(self, obj: Object, fields: Tree) -> Object:
        """The object with the values of some fields taken out."""
        stripped: Object = strip(self._shape, obj, fields)
        return stripped

    def _applied_fields(self, config: Object, subresource: str) -> Tree | None:
        applied_fields = applied(self._shape, self._ownable(config, subresource)) or LEAF
        return tree({step: part for step, part in applied_fields.items() if part or step != "f:metadata"})

    def track(self, new: Object, old: Object | None, writer: Writer) -> Object:
        given = new["metadata"].get("managedFields")
        current: Entries = old["metadata"].get("managedFields", _NO_ENTRIES) if old else _NO_ENTRIES
        if given and given is not current and not writer.subresource:
            replacement = entries.from_client(given)
            current = current if replacement is None else replacement
        # An object whose entries were cleared stays untracked until it is next applied.
        if current or old is None:
            current = self._updated(current, new, old, writer)
        return new if current is given else with_metadata(new, managedFields=current or None)

    def _updated(self, current: Entries, new: Object, old: Object | None, writer: Writer) -> Entries:
        written, removed = self.changes(new, old, writer.subresource)
        if written is None and removed is None:
            return current
        manager, subresource, time = writer
        if subresource == "scale" and dig(new, "spec", "replicas") == 0:
            removed = written
            written = None  # a Scale leaves out a zero, so upstream gives it no owner
        return entries.updated(current, written, removed, manager, subresource, self._api_version, time)

    def apply(self, old: Object | None, config: object, writer: Writer, conform: Conform, *, force: bool) -> Conformed:
        config = _checked(config, conform)
        part = writer.subresource
        current: Entries = old["metadata"].get("managedFields", _NO_ENTRIES) if old else _NO_ENTRIES
        if old and not current:
            current = self._updated(current, old, None, Writer("before-first-apply", "", writer.time))
        own = entries.find(current, writer.manager, "Apply", part, self._api_version)
        others = [each for each in current if each is not own]
        applied_fields = self._applied_fields(config, part)

        merged = merge(self._shape, old, config)
        if own:
            owned = {"f:metadata": LEAF, **(union(entries.all_fields(others), applied_fields) or LEAF)}
            merged = prune(self._shape, merged, own["fieldsV1"], owned)
        new = conform(merged, old).obj

        # A value that is only spelled differently, such as 0.5 for 500m, changes nothing and so contests nothing.
        spelled, removed = self.changes(merged, old, part)
        real = union(*self.changes(new, old, part))
        written = intersection(spelled, real)
        if old and writer.manager == "kubectl" and LAST_APPLIED_ANNOTATION in annotations_of(old):
            force = force or not intersection(entries.all_fields(others), difference(written, self._last_applied(old)))
            new = _with_last_applied(new, config)
        if not force:
            refuse_conflicts(contested(others, written))

        kept = entries.without(others, union(written, removed))
        if applied_fields:
            time = own.get("time") if own and real is None else writer.time
            kept.append(entries.entry(writer.manager, "Apply", part, self._api_version, time, applied_fields))
        return Conformed(with_metadata(new, managedFields=entries.ordered(kept) or None), ())

    def _last_applied(self, old: Object) -> Tree | None:
        """What client-side apply set and nobody has changed since. kubectl may take it over without force."""
        try:
            last = decode_json(annotations_of(old)[LAST_APPLIED_ANNOTATION].encode())
            if not isinstance(last, dict) or not isinstance(last.get("metadata"), dict):
                return None
            return difference(self._applied_fields(last, ""), union(*self.changes(old, last, "")))
        except BadRequest:
            return None


@by_identity
def _ownable_metadata(*values: object) -> Object:
    return {name: value for name, value in zip(_OWNABLE_METADATA, values, strict=True) if value is not ABSENT}


def _checked(config: object, conform: Conform) -> dict[str, Any]:
    if not isinstance(config, dict) or not config.get("apiVersion") or not config.get("kind"):
        raise BadRequest("invalid object type: an applied config must have an apiVersion and a kind")
    unknown = conform(config, None).unknown
    if unknown:
        raise BadRequest(", ".join(f".{path}: field not declared in schema" for path in unknown[:20]))
    if dig(config, "metadata", "managedFields") is not None:
        raise BadRequest("metadata.managedFields must be nil")
    return config


def _with_last_applied(new: Object, config: Object) -> Object:
    """Keep the annotation of client-side apply current, so that its user can go back."""
    if LAST_APPLIED_ANNOTATION in (dig(config, "metadata", "annotations") or EMPTY):
        return new
    text = json.dumps(config, ensure_ascii=False, sort_keys=True, separators=(",", ":")) + "\n"
    annotations = {**annotations_of(new), LAST_APPLIED_ANNOTATION: text}
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > MAX_ANNOTATION_BYTES:
        annotations = with_fields(annotations, **{LAST_APPLIED_ANNOTATION: None})
    return with_metadata(new, annotations=annotations or None)
