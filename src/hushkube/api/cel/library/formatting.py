"""`format` on strings, as version 2 of the strings extension has it. It writes numbers in American English."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import check_time, reserve
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.conversions import decode, double_text
from hushkube.api.cel.library.costs import PARSE
from hushkube.api.cel.library.overloads import method
from hushkube.api.cel.library.strings import quote
from hushkube.api.cel.library.times import duration_text, timestamp_text
from hushkube.api.cel.values import Duration, Timestamp, TypeValue, from_key, type_name

MAX_PRECISION = 1000

_CLAUSE = re.compile(r"%(?:%|(?:\.([0-9]*))?(.?))", re.DOTALL)
_INTEGERS = ("int", "uint")
_TAKES = {
    "s": (*(each.name for each in t.ORDERED), "list", "map", "null_type", "type"),
    "d": _INTEGERS,
    "o": _INTEGERS,
    "b": (*_INTEGERS, "bool"),
    "x": (*_INTEGERS, "string", "bytes"),
    "X": (*_INTEGERS, "string", "bytes"),
    "f": ("double", "string"),
    "e": ("double", "string"),
}
"""The types that each clause takes."""
_NOT_FINITE = {"NaN": "NaN", "Infinity": "∞", "-Infinity": "-∞"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _clauses(template: str, count: int) -> Iterator[re.Match[str]]:
    """Those that take an argument, of which there are `count`."""
    clauses = (clause for clause in _CLAUSE.finditer(template) if clause[0] != "%%")
    for index, clause in enumerate(clauses):
        if index >= count:
            raise EvalError(f"index {index} out of range")
        if clause[2] not in _TAKES:
            raise EvalError(f'could not parse formatting clause: unrecognized formatting clause "{clause[2]}"')
        if clause[1] is not None and not (clause[1] and int(clause[1]) <= MAX_PRECISION):
            raise EvalError("could not parse formatting clause: error while parsing precision")
        yield clause


def _check_type(verb: str, name: str) -> None:
    if name not in _TAKES[verb]:
        raise EvalError(f"error during formatting: the clause %{verb} cannot be used on {name}")


def check_clauses(template: str, type_names: Sequence[str]) -> None:
    """For a literal template with a literal list of arguments. Raises ValueError."""
    clauses = list(_clauses(template, len(type_names)))
    if len(clauses) < len(type_names):
        raise EvalError(
            f"too many arguments supplied to string.format (expected {len(clauses)}, got {len(type_names)})"
        )
    for clause, name in zip(clauses, type_names, strict=True):
        if name != "dyn":
            _check_type(clause[2], name)


def _plain(value: Any) -> str:
    _check_type("s", type_name(value))
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            return double_text(value)
        case bytes():
            return decode(value)
        case Duration():
            return duration_text(value)
        case Timestamp():
            return timestamp_text(value)
        case TypeValue():
            return value.name
        case list():
            return f"[{', '.join(map(_nested, value))}]"
        case Mapping():
            entries = sorted((_nested(from_key(key)), _nested(part)) for key, part in value.items())
            return "{" + ", ".join(f"{key}:{part}" for key, part in entries) + "}"
    return str(value)


def _nested(value: Any) -> str:
    """Inside a list or a map, a value is written as CEL would read it."""
    check_time()
    match value:
        case str():
            text = quote(value)
        case bytes():
            text = f"b{quote(decode(value))}"
        case float():
            text = f"{value:.6f}" if math.isfinite(value) else quote(double_text(value))
        case Duration() | Timestamp():
            text = f"{t.Type(value.type_name)}({quote(_plain(value))})"
        case _:
            text = _plain(value)
    reserve(len(text))
    return text


def _decimal(value: float | str, verb: str, precision: int) -> str:
    if isinstance(value, str):
        if value not in _NOT_FINITE:
            raise EvalError(f"error during formatting: the clause %{verb} cannot be used on string")
        return _NOT_FINITE[value]
    if not math.isfinite(value):
        return str(value).replace("inf", "∞").replace("nan", "NaN")
    if verb == "f":
        return f"{value:,.{precision}f}"
    digits, exponent = f"{value:.6e}".split("e")  # upstream takes the precision for a width
    power = exponent.removeprefix("+").translate(_SUPERSCRIPTS)
    return f"{digits}\N{MULTIPLICATION SIGN}10{power}".rjust(precision)


def _formatted(clause: re.Match[str], value: Any) -> str:
    verb = clause[2]
    _check_type(verb, type_name(value))
    if verb == "s":
        return _plain(value)
    if verb in "fe":
        return _decimal(value, verb, int(clause[1] or 6))
    if isinstance(value, int):
        return format(value, verb)
    digits = (value.encode() if isinstance(value, str) else value).hex()
    return str(digits.upper() if verb == "X" else digits)


def _formatted_as_released(clause: re.Match[str], value: Any) -> str:
    """An earlier release took any number for `%d`, `%f` and `%e`."""
    if type_name(value) in (*_INTEGERS, "double") and clause[2] in "fe":
        return format(value, f".{clause[1] or 6}{clause[2]}")
    if type(value) is float and clause[2] == "d":
        return f"{value:f}"
    return _formatted(clause, value)


def _format(template: str, values: list[Any], *, as_released: bool = False) -> str:
    write = _formatted_as_released if as_released else _formatted
    texts = []
    for clause, value in zip(_clauses(template, len(values)), values, strict=False):
        texts.append(write(clause, value))
        reserve(len(texts[-1]))
    texts.reverse()
    return _CLAUSE.sub(lambda clause: "%" if clause[0] == "%%" else texts.pop(), template)


_PARAMETERS = (t.STRING, t.list_of(t.DYN))

OVERLOADS = (method("format", _PARAMETERS, t.STRING, _format, PARSE),)
RELEASED = (method("format", _PARAMETERS, t.STRING, lambda *given: _format(*given, as_released=True), PARSE),)
