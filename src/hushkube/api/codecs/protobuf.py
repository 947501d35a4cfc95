"""Request bodies in Kubernetes' protobuf form, read by the field numbers in the generated facts."""

from __future__ import annotations

import base64
import math
import re
import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from hushkube.api.codecs.json import MAX_DEPTH, MAX_VALUES, TOO_DEEP, check_size, decode_json
from hushkube.api.objects import Object
from hushkube.api.schema.shapes import Shape, named, struct_name
from hushkube.api.status import BadRequest

MAGIC = b"k8s\0"

_VARINT = 0
_FIXED64 = 1
_BYTES = 2
_FIXED32 = 5
_MAX_FIELDS = 4 * MAX_VALUES  # more than in JSON, since every zero value is on the wire
_SCHEMA = "apiextensions.v1.JSONSchemaProps"

Layout = dict[int, "tuple[str, Shape] | Layout"]
"""By field number: a field's name and shape, or the layout of an inlined struct."""


def decode_protobuf(data: bytes) -> Object:
    """The object as its JSON would decode, except that zero values are left for `conform` to drop."""
    if not data.startswith(MAGIC):
        raise _broken("it does not start with k8s\\0")
    reader = _Reader()
    envelope = reader.message(data[len(MAGIC) :])
    type_meta = reader.message(envelope.get(1, b""))
    api_version = _text(type_meta.get(1, b""))
    kind = _text(type_meta.get(2, b""))
    obj = reader.struct(layout_of(_shape(api_version, kind)), envelope.get(2, b""), 0)
    check_size(obj, _MAX_FIELDS)
    return {**obj, "apiVersion": api_version, "kind": kind}


def read_fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The number and the raw value of each field of any message."""
    return _Reader().fields(data)


def _broken(why: str) -> BadRequest:
    return BadRequest(f"the body is not valid protobuf: {why}")


def _shape(api_version: str, kind: str) -> Shape:
    try:
        if re.fullmatch("([a-z][a-z0-9.]{0,60}/)?v[a-z0-9]{1,10} [A-Za-z]{1,60}", f"{api_version} {kind}"):
            return named(struct_name(api_version, kind))
    except (LookupError, OSError):
        pass
    raise BadRequest(f"no kind {kind[:100]!r} in version {api_version[:100]!r} has a protobuf form")


@cache
def layout_of(shape: Shape) -> Layout:
    """Of a struct."""
    layout: Layout = {}
    for name, field in shape.fields.items():
        if field.wire:
            holder: Any = layout
            for number in field.wire[:-1]:
                holder = holder.setdefault(number, {})
            holder[field.wire[-1]] = (name, field.shape)
    return layout


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, position + shift + 1
    raise _broken("a number is cut off or too long")


def _bytes(raw: int | bytes) -> bytes:
    if isinstance(raw, int):
        raise _broken("a field has the wrong wire type")
    return raw


def _text(raw: int | bytes) -> str:
    return _bytes(raw).decode(errors="replace")


def _integer(raw: int | bytes) -> int:
    if not isinstance(raw, int):
        raise _broken("a field has the wrong wire type")
    return (raw + 2**63) % 2**64 - 2**63


def _double(raw: int | bytes) -> float:
    number: float = struct.unpack("<d", raw)[0] if isinstance(raw, bytes) and len(raw) == 8 else math.nan
    if not math.isfinite(number):
        raise _broken("a number is not finite")
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _time(seconds: int, nanoseconds: int, precision: str) -> str:
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds, microseconds=nanoseconds // 1000)
    except OverflowError:
        raise _broken("a time is out of range") from None
    return moment.isoformat(timespec=precision) + "Z"


class _Reader:
    def __init__(self) -> None:
        self._budget = _MAX_FIELDS

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise _broken(f"it has more than {_MAX_FIELDS} fields")

    def fields(self, raw: int | bytes) -> Iterator[tuple[int, int | bytes]]:
        data = _bytes(raw)
        position = 0
        while position < len(data):
            self._spend()
            tag, position = _varint(data, position)
            if tag & 7 in (_VARINT, _BYTES):
                size, position = _varint(data, position)
            elif tag & 7 in (_FIXED64, _FIXED32):
                size = 8 if tag & 7 == _FIXED64 else 4
            else:
                raise _broken("a field has an unknown wire type")
            if tag & 7 == _VARINT:
                yield tag >> 3, size
            elif position + size > len(data):
                raise _broken("a field is cut off")
            else:
                yield tag >> 3, data[position : position + size]
                position += size

    def message(self, raw: int | bytes) -> dict[int, int | bytes]:
        return dict(self.fields(raw))

    def struct(self, layout: Layout, raw: int | bytes, depth: int) -> dict[str, Any]:
        if depth > MAX_DEPTH:
            raise BadRequest(TOO_DEEP)
        result: dict[str, Any] = {}
        for number, part in self.fields(raw):
            match layout.get(number):
                case dict() as inlined:
                    result |= self.struct(inlined, part, depth)
                case (str() as name, Shape(type="list") as shape):
                    result.setdefault(name, []).extend(self._items(shape.item, part, depth + 2))
                case (str() as name, Shape(type="map") as shape):
                    entry = self.message(part)
                    value = self._value(shape.item, entry.get(2, b""), depth + 2)
                    result.setdefault(name, {})[_text(entry.get(1, b""))] = value
                case (str() as name, Shape() as shape):
                    result[name] = self._value(shape, part, depth + 1)
        return result

    def _items(self, shape: Shape, raw: int | bytes, depth: int) -> Iterator[object]:
        if shape.type not in ("int32", "int64") or isinstance(raw, int):
            yield self._value(shape, raw, depth)
            return
        position = 0
        while position < len(raw):  # packed
            self._spend()
            number, position = _varint(raw, position)
            yield _integer(number)

    def _value(self, shape: Shape, raw: int | bytes, depth: int) -> object:
        match shape.type:
            case "string":
                return _text(raw)
            case "int32" | "int64":
                return _integer(raw)
            case "boolean":
                return bool(_integer(raw))
            case "double":
                return _double(raw)
            case "bytes":
                return base64.b64encode(_bytes(raw)).decode()
            case "struct":
                return self.struct(layout_of(shape), raw, depth)
            case "list":  # a list in a map is wrapped in a message
                return [self._value(shape.item, part, depth + 1) for _, part in self.fields(raw)]
        return self._special(shape.type, raw, depth)

    def _special(self, type_name: str, raw: int | bytes, depth: int) -> object:
        parts = self.message(raw)
        match type_name:
            case "Time" | "MicroTime":
                precision = "seconds" if type_name == "Time" else "microseconds"
                return _time(_integer(parts.get(1, 0)), _integer(parts.get(2, 0)), precision) if parts else None
            case "Quantity":
                return _text(parts.get(1, b"0"))
            case "IntOrString":
                return _text(parts.get(3, b"")) if parts.get(1) else _integer(parts.get(2, 0))
            case "JSONSchemaPropsOrBool":
                return self._value(named(_SCHEMA), parts[2], depth) if 2 in parts else bool(parts.get(1))
            case "JSONSchemaPropsOrArray" | "JSONSchemaPropsOrStringArray":
                if 1 in parts:
                    return self._value(named(_SCHEMA), parts[1], depth)
                item = named(_SCHEMA if type_name == "JSONSchemaPropsOrArray" else "string")
                return self._value(Shape("list", item=item), raw, depth)
        return decode_json(_bytes(parts[1])) if parts.get(1) else None
