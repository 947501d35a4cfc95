"""Functions on lists, and on lists as sets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import check_time, reserve
from hushkube.api.cel.errors import EvalError, NoSuchOverload
from hushkube.api.cel.library.costs import LIST_COST, PER_CHARACTER, UNIT, Cost, Estimate, Operand, by_sizes, scan
from hushkube.api.cel.library.overloads import Function, Overload, function, method
from hushkube.api.cel.types import BOOL, DYN, INT, A, list_of
from hushkube.api.cel.values import Duration, Uint, checked_int, checked_uint, contains, equal, type_name

_LIST = list_of(A)
_ORDERED_NAMES = {each.name for each in t.ORDERED}
_NUMBER_NAMES = {each.name for each in t.NUMBERS}
_ZEROS = {t.INT: 0, t.UINT: Uint(0), t.DOUBLE: 0.0, t.DURATION: Duration(0)}


def _traversal_cost(value: Any, *_: Any) -> int:
    if isinstance(value, str | bytes):
        return int(len(value.encode() if isinstance(value, str) else value) * PER_CHARACTER)
    if isinstance(value, list):
        check_time()
        return sum(map(_traversal_cost, value))
    if isinstance(value, Mapping):
        return _traversal_cost([*value, *value.values()])
    return 1


def _estimate_traversal(subject: Operand, *_: Operand) -> Estimate:
    if not subject.type.parameters:
        return Estimate(scan(subject.size))
    has_texts = subject.type.parameters[0] in (t.STRING, t.BYTES)
    return Estimate(subject.size * (1 + scan(subject.item_size) if has_texts else 1))


TRAVERSAL = Cost(_estimate_traversal, _traversal_cost)


def _ordered(items: list[Any]) -> list[Any]:
    names = set(map(type_name, items))
    if not (names <= _NUMBER_NAMES or (len(names) == 1 and names <= _ORDERED_NAMES)):
        raise NoSuchOverload
    return items


def _extreme(choose: Function) -> Function:
    def extreme(items: list[Any]) -> Any:
        if not items:
            raise EvalError(f"{choose.__name__} called on empty list")
        return choose(_ordered(items))

    return extreme


def _sum(zero: Any) -> Function:
    def total(items: list[Any]) -> Any:
        classes = set(map(type, items))
        if not classes:
            return zero
        if classes == {int}:
            return checked_int(sum(items))
        if classes == {Uint}:
            return checked_uint(sum(items))
        if classes == {Duration}:
            return Duration(sum(item.nanos for item in items))
        if classes != {float}:
            raise NoSuchOverload
        result = 0.0
        for item in items:  # from Python 3.12 on, `sum` rounds differently from Go
            result += item
        return result

    return total


def _first_position(items: list[Any], wanted: Any, positions: Iterable[int]) -> int:
    return next((position for position in positions if equal(items[position], wanted)), -1)


def _index_of(items: list[Any], wanted: Any) -> int:
    return _first_position(items, wanted, range(len(items)))


def _last_index_of(items: list[Any], wanted: Any) -> int:
    return _first_position(items, wanted, reversed(range(len(items))))


def _memberships(items: list[Any], others: list[Any]) -> Iterator[bool]:
    for other in others:
        check_time()
        yield contains(items, other)


def _equivalent(one: list[Any], other: list[Any]) -> bool:
    return all(_memberships(one, other)) and all(_memberships(other, one))


def _by_item_type() -> Iterator[Overload]:
    for item in t.ORDERED:
        items = [list_of(item)]
        yield method(
            "isSorted", items, BOOL, lambda given: all(a <= b for a, b in pairwise(_ordered(given))), TRAVERSAL
        )
        yield method("min", items, item, _extreme(min), TRAVERSAL)
        yield method("max", items, item, _extreme(max), TRAVERSAL)
    for item, zero in _ZEROS.items():
        yield method("sum", [list_of(item)], item, _sum(zero), TRAVERSAL)


_EACH_PAIR = by_sizes(lambda one, other: 1 + one * other)

OVERLOADS = (
    *_by_item_type(),
    method("indexOf", [_LIST, A], INT, _index_of, TRAVERSAL),
    method("lastIndexOf", [_LIST, A], INT, _last_index_of, TRAVERSAL),
    function("sets.contains", [_LIST, _LIST], BOOL, lambda *lists: all(_memberships(*lists)), _EACH_PAIR),
    function("sets.intersects", [_LIST, _LIST], BOOL, lambda *lists: any(_memberships(*lists)), _EACH_PAIR),
    function("sets.equivalent", [_LIST, _LIST], BOOL, _equivalent, by_sizes(lambda one, other: 1 + 2 * one * other)),
)


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise EvalError(f"cannot slice({start}, {end}), list is length {len(items)}")
    return items[start:end]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise EvalError("level must be non-negative")
    check_time()
    reserve(len(items))
    flat = []
    for item in items:
        flat += _flatten(item, depth - 1) if depth and isinstance(item, list) else [item]
    return flat


def _distinct(items: list[Any]) -> list[Any]:
    if set(map(type, items)) in ({str}, {int}):
        return list(dict.fromkeys(items))
    kept: list[Any] = []
    for item in items:
        check_time()
        if not contains(kept, item):
            kept.append(item)
    return kept


def sorted_by(items: list[Any], keys: list[Any]) -> list[Any]:
    return [items[position] for position in sorted(range(len(keys)), key=_ordered(keys).__getitem__)]


def sorting_cost(keys: list[Any]) -> int:
    """Upstream charges for each pair, which would stop at 700 items a rule that an earlier release ran on more."""
    return len(keys) + LIST_COST + 1


def _builds(size: Function) -> Cost:
    return UNIT._replace(actual=lambda *values: max(size(*values), 0) + LIST_COST + 1)


_SORTING = UNIT._replace(actual=sorting_cost)
_SLICING = _builds(lambda items, start, end: min(end - start, len(items)))

FOR_STORED = (
    method("slice", [_LIST, INT, INT], _LIST, _slice, _SLICING),
    method("flatten", [list_of(_LIST)], _LIST, _flatten, _builds(len)),
    method("flatten", [list_of(DYN), INT], list_of(DYN), _flatten, _builds(lambda items, depth: len(items) * depth)),
    method("reverse", [_LIST], _LIST, lambda items: items[::-1], _builds(len)),
    method("distinct", [_LIST], _LIST, _distinct, _SORTING),
    method("sort", [_LIST], _LIST, lambda items: sorted_by(items, items), _SORTING),
    function("lists.range", [INT], list_of(INT), lambda count: list(range(count)), _builds(int)),
)
"""The list extension. No new expression may use it, so it needs no estimates."""


def _sum_as_released(items: list[Any]) -> Any:
    """An earlier release added integers to doubles, as a list without a schema may mix them."""
    if set(map(type, items)) == {int, float}:
        items = [float(item) for item in items]
    return _sum(0)(items)


RELEASED = (method("sum", [_LIST], DYN, _sum_as_released, TRAVERSAL),)
