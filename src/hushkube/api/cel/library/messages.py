"""Literals of protobuf's well-known types, such as `google.protobuf.Int64Value{value: 1}`.

Only expressions that an earlier release stored may have them. The parser makes each a call with a map of its fields.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from hushkube.api.cel.budget import check_time, reserve
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.overloads import Function, function
from hushkube.api.cel.types import DYN, STRING, map_of
from hushkube.api.cel.values import SECOND, Duration, Timestamp, Uint

_Fields = Mapping[str, Any]


def _wrapper(zero: object) -> Function:
    return lambda fields: fields.get("value", zero)


def _single_precision(fields: _Fields) -> Any:
    return struct.unpack("f", struct.pack("f", _number(fields, "value", float)))[0]


def _number(fields: _Fields, name: str, wanted: type) -> Any:
    value = fields.get(name, wanted())
    if type(value) is not wanted:
        raise EvalError(f"the field {name} has the wrong type")
    return value


def _nanos(fields: _Fields) -> Any:
    return _number(fields, "seconds", int) * SECOND + _number(fields, "nanos", int)


def _as_json(value: Any) -> Any:
    """JSON has no numbers but doubles."""
    check_time()
    if isinstance(value, list):
        reserve(len(value))
        return [_as_json(item) for item in value]
    if isinstance(value, Mapping):
        reserve(len(value))
        return {key: _as_json(part) for key, part in value.items()}
    return float(value) if type(value) in (int, Uint) else value


def _json_value(fields: _Fields) -> Any:
    if not fields or "null_value" in fields:
        return None
    return _as_json(next(iter(fields.values())))


_MESSAGES: Mapping[str, Function] = {
    "BoolValue": _wrapper(False),
    "BytesValue": _wrapper(b""),
    "DoubleValue": _wrapper(0.0),
    "FloatValue": _single_precision,
    "Int32Value": _wrapper(0),
    "Int64Value": _wrapper(0),
    "StringValue": _wrapper(""),
    "UInt32Value": _wrapper(Uint(0)),
    "UInt64Value": _wrapper(Uint(0)),
    "Duration": lambda fields: Duration(_nanos(fields)),
    "Timestamp": lambda fields: Timestamp(_nanos(fields)),
    "ListValue": lambda fields: _as_json(fields.get("values", [])),
    "Struct": lambda fields: _as_json(fields.get("fields", {})),
    "Value": _json_value,
}

RELEASED = tuple(
    function(f"google.protobuf.{name}", [map_of(STRING, DYN)], DYN, make) for name, make in _MESSAGES.items()
)
