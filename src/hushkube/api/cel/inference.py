"""Finding the types that type variables stand for."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from hushkube.api.cel.errors import CompileError
from hushkube.api.cel.types import BOOL, BYTES, DYN, ERROR, NULL, NUMBERS, STRING, Type

MAX_STEPS = 50_000
"""A chain of macros can double the size of a type at each link."""

_NEVER_NULL = {"list", "map", "type", *(each.name for each in (*NUMBERS, BOOL, STRING, BYTES))}


class Inference:
    """What is known about the type variables of one expression."""

    def __init__(self) -> None:
        self._bound: dict[str, Type] = {}
        self._trial: dict[str, Type] = {}
        self._numbers = count()
        self._steps = 0

    def new_variable(self) -> Type:
        return Type(f"?{next(self._numbers)}")

    def renamed(self, signature: Sequence[Type]) -> list[Type]:
        """The types with variables that no other call shares."""
        suffix = str(next(self._numbers))

        def rename(each: Type) -> Type:
            if each.parameters:
                return Type(each.name, tuple(map(rename, each.parameters)))
            return Type(each.name + suffix) if each.is_variable else each

        return [rename(each) for each in signature]

    def resolved(self, given: Type, *, finally_: bool = False) -> Type:
        """With what is known filled in. Finally, what is still unknown becomes `dyn`."""
        if given.parameters:
            self._step()
            return Type(given.name, tuple(self.resolved(each, finally_=finally_) for each in given.parameters))
        if not given.is_variable:
            return given
        known = self._lookup(given)
        if known:
            return self.resolved(known, finally_=finally_)
        return DYN if finally_ else given

    def unify(self, given: Sequence[Type], wanted: Sequence[Type]) -> bool:
        """Whether each type fits its counterpart. What that implies is kept only if all do."""
        fits = all(map(self._fits, given, wanted))
        if fits:
            self._bound.update(self._trial)
        self._trial.clear()
        return fits

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise CompileError("compilation failed: the types of the expression are too complex")

    def _lookup(self, variable: Type) -> Type | None:
        return self._trial.get(variable.name) or self._bound.get(variable.name)

    def _fits(self, given: Type, wanted: Type) -> bool:
        if given == wanted:
            return True
        if wanted.is_variable:
            return self._bind(wanted, given)
        if given.is_variable:
            return self._bind(given, wanted)
        if given in (DYN, ERROR) or wanted in (DYN, ERROR):
            return True
        if NULL in (given, wanted):
            return given.name not in _NEVER_NULL and wanted.name not in _NEVER_NULL
        if given.name != wanted.name or given.fields is not wanted.fields:
            return False
        self._step()
        return given.name == "type" or all(map(self._fits, given.parameters, wanted.parameters))

    def _bind(self, variable: Type, other: Type) -> bool:
        known = self._lookup(variable)
        if known:
            if not self._fits(other, known):
                return False
            other = more_general(other, known)
        if _mentions(self.resolved(other), variable):
            return known is not None or self.resolved(other) == variable
        self._trial[variable.name] = other
        return True


def more_general(one: Type, other: Type) -> Type:
    return one if _covers(one, other) else other


def _covers(one: Type, other: Type) -> bool:
    if one == DYN or one.is_variable:
        return True
    return one.name == other.name and (one.name == "type" or all(map(_covers, one.parameters, other.parameters)))


def _mentions(given: Type, variable: Type) -> bool:
    return given == variable or any(_mentions(each, variable) for each in given.parameters)
