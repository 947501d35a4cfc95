"""The types that the checker gives to expressions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class Fields:
    """The fields of an object type. Two object types are never the same, even if their fields are."""

    types: Mapping[str, Type]


class Type(NamedTuple):
    """A type, such as `int` or `list(string)`. A name that begins with `?` stands for a type yet to be found."""

    name: str
    parameters: tuple[Type, ...] = ()
    fields: Fields | None = None

    @property
    def is_variable(self) -> bool:
        return self.name[0] == "?"

    def __str__(self) -> str:
        name = _SHORT_NAMES.get(self.name, self.name)
        return f"{name}({', '.join(map(str, self.parameters))})" if self.parameters else name


DYN = Type("dyn")
ERROR = Type("!error!")
"""Of an expression whose fault has been reported. Like `dyn` it fits anywhere, so that the fault is reported once."""
NULL = Type("null_type")
BOOL = Type("bool")
INT = Type("int")
UINT = Type("uint")
DOUBLE = Type("double")
STRING = Type("string")
BYTES = Type("bytes")
DURATION = Type("google.protobuf.Duration")
TIMESTAMP = Type("google.protobuf.Timestamp")
A = Type("?A")
B = Type("?B")

NUMBERS = (INT, UINT, DOUBLE)
ORDERED = (*NUMBERS, BOOL, DURATION, TIMESTAMP, STRING, BYTES)
OPTIONAL = "optional_type"

_SHORT_NAMES = {NULL.name: "null", DURATION.name: "duration", TIMESTAMP.name: "timestamp"}


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", (key, value))


def optional_of(value: Type) -> Type:
    return Type(OPTIONAL, (value,))


def type_of(instance: Type) -> Type:
    return Type("type", (instance,))


def object_of(name: str, fields: Mapping[str, Type]) -> Type:
    return Type(name, (), Fields(fields))


NAMED_TYPES = {
    each.name: each
    for each in (
        *ORDERED,
        NULL,
        list_of(DYN),
        map_of(DYN, DYN),
        optional_of(DYN),
        Type("type"),
        Type("net.IP"),
        Type("net.CIDR"),
    )
}
"""The types that an expression can name, as in `type(self) == string`."""
