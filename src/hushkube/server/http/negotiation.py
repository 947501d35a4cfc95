"""The form in which a client wants objects: whole, as rows of a Table, or as metadata alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, NotAcceptable
from hushkube.api.strategy import Presentation
from hushkube.server.http.bodies import JSON, PROTOBUF, YAML

TABLE = "Table"
METADATA = "PartialObjectMetadata"
METADATA_LIST = "PartialObjectMetadataList"
_MEDIA = {JSON: JSON, "application/*": JSON, "*/*": JSON, YAML: YAML, PROTOBUF: PROTOBUF}
_ESCAPED_BY_GO = {ord(letter): f"\\u{ord(letter):04x}" for letter in "<>&\u2028\u2029"}


class Form(NamedTuple):
    """The outcome of content negotiation. `shape` is Table or PartialObjectMetadata, or empty for whole objects."""

    media: str = JSON
    shape: str = ""
    meta_version: str = "meta.k8s.io/v1"
    include: str = "Metadata"
    """What each row of a Table has of its object."""
    outlines: bool = False
    """Whether pods are cut down to what NetworkPolicies need of them."""
    compared_as_bytes: str = ""
    """The field of a whole object that is spelled as Go spells JSON."""

    def one(self, obj: Object, presentation: Presentation, now: float) -> Object:
        if self.outlines and "spec" in obj:  # a bookmark has none
            return _outline(obj)
        if self.shape == TABLE:
            head = self.head(presentation, {"resourceVersion": obj["metadata"].get("resourceVersion", "")})
            return {**head, "rows": self.items([obj], presentation, now)}
        if self.compared_as_bytes:
            return self._with_go_spelling(obj)
        return self._metadata(obj) if self.shape else obj

    def head(self, presentation: Presentation, metadata: Object) -> Object:
        """A list without its items."""
        if not self.shape:
            return {
                "kind": presentation.kind.list_name,
                "apiVersion": presentation.kind.api_version,
                "metadata": metadata,
            }
        head = {
            "kind": TABLE if self.shape == TABLE else METADATA_LIST,
            "apiVersion": self.meta_version,
            "metadata": metadata,
        }
        return {**head, "columnDefinitions": presentation.columns()} if self.shape == TABLE else head

    def items(self, objects: Sequence[Object], presentation: Presentation, now: float) -> Sequence[Object]:
        if self.outlines:
            return [*map(_outline, objects)]
        if self.shape == TABLE:
            return [self._row(obj, presentation, now) for obj in objects]
        if self.compared_as_bytes:
            return [*map(self._with_go_spelling, objects)]
        return [*map(self._metadata, objects)] if self.shape else objects

    def _with_go_spelling(self, obj: Object) -> Object:
        field = self.compared_as_bytes
        if field not in obj:  # a bookmark or a Status
            return obj
        return {**obj, field: msgspec.Raw(msgspec.json.encode(obj[field]).decode().translate(_ESCAPED_BY_GO))}

    def _row(self, obj: Object, presentation: Presentation, now: float) -> Object:
        row = {"cells": presentation.cells(obj, now), "object": self._included(obj)}
        conditions = presentation.row_conditions(obj)
        return {**row, "conditions": conditions} if conditions else row

    def _included(self, obj: Object) -> Object | None:
        if self.include == "Object":
            return obj
        return self._metadata(obj) if self.include == "Metadata" else None

    def _metadata(self, obj: Object) -> Object:
        return {"kind": METADATA, "apiVersion": self.meta_version, "metadata": obj["metadata"]}


def _outline(pod: Object) -> Object:
    def only(part: Object, *names: str) -> Object:
        return {name: part[name] for name in names if name in part}

    spec = pod["spec"]
    containers = {
        group: [only(each, "name", "ports", "restartPolicy") for each in spec[group]]
        for group in only(spec, "containers", "initContainers")
    }
    return {
        **only(pod, "kind", "apiVersion"),
        "metadata": only(pod["metadata"], "name", "namespace", "uid", "resourceVersion", "creationTimestamp", "labels"),
        "spec": {**only(spec, "nodeName", "hostNetwork"), **containers},
        "status": only(pod.get("status", {}), "phase", "podIP"),
    }


def media_ranges(accept: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The entries of an Accept header with their parameters, the most wanted first."""
    entries = []
    for entry in (accept or "*/*").split(","):
        media, *rest = (part.strip() for part in entry.split(";"))
        entries.append((media.lower(), {name: value for name, _, value in (part.partition("=") for part in rest)}))
    return iter(sorted(entries, key=lambda entry: entry[1].get("q", "1").rstrip("0."), reverse=True))


@lru_cache(maxsize=64)  # a key may be as long as a header
def negotiate(accept: str, include: str, *, tables: bool = True, protobuf: bool = False) -> Form:
    """`protobuf` says whether whole objects have that form. It is the last choice, since JSON is made far faster."""
    if include not in ("", "Object", "Metadata", "None"):
        raise BadRequest(f"unrecognized includeObject value: {include!r}")
    for media, parameters in sorted(media_ranges(accept), key=lambda entry: entry[0] == PROTOBUF):
        shape = parameters.get("as", "")
        if media not in _MEDIA or (media == PROTOBUF and not shape and not protobuf):
            continue
        form = Form(_MEDIA[media])
        if not shape:
            return form
        version = f"{parameters.get('g')}/{parameters.get('v')}"
        if shape == TABLE and (not tables or media == PROTOBUF):
            continue
        if shape in (TABLE, METADATA, METADATA_LIST) and version in ("meta.k8s.io/v1", "meta.k8s.io/v1beta1"):
            return Form(form.media, shape, version, include or "Metadata")
    offered = (JSON, YAML, PROTOBUF) if protobuf else (JSON, YAML)
    raise NotAcceptable(f"only the following media types are accepted: {', '.join(offered)}")


def status_media(accept: str) -> str:
    """For an error."""
    takes_only_protobuf = PROTOBUF in accept and all(media == PROTOBUF for media, _ in media_ranges(accept))
    return PROTOBUF if takes_only_protobuf else JSON
