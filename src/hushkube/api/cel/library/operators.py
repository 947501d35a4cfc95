"""Arithmetic, comparison and logic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import reserve
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import UNIT, Cost, Estimate, Operand, by_sizes, scan
from hushkube.api.cel.library.overloads import Function, Overload, function
from hushkube.api.cel.types import BOOL, BYTES, DOUBLE, INT, STRING, UINT, A
from hushkube.api.cel.values import MIN_INT, checked_int, checked_uint, comparable, equal, size_of

_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_CHEAP_TO_COMPARE = ("net.IP", "net.CIDR", "kubernetes.Quantity", "kubernetes.Semver")


def quotient(dividend: int, divisor: int) -> int:
    """Rounded toward zero."""
    if divisor == 0:
        raise EvalError("division by zero")
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def _remainder(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise EvalError("modulus by zero")
    if dividend == MIN_INT and divisor == -1:
        raise EvalError("integer overflow")
    return dividend - divisor * quotient(dividend, divisor)


def _divide(dividend: float, divisor: float) -> float:
    if divisor == 0:
        return dividend * math.copysign(math.inf, divisor)
    return dividend / divisor


def _concatenate(left: Any, right: Any) -> Any:
    reserve(len(left) + len(right))
    return left + right


def _in_range(compute: Function, checked: Callable[[int], int]) -> Function:
    return lambda left, right: checked(compute(left, right))


def _of_numbers(compare: Function) -> Function:
    def ordering(left: float, right: float) -> Any:
        if math.isnan(left) or math.isnan(right):
            raise EvalError("NaN values cannot be ordered")
        return compare(*comparable(left, right))

    return ordering


def _estimate_equality(left: Operand, right: Operand) -> Estimate:
    if left.type == right.type and left.type.name in _CHEAP_TO_COMPARE:
        return Estimate(1)
    return Estimate(scan(min(left.size, right.size)))


def _comparison_cost(left: Any, right: Any) -> int:
    return scan(min(size_of(left), size_of(right)))


_COMPARISON = Cost(lambda left, right: Estimate(scan(min(left.size, right.size))), _comparison_cost, needs_types=True)
_CONCATENATION = by_sizes(lambda left, right: scan(left + right), operator.add, needs_types=True)


def _arithmetic() -> Iterator[Overload]:
    shared = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul}
    for name, compute in {**shared, "_/_": quotient, "_%_": _remainder}.items():
        yield function(name, [INT, INT], INT, _in_range(compute, checked_int))
        yield function(name, [UINT, UINT], UINT, _in_range(compute, checked_uint))
    for name, compute in {**shared, "_/_": _divide}.items():
        yield function(name, [DOUBLE, DOUBLE], DOUBLE, compute)


def _orderings() -> Iterator[Overload]:
    for name, compare in _ORDERINGS.items():
        for each in t.ORDERED:
            run = _of_numbers(compare) if each == DOUBLE else compare
            yield function(name, [each, each], BOOL, run, _COMPARISON if each in (STRING, BYTES) else UNIT)
        for pair in permutations(t.NUMBERS, 2):
            yield function(name, pair, BOOL, _of_numbers(compare))


OVERLOADS = (
    *_arithmetic(),
    *_orderings(),
    function("-_", [INT], INT, lambda number: checked_int(-number)),
    function("-_", [DOUBLE], DOUBLE, operator.neg),
    function("!_", [BOOL], BOOL, operator.not_),
    function("_+_", [STRING, STRING], STRING, _concatenate, _CONCATENATION),
    function("_+_", [BYTES, BYTES], BYTES, _concatenate, _CONCATENATION),
    function("_==_", [A, A], BOOL, equal, Cost(_estimate_equality, _comparison_cost)),
    function("_!=_", [A, A], BOOL, lambda left, right: not equal(left, right), _COMPARISON),
    function("_?_:_", [BOOL, A, A], A, lambda condition, one, other: one if condition else other),
)
