"""Kubernetes' functions on lists, sets, strings and quantities.

A signature is the name (after a dot if it is a method), the types of the arguments, and that of the result.
A value of a type that CEL lacks is a map. An exception becomes an error value.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any

from hushkube.api.values import names
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.values.regex import compile_pattern
from hushkube.api.values.string_formats import FORMATS

Functions = list[tuple[str, Callable[..., Any]]]

MAX_RESULT = 4 << 20
MAX_RANGE = 10_000

_NAME_FORMATS: dict[str, names.Format] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.letter_label,
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
}


def succeeds(function: Callable[[str], object]) -> Callable[[str], bool]:
    def attempt(text: str) -> bool:
        try:
            function(text)
        except ValueError:
            return False
        return True

    return attempt


def _bounded(size: int, limit: int = MAX_RESULT) -> None:
    if size > limit:
        raise ValueError("the result is too large: call cost exceeds limit")


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    _bounded(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new, count)


def _join(parts: Sequence[str], separator: str = "") -> str:
    _bounded(sum(len(part) + len(separator) for part in parts))
    return separator.join(parts)


def _range(count: int) -> list[int]:
    _bounded(count, MAX_RANGE)
    return list(range(count))


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found = (match.group() for match in compile_pattern(pattern).finditer(text))
    return list(islice(found, MAX_RANGE if limit < 0 else min(limit, MAX_RANGE)))


def _format_faults(name: str, text: str) -> list[str]:
    check = _NAME_FORMATS.get(name.removesuffix("Prefix"))
    if check:
        return list(check(text[:-1] + "a" if name.endswith("Prefix") and text.endswith("-") else text))
    return [] if FORMATS[name.lower()](text) else [f"must be a valid {name}"]


def _members(items: Iterable[object]) -> set[str]:
    return {json.dumps(item, sort_keys=True, default=str) for item in items}


def _quantity(value: Fraction) -> dict[str, str]:
    return {"quantity": str(value)}


def _amount(value: dict[str, str] | int) -> Fraction:
    text = str(value["quantity"] if isinstance(value, dict) else value)
    numerator, _, denominator = text.partition("/")
    return Fraction(int(numerator), int(denominator or 1))


def _is_integer(value: dict[str, str]) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: dict[str, str]) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(_amount(value))


def _compare(one: dict[str, str], other: dict[str, str] | int = 0) -> int:
    return (_amount(one) > _amount(other)) - (_amount(one) < _amount(other))


def _arithmetic(combine: Callable[[Fraction, Fraction], Fraction]) -> Callable[..., dict[str, str]]:
    return lambda one, other: _quantity(combine(_amount(one), _amount(other)))


_SCALARS = ("string", "int", "double", "bool")

FUNCTIONS: Functions = [
    (".replace_ string string string string", _replace),
    (".replace_ string string string int string", _replace),
    (".join_ list string", _join),
    (".join_ list string string", _join),
    ("range_ int list", _range),
    ("format_ string string dyn", _format_faults),
    (".hasValue list bool", bool),
    (".value list list", list),
    (".find string string string", lambda text, pattern: "".join(_find_all(text, pattern, 1))),
    (".findAll string string list", _find_all),
    (".findAll string string int list", _find_all),
    (".isSorted list bool", lambda items: all(a <= b for a, b in pairwise(items))),
    (".sum list dyn", sum),
    (".min list dyn", min),
    (".max list dyn", max),
    *((f".indexOf list {item} int", lambda items, x: items.index(x) if x in items else -1) for item in _SCALARS),
    *(
        (f".lastIndexOf list {item} int", lambda items, x: max((i for i, y in enumerate(items) if y == x), default=-1))
        for item in _SCALARS
    ),
    ("sets.contains list list bool", lambda one, other: _members(one) >= _members(other)),
    ("sets.equivalent list list bool", lambda one, other: _members(one) == _members(other)),
    ("sets.intersects list list bool", lambda one, other: bool(_members(one) & _members(other))),
    ("quantity string map", lambda text: _quantity(parse_quantity(text))),
    ("isQuantity string bool", succeeds(parse_quantity)),
    (".isInteger map bool", _is_integer),
    (".asInteger map int", _as_integer),
    (".asApproximateFloat map double", lambda value: float(_amount(value))),
    (".sign map int", _compare),
    (".compareTo map map int", _compare),
    (".isGreaterThan map map bool", lambda one, other: _compare(one, other) > 0),
    (".isLessThan map map bool", lambda one, other: _compare(one, other) < 0),
    *((f".add map {other} map", _arithmetic(operator.add)) for other in ("map", "int")),
    *((f".sub map {other} map", _arithmetic(operator.sub)) for other in ("map", "int")),
]
