"""Answers in Kubernetes' protobuf form, written by the field numbers in the generated facts.

Upstream also writes the zero value of each field that is not a pointer. A reader cannot tell that from its absence.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from hushkube.api.codecs import wire
from hushkube.api.codecs.protobuf import MAGIC, Layout, layout_of
from hushkube.api.objects import Object
from hushkube.api.schema.shapes import Shape, named, struct_name

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SCHEMA = "apiextensions.v1.JSONSchemaProps"


def encode_protobuf(obj: Object) -> bytes:
    """An object of a built-in kind, a Status or a PartialObjectMetadata, in its envelope."""
    message = _message(obj)
    return envelope_head(obj, len(message)) + message


def envelope_head(obj: Object, size: int) -> bytes:
    """What stands before the object's own message, which has so many bytes."""
    type_meta = wire.text(1, obj["apiVersion"]) + wire.text(2, obj["kind"])
    return MAGIC + wire.nested(1, type_meta) + wire.head(2, size)


def list_pieces(head: Object, items: Iterable[Object]) -> Iterator[bytes]:
    """Together they are the message of a list."""
    yield _field(1, named("meta.v1.ListMeta"), head["metadata"])
    for item in items:
        yield wire.nested(2, _message(item))


def encode_event(change: str, obj: Object) -> bytes:
    """A WatchEvent, which has no envelope of its own."""
    return wire.text(1, change) + wire.nested(2, wire.nested(1, encode_protobuf(obj)))


def _message(obj: Object) -> bytes:
    if obj["kind"] == "PartialObjectMetadata":
        return _field(1, named("meta.v1.ObjectMeta"), obj["metadata"])
    name = "meta.v1.Status" if obj["kind"] == "Status" else struct_name(obj["apiVersion"], obj["kind"])
    return _struct(layout_of(named(name)), obj)


def _struct(layout: Layout, value: Object) -> bytes:
    parts = []
    for number, entry in layout.items():
        if isinstance(entry, dict):  # an inlined struct
            parts.append(wire.nested(number, _struct(entry, value)))
        elif value.get(entry[0]) is not None:
            parts.append(_field(number, entry[1], value[entry[0]]))
    return b"".join(parts)


def _field(number: int, shape: Shape, value: Any) -> bytes:
    match shape.type:
        case "string":
            return wire.text(number, value)
        case "struct":
            return wire.nested(number, _struct(layout_of(shape), value))
        case "int32" | "int64" | "boolean":
            return wire.integer(number, value)
        case "list":
            return b"".join(_field(number, shape.item, item) for item in value)
        case "map":
            return b"".join(wire.nested(number, _entry(key, shape.item, item)) for key, item in value.items())
        case "bytes":
            return wire.nested(number, base64.b64decode(value))
        case "double":
            return wire.double(number, value)
    return wire.nested(number, _special(shape.type, value))


def _entry(key: str, shape: Shape, value: Any) -> bytes:
    if value is None:
        return wire.text(1, key)
    if shape.type == "list":  # a list in a map is wrapped in a message
        return wire.text(1, key) + wire.nested(2, _field(1, shape, value))
    return wire.text(1, key) + _field(2, shape, value)


def _special(type_name: str, value: Any) -> bytes:
    match type_name, value:
        case "Time" | "MicroTime", _:
            seconds, rest = divmod(datetime.fromisoformat(value) - _EPOCH, timedelta(seconds=1))
            return wire.integer(1, seconds) + wire.integer(2, rest.microseconds * 1000)
        case "Quantity", _:
            return wire.text(1, str(value))
        case "IntOrString", str():
            return wire.integer(1, 1) + wire.text(3, value)
        case "IntOrString", _:
            return wire.integer(2, value)
        case "JSONSchemaPropsOrBool", bool():
            return wire.integer(1, value)
        case "JSONSchemaPropsOrBool", _:
            return wire.integer(1, True) + _field(2, named(_SCHEMA), value)
        case "JSONSchemaPropsOrArray" | "JSONSchemaPropsOrStringArray", dict():
            return _field(1, named(_SCHEMA), value)
        case "JSONSchemaPropsOrArray", _:
            return _field(2, Shape("list", item=named(_SCHEMA)), value)
        case "JSONSchemaPropsOrStringArray", _:
            return _field(2, Shape("list", item=named("string")), value)
    return wire.nested(1, msgspec.json.encode(value, order="sorted"))
