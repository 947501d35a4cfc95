"""How a function is declared."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from hushkube.api.cel.library.costs import UNIT, Cost
from hushkube.api.cel.types import BOOL, DYN, INT, Type
from hushkube.api.cel.values import type_name

Function = Callable[..., Any]


class Overload(NamedTuple):
    """One signature of a function. A method's receiver is its first parameter."""

    name: str
    is_method: bool
    parameters: Sequence[Type]
    result: Type
    function: Function
    """Gets values of the parameters' types, but a list's items may be of any. Raises ValueError for an error."""
    cost: Cost
    is_generic: bool

    def takes(self, values: Sequence[Any]) -> bool:
        return all(
            wanted.is_variable or wanted == DYN or wanted.name == type_name(value)
            for wanted, value in zip(self.parameters, values, strict=True)
        )


def _is_generic(given: Type) -> bool:
    return given.is_variable or any(map(_is_generic, given.parameters))


def function(name: str, parameters: Sequence[Type], result: Type, run: Function, cost: Cost = UNIT) -> Overload:
    return Overload(name, False, parameters, result, run, cost, any(map(_is_generic, (result, *parameters))))


def method(name: str, parameters: Sequence[Type], result: Type, run: Function, cost: Cost = UNIT) -> Overload:
    return function(name, parameters, result, run, cost)._replace(is_method=True)


def succeeds(parse: Function) -> Function:
    """Makes `isIP` from `ip`, and the like."""

    def attempt(*values: Any) -> bool:
        try:
            parse(*values)
        except ValueError:
            return False
        return True

    return attempt


class Library:
    """A set of overloads. Where several take the same values, the first is used."""

    def __init__(self, overloads: Iterable[Overload]) -> None:
        self._by_shape: dict[tuple[str, bool, int], list[Overload]] = defaultdict(list)
        for overload in overloads:
            self._by_shape[overload.name, overload.is_method, len(overload.parameters)].append(overload)
        self._names = {name for name, _, _ in self._by_shape}
        self.dotted_names = {f"{name}()" for name in self._names if "." in name}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def matching(self, name: str, is_method: bool, operands: int) -> Sequence[Overload]:
        return self._by_shape.get((name, is_method, operands), ())


def comparisons(of: Type) -> Sequence[Overload]:
    """The methods that stand in for `<` and `>`, for a type whose values Python can order."""
    return (
        method("isLessThan", [of, of], BOOL, operator.lt),
        method("isGreaterThan", [of, of], BOOL, operator.gt),
        method("compareTo", [of, of], INT, lambda one, other: (one > other) - (one < other)),
    )
