"""One walk that checks types, drops unknown and empty fields, and fills in defaults.

The result is what upstream would send after reading the value into its Go structs. Each shape is compiled once
into a step. A step takes the value, the stored value at the same place, and a list to which it adds the relative
paths of unknown fields. It returns the stored value itself if the result equals it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from hushkube.api.objects import EMPTY, share
from hushkube.api.schema.rulebook import rules_of
from hushkube.api.schema.scalars import SCALARS, ZEROS, Mismatch
from hushkube.api.schema.shapes import LONG_LIST, Field, Shape, named
from hushkube.api.status import Undecodable
from hushkube.api.strategy import Conformed
from hushkube.base.memo import by_identity, by_value

Step = Callable[[Any, Any, list[str]], Any]

MAX_STRUCTS = 5000
"""In one list. Each is defaulted, owned and validated, so tens of thousands would hold up the server."""

_DROPPED_WHEN_EMPTY = {"string", "boolean", "int32", "int64", "double", "bytes", "list", "map"}
_PLAIN_TYPES = {"string": str, "boolean": bool}
"""A value of these is taken as it is."""
_ONLY_TEXT = frozenset((str,))
_SCHEMA = "apiextensions.v1.JSONSchemaProps"


def conform(shape: Shape, value: object, old: object) -> Conformed:
    """Raises Mismatch."""
    unknown: list[str] = []
    result = _step(shape)(value, old, unknown)
    return Conformed(result, [path.removeprefix(".") for path in unknown])


def refusal(kind_name: str, mismatch: Mismatch) -> Undecodable:
    field = mismatch.path.removeprefix(".")
    cause = {"reason": "FieldValueTypeInvalid", "message": str(mismatch), "field": field}
    return Undecodable(
        f"the body cannot be handled as a {kind_name}: {field or 'the body'}: {mismatch}", {"causes": [cause]}
    )


def typed(body: object, api_version: str, kind_name: str) -> dict[str, Any]:
    """The body with the apiVersion and kind that its path implies. Raises BadRequest if it names others."""
    if not isinstance(body, dict):
        raise refusal(kind_name, Mismatch.of(body, "an object"))
    if body.get("apiVersion") == api_version and body.get("kind") == kind_name:
        return body
    for field, wanted in (("apiVersion", api_version), ("kind", kind_name)):
        if body.get(field) not in (None, "", wanted):
            raise Undecodable(f"the {field} in the body ({str(body[field])[:100]}) is not the expected {wanted}")
    return {**body, "apiVersion": api_version, "kind": kind_name}


@cache
def zero(shape: Shape) -> object:
    """What stands for a value that is missing or null."""
    return _step(shape)({}, None, []) if shape.type == "struct" else ZEROS.get(shape.type)


def blank(shape: Shape) -> Any:
    """The zero value without any defaults."""
    if shape.type != "struct":
        return ZEROS.get(shape.type)
    return {name: None if f.pointer else blank(f.shape) for name, f in shape.fields.items() if _is_always_written(f)}


@cache
def _step(shape: Shape) -> Step:
    if shape.type == "struct":
        return _Struct(shape).conform
    if shape.type == "list":
        return _list(shape.item)
    if shape.type == "map":
        return _map(shape.item)
    scalar = SCALARS.get(shape.type)
    if scalar:
        return lambda value, old, unknown: scalar(value)
    return _schema_or_other(shape.type)


def _prefix(unknown: list[str], start: int, step: str) -> None:
    unknown[start:] = [step + path for path in unknown[start:]]


class _Plan(NamedTuple):
    scalar: Callable[[Any], object] | None
    step: Step
    drops_empty: bool


class _Struct:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._rules = rules_of(shape.name)
        fields = shape.fields
        defaults = {name: f.default for name, f in fields.items() if f.default is not None} | self._rules.defaults
        written = {n: None if f.pointer else zero(f.shape) for n, f in fields.items() if _is_always_written(f)}
        self._blanks = {**defaults, **written, **defaults}
        self._plain_types = {n: _PLAIN_TYPES[f.shape.type] for n, f in fields.items() if f.shape.type in _PLAIN_TYPES}
        self._plans: dict[str, _Plan] = {}

    def _plan(self, name: str) -> _Plan | None:
        """Compiled on first use: most fields are never seen, and a schema may hold itself."""
        field = self._shape.fields.get(name)
        if field is None:
            return None
        step = _remembering(_step(field.shape)) if name in self._rules.shared else _step(field.shape)
        drop_empty = (
            not field.pointer and field.shape.type in _DROPPED_WHEN_EMPTY and name not in self._rules.kept_empty
        )
        self._plans[name] = _Plan(SCALARS.get(field.shape.type), step, drop_empty)
        return self._plans[name]

    def conform(self, value: Any, old: Any, unknown: list[str]) -> Any:
        if type(value) is not dict:
            raise Mismatch.of(value, "an object")
        stored = old if type(old) is dict else EMPTY
        plain_type = self._plain_types.get
        result: dict[str, Any] = value.copy()
        for name, part in value.items():
            if part and (type(part) is plain_type(name) or part is stored.get(name)):
                continue
            plan = self._plans.get(name) or self._plan(name)
            if plan is None:
                unknown.append(f".{name}")
                del result[name]
                continue
            before = stored.get(name)
            if part is not before and part is not None:
                scalar, step, _ = plan
                start = len(unknown)
                try:
                    part = result[name] = scalar(part) if scalar else step(part, before, unknown)
                except Mismatch as mismatch:
                    mismatch.path = f".{name}{mismatch.path}"
                    raise
                if len(unknown) > start:
                    _prefix(unknown, start, f".{name}")
            if not part and (part is None or plan.drops_empty):
                del result[name]
        for name in self._blanks:
            if name not in result:
                result[name] = self._blanks[name]
        for fill in self._rules.fills:
            fill(result)
        for name in self._rules.disabled:
            result.pop(name, None)
        if result == old:
            return old
        return value if old is None and result == value else result


def _is_always_written(field: Field) -> bool:
    """Go's `omitempty` never leaves out a struct, and times and quantities are structs there."""
    return field.always or not (field.pointer or field.omitzero or field.shape.type in _DROPPED_WHEN_EMPTY)


