"""Conversions between the basic types."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import by_sizes, scan
from hushkube.api.cel.library.overloads import function
from hushkube.api.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, STRING, UINT, A
from hushkube.api.cel.values import MAX_INT, MIN_INT, TypeValue, Uint, checked_int, checked_uint, type_name
from hushkube.api.values.booleans import BOOLEANS

_DOUBLE = re.compile(r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|(inf|infinity))|nan", re.IGNORECASE)


def conversion_error(target: t.Type) -> EvalError:
    return EvalError(f"type conversion error from 'string' to '{target.name}'")


def double_text(number: float) -> str:
    """The fewest digits that mean this number, with an exponent from a million up, as Go's `%g` writes it."""
    if not math.isfinite(number):
        return {"inf": "+Inf", "-inf": "-Inf"}.get(str(number), "NaN")
    exact = Decimal(repr(number)).normalize()
    exponent = exact.adjusted()
    if -4 <= exponent < 6:
        return f"{exact:f}"
    return f"{exact.scaleb(-exponent):f}e{exponent:+03d}"


def _parse_integer(text: str, pattern: str, checked: Callable[[int], int], target: t.Type) -> int:
    try:
        if re.fullmatch(pattern, text):
            return checked(int(text))
    except ValueError:
        pass
    raise conversion_error(target)


def _parse_double(text: str) -> float:
    found = _DOUBLE.fullmatch(text)
    if not found or (math.isinf(float(text)) and not found[1]):
        raise conversion_error(DOUBLE)
    return float(text)


def _parse_bool(text: str) -> bool:
    if text not in BOOLEANS:
        raise conversion_error(BOOL)
    return BOOLEANS[text]


def _double_to_int(number: float) -> int:
    if not MIN_INT < number < MAX_INT:
        raise EvalError("integer overflow")
    return int(number)


def _double_to_uint(number: float) -> Uint:
    if not 0 <= number < math.inf:
        raise EvalError("unsigned integer overflow")
    return checked_uint(int(number))


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvalError("invalid UTF-8 in bytes, cannot convert to string") from None


def unchanged(value: Any) -> Any:
    return value


OVERLOADS = (
    *(function(each.name, [each], each, unchanged) for each in (*t.NUMBERS, BOOL, STRING, BYTES)),
    function("dyn", [A], DYN, unchanged),
    function("type", [A], t.type_of(A), lambda value: TypeValue(type_name(value))),
    function("bool", [STRING], BOOL, _parse_bool),
    function("bytes", [STRING], BYTES, str.encode, by_sizes(scan, lambda size: 4 * size, needs_types=True)),
    function("double", [INT], DOUBLE, float),
    function("double", [UINT], DOUBLE, float),
    function("double", [STRING], DOUBLE, _parse_double),
    function("int", [UINT], INT, lambda number: checked_int(int(number))),
    function("int", [DOUBLE], INT, _double_to_int),
    function("int", [STRING], INT, lambda text: _parse_integer(text, "[-+]?[0-9]+", checked_int, INT)),
    function("uint", [INT], UINT, checked_uint),
    function("uint", [DOUBLE], UINT, _double_to_uint),
    function("uint", [STRING], UINT, lambda text: _parse_integer(text, "[0-9]+", checked_uint, UINT)),
    function("string", [BOOL], STRING, lambda value: str(value).lower()),
    function("string", [INT], STRING, str),
    function("string", [UINT], STRING, str),
    function("string", [DOUBLE], STRING, double_text),
    function("string", [BYTES], STRING, decode, by_sizes(scan, unchanged, needs_types=True)),
)
