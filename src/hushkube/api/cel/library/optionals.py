"""Optional values. The evaluator runs `or` and `orValue` itself, to compute their second operand only if needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hushkube.api.cel.errors import EvalError, NoSuchOverload
from hushkube.api.cel.library.overloads import function, method
from hushkube.api.cel.types import BOOL, A, list_of, optional_of
from hushkube.api.cel.values import NONE, Duration, Optional

_OPTIONAL = optional_of(A)


def _value(given: Optional) -> Any:
    if not given.is_present:
        raise EvalError("optional.none() dereference")
    return given.value


def _unless_zero(value: Any) -> Optional:
    is_plain = value is None or isinstance(value, int | float | str | bytes | list | Mapping)
    is_zero = not value if is_plain else value == Duration(0)
    return NONE if is_zero else Optional(value)


def _unwrap(items: list[Any]) -> list[Any]:
    if any(type(item) is not Optional for item in items):
        raise NoSuchOverload
    return [item.value for item in items if item.is_present]


OVERLOADS = (
    function("optional.of", [A], _OPTIONAL, Optional),
    function("optional.ofNonZeroValue", [A], _OPTIONAL, _unless_zero),
    function("optional.none", [], _OPTIONAL, lambda: NONE),
    function("optional.unwrap", [list_of(_OPTIONAL)], list_of(A), _unwrap),
    method("unwrapOpt", [list_of(_OPTIONAL)], list_of(A), _unwrap),
    method("hasValue", [_OPTIONAL], BOOL, lambda given: given.is_present),
    method("value", [_OPTIONAL], A, _value),
    method("or", [_OPTIONAL, _OPTIONAL], _OPTIONAL, lambda given, other: given if given.is_present else other),
    method("orValue", [_OPTIONAL, A], A, lambda given, other: given.value if given.is_present else other),
    method("first", [list_of(A)], _OPTIONAL, lambda items: Optional(items[0]) if items else NONE),
    method("last", [list_of(A)], _OPTIONAL, lambda items: Optional(items[-1]) if items else NONE),
)
