"""Resource quantities."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import ClassVar

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import PARSE
from hushkube.api.cel.library.overloads import comparisons, function, method, succeeds
from hushkube.api.cel.types import BOOL, DOUBLE, INT, STRING, Type
from hushkube.api.cel.values import MAX_INT, MIN_INT
from hushkube.api.values.quantity import parse_quantity

QUANTITY = Type("kubernetes.Quantity")

_DIGITS = re.compile(r"[-+]?0*([0-9]*)(?:\.([0-9]*))?(.*)")
_MAX_DIGITS = 18
_MAX_BINARY_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2}


@dataclass(frozen=True, slots=True, order=True)
class Quantity:
    """An exact amount."""

    amount: Fraction
    counts_units: bool = field(default=True, compare=False)
    """Whether upstream holds it as a count of whole units. If not, as for `1000m` or `1.5Gi`, it is no integer."""
    type_name: ClassVar[str] = QUANTITY.name


def parse_amount(text: str) -> Quantity:
    found = _DIGITS.fullmatch(text)
    if not found or text != text.strip():
        raise EvalError("a quantity may not have white space")
    amount = parse_quantity(text)
    units, decimals, suffix = found.groups("")
    digits = len(units or "0") + len(decimals)
    if suffix.endswith("i"):
        return Quantity(amount, not decimals and digits <= _MAX_BINARY_DIGITS.get(suffix, 0))
    last_place = parse_quantity(f"1{suffix}") / 10 ** len(decimals)
    return Quantity(amount, last_place >= 1 and digits <= _MAX_DIGITS)


def _is_integer(quantity: Quantity) -> bool:
    return quantity.counts_units and MIN_INT <= quantity.amount <= MAX_INT


def _as_integer(quantity: Quantity) -> int:
    if not _is_integer(quantity):
        raise EvalError("cannot convert value to integer")
    return int(quantity.amount)


def _add(quantity: Quantity, other: Quantity | int, sign: int = 1) -> Quantity:
    if isinstance(other, int):
        other = Quantity(Fraction(other))
    counts_units = all(each.counts_units or not each.amount for each in (quantity, other))
    return Quantity(quantity.amount + sign * other.amount, counts_units)


def _sign(quantity: Quantity) -> int:
    return (quantity.amount > 0) - (quantity.amount < 0)


OVERLOADS = (
    function("quantity", [STRING], QUANTITY, parse_amount, PARSE),
    function("isQuantity", [STRING], BOOL, succeeds(parse_amount), PARSE),
    function("sign", [QUANTITY], INT, _sign),
    method("isInteger", [QUANTITY], BOOL, _is_integer),
    method("asInteger", [QUANTITY], INT, _as_integer),
    method("asApproximateFloat", [QUANTITY], DOUBLE, lambda quantity: float(quantity.amount)),
    *(method("add", [QUANTITY, each], QUANTITY, _add) for each in (QUANTITY, INT)),
    *(method("sub", [QUANTITY, each], QUANTITY, partial(_add, sign=-1)) for each in (QUANTITY, INT)),
    *comparisons(QUANTITY),
)
RELEASED = (method("sign", [QUANTITY], INT, _sign),)
