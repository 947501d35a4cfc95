"""One walk that finds the faults of a conformed value. It passes over the parts that are the stored ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from hushkube.api.objects import EMPTY
from hushkube.api.schema.checks import each, one_of, under
from hushkube.api.schema.rulebook import Check, rules_of
from hushkube.api.schema.shapes import LONG_LIST, Field, Shape
from hushkube.api.status import MAX_CAUSES, FieldError, required
from hushkube.base.memo import by_identity

Step = Callable[[Any, Any], Sequence[FieldError]]

_MAY_BE_EMPTY = {"string", "bytes", "list", "map", "Time"}


def validate(shape: Shape, value: object, old: object = None) -> Sequence[FieldError]:
    step = _step(shape)
    return step(value, old) if step else ()


@cache
def _step(shape: Shape) -> Step | None:
    if shape.type == "struct":
        return None if "*" in rules_of(shape.name).free else _Struct(shape).validate
    if shape.type == "list":
        inner = _step(shape.item)
        return _list(inner) if inner else None
    return None


def _list(inner: Step) -> Step:
    def validate_list(items: list[Any], old: list[Any] | None) -> Sequence[FieldError]:
        faults: list[FieldError] = []
        known = set(map(id, old)) if old and len(old) >= LONG_LIST else ()
        for index, item in enumerate(items):
            before = old[index] if old and index < len(old) else None
            if item is before or (known and id(item) in known):
                continue
            found = inner(item, before)
            if found:
                faults += under(f"[{index}]", found)
                if len(faults) > MAX_CAUSES:
                    break
        return faults

    return validate_list


class _Steps(dict[str, Step | None]):
    """By field. Each is compiled on first use: most fields are never seen, and a schema may hold itself."""

    def __init__(self, compile_step: Callable[[str], Step | None]) -> None:
        self._compile = compile_step

    def __missing__(self, name: str) -> Step | None:
        self[name] = self._compile(name)
        return self[name]


class _Struct:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        rules = rules_of(shape.name)
        self._rules = rules
        self._needed = {
            name: field.pointer and field.shape.type != "string"  # then a zero value is a value
            for name, field in shape.fields.items()
            if name in rules.needed or (_is_demanded(field) and name not in rules.free)
        }
        self._steps = _Steps(self._compile)

    def validate(self, value: dict[str, Any], old: dict[str, Any] | None) -> Sequence[FieldError]:
        stored = old or EMPTY
        needed = self._needed
        steps = self._steps
        faults = []
        for name, zero_is_set in needed.items():
            part = value.get(name)
            if part is None or not (part or zero_is_set):
                faults.append(required(name))
        for name, part in value.items():
            step = steps[name]
            if step is None:
                continue
            before = stored.get(name)
            if part is not before and (part or (part is not None and needed.get(name, True))):
                found = step(part, before)
                if found:
                    faults += under(name, found)
        for check in self._rules.checks:
            faults += islice(check(value), MAX_CAUSES)
        return faults

    def _compile(self, name: str) -> Step | None:
        field = self._shape.fields[name]
        free = name in self._rules.free
        check = self._rules.field_checks.get(name) or (None if free else _enum(field))
        step = _both(check, None if free else _step(field.shape))
        return by_identity(step) if step and name in self._rules.shared else step


def _is_demanded(field: Field) -> bool:
    return field.required and (field.pointer or field.shape.type in _MAY_BE_EMPTY)


def _enum(field: Field) -> Check | None:
    if not field.enum:
        return None
    return each(one_of(*field.enum)) if field.shape.type == "list" else one_of(*field.enum)


def _both(check: Check | None, inner: Step | None) -> Step | None:
    if check is None:
        return inner
    return lambda value, old: [*islice(check(value), MAX_CAUSES), *(inner(value, old) if inner else ())]