def _remembering(step: Step) -> Step:
    @by_identity
    @by_value
    def once(value: object, old: object) -> tuple[object, list[str]]:
        unknown: list[str] = []
        return step(value, old, unknown), unknown

    def remembering(value: object, old: object, unknown: list[str]) -> object:
        result, found = once(value, old)
        unknown += found
        return result

    return remembering


def _member(shape: Shape, part: object, before: object, unknown: list[str], key: str | int) -> object:
    """One item of a list or one value of a map."""
    if part is None:
        return zero(shape)
    if part is before:
        return part
    start = len(unknown)
    try:
        result = _step(shape)(part, before, unknown)
    except Mismatch as mismatch:
        mismatch.path = _path(key) + mismatch.path
        raise
    if len(unknown) > start:
        _prefix(unknown, start, _path(key))
    return result


def _path(key: str | int) -> str:
    return f"[{key}]" if isinstance(key, int) else f".{key}"


def _list(item: Shape) -> Step:
    def conform_list(value: Any, old: Any, unknown: list[str]) -> Any:
        if type(value) is not list:
            raise Mismatch.of(value, "a list")
        if len(value) > MAX_STRUCTS and item.type == "struct":
            raise Mismatch(f"a list may have at most {MAX_STRUCTS} objects")
        stored = old if type(old) is list else ()
        if len(stored) >= LONG_LIST and item.type == "struct":
            result = _long_list(item, value, stored, unknown)
        else:
            result = [_member(item, v, stored[i] if i < len(stored) else None, unknown, i) for i, v in enumerate(value)]
        if result == old:
            return old
        return value if old is None and result == value else result

    return conform_list


def _long_list(item: Shape, value: list[Any], stored: Sequence[Any], unknown: list[str]) -> list[Any]:
    """A stored item is passed over wherever it has moved to. A new one stays the writer's own, for its next write."""
    known = set(map(id, stored))
    result = value.copy()
    for index in [index for index, part in enumerate(value) if id(part) not in known]:
        before = stored[index] if index < len(stored) else None
        conformed = _member(item, value[index], before, unknown, index)
        if conformed is before or share(conformed, value[index]) is not value[index]:
            result[index] = conformed
    return result


def _map(item: Shape) -> Step:
    def conform_map(value: Any, old: Any, unknown: list[str]) -> Any:
        if type(value) is not dict:
            raise Mismatch.of(value, "an object")
        stored = old if type(old) is dict else EMPTY
        if item.type == "string" and _ONLY_TEXT.issuperset(map(type, value.values())):
            return old if value == old else value
        result = {key: _member(item, part, stored.get(key), unknown, key) for key, part in value.items()}
        if result == old:
            return old
        return value if result == value else result

    return conform_map


def _schema_or_other(union: str) -> Step:
    """Some places in a CustomResourceDefinition hold either a schema or a value of one other type."""
    other = {
        "JSONSchemaPropsOrArray": Shape("list", item=named(_SCHEMA)),
        "JSONSchemaPropsOrStringArray": Shape("list", item=named("string")),
        "JSONSchemaPropsOrBool": named("boolean"),
    }[union]
    return lambda value, old, unknown: _step(named(_SCHEMA) if type(value) is dict else other)(value, old, unknown)
