"""The values of a running expression.

`bool`, `int`, `float`, `str`, `bytes`, `list`, mappings and None stand for themselves, so JSON needs no conversion.
Every other class has a `type_name`. No value is changed once it is made.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar

from hushkube.api.cel import types
from hushkube.api.cel.budget import check_time
from hushkube.api.cel.errors import EvalError

MIN_INT = -(1 << 63)
MAX_INT = (1 << 63) - 1
MAX_UINT = (1 << 64) - 1
SECOND = 10**9

_FIRST_INSTANT = -62_135_596_800 * SECOND  # the year 1 begins
_END_OF_TIME = 253_402_300_800 * SECOND  # the year 9999 has ended


class Uint(int):
    """An unsigned integer."""

    __slots__ = ()
    type_name = "uint"


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    """A length of time."""

    nanos: int
    type_name: ClassVar[str] = types.DURATION.name

    def __post_init__(self) -> None:
        checked_int(self.nanos)


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    """An instant, counted from 1970."""

    nanos: int
    offset: int = field(default=0, compare=False)
    """The seconds east of UTC with which it was written, and is written again."""
    type_name: ClassVar[str] = types.TIMESTAMP.name

    def __post_init__(self) -> None:
        if not _FIRST_INSTANT <= self.nanos < _END_OF_TIME:
            raise EvalError("timestamp overflow")


@dataclass(frozen=True, slots=True)
class Optional:
    """A value that may be absent. Null is a value."""

    value: Any
    is_present: bool = True
    type_name: ClassVar[str] = types.OPTIONAL


NONE = Optional(None, is_present=False)


@dataclass(frozen=True, slots=True)
class TypeValue:
    """What `type()` gives."""

    name: str
    type_name: ClassVar[str] = "type"


class Compound:
    """A list or map that has its own idea of equality."""

    __slots__ = ()

    def equals(self, other: Any) -> bool:
        raise NotImplementedError


class MapWithDefault(dict[Any, Any]):
    """A map in which every key leads to something: an unknown one to an empty map. `in` still tells them apart."""

    def __missing__(self, key: object) -> dict[str, Any]:
        return {}


class _BoolKey(Enum):
    """Python would take the keys `true` and `1` for the same."""

    FALSE = False
    TRUE = True


_NATIVE_NAMES = {
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
    type(None): "null_type",
}
_NUMBER_CLASSES = (int, Uint, float)


def type_name(value: Any) -> str:
    name = _NATIVE_NAMES.get(type(value))
    if name:
        return name
    if isinstance(value, list):
        return "list"
    return "map" if isinstance(value, Mapping) else str(value.type_name)


def checked_int(number: int) -> int:
    if not MIN_INT <= number <= MAX_INT:
        raise EvalError("integer overflow")
    return number


def checked_uint(number: int) -> Uint:
    if not 0 <= number <= MAX_UINT:
        raise EvalError("unsigned integer overflow")
    return Uint(number)


def to_key(value: Any) -> Hashable:
    """The key under which a dict holds it."""
    if type(value) is str or type(value) in _NUMBER_CLASSES:
        return value  # type: ignore[no-any-return]
    if type(value) is bool:
        return _BoolKey(value)
    if isinstance(value, list | Mapping | Optional):
        raise EvalError(f"unsupported key type: {type_name(value)}")
    return value  # type: ignore[no-any-return]


def from_key(key: Any) -> Any:
    return key.value if type(key) is _BoolKey else key


def size_of(value: Any) -> int:
    """The size that costs are reckoned by."""
    if type(value) is str:
        return len(value)
    if type(value) in _NUMBER_CLASSES:
        return 1
    if type(value) is Optional:
        return size_of(value.value)
    return len(value) if isinstance(value, Sized) else 1


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """An integer meets a double as a double, even where that rounds it."""
    if type(left) is float or type(right) is float:
        return float(left), float(right)
    return left, right


def equal(left: Any, right: Any) -> bool:
    """Values of different types are unequal, except for numbers."""
    if type(left) is str:
        return bool(left == right)
    if type(left) in _NUMBER_CLASSES:
        if type(right) not in _NUMBER_CLASSES:
            return False
        left, right = comparable(left, right)
        return bool(left == right)
    if isinstance(left, Compound):
        return left.equals(right)
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all_equal(left, right)
    if isinstance(left, Mapping):
        return equal_maps(left, right)
    if type(left) is not type(right):
        return False
    if type(left) is Optional:
        return left.is_present == right.is_present and equal(left.value, right.value)
    return bool(left == right)


def all_equal(left: Iterable[Any], right: Iterable[Any]) -> bool:
    check_time()
    return all(map(equal, left, right))


def equal_maps(left: Mapping[Any, Any], right: Any) -> bool:
    if not isinstance(right, Mapping) or len(left) != len(right):
        return False
    check_time()
    return all(key in right and equal(left[key], right[key]) for key in left)


def contains(items: list[Any], wanted: Any) -> bool:
    if type(wanted) is str:
        return wanted in items
    return any(equal(wanted, item) for item in items)
