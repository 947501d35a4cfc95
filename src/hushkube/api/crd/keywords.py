"""The keywords of a schema that validate one value by itself. The messages are those that upstream's users know."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

from hushkube.api.crd.nodes import EMBEDDED, INT_OR_STRING, LIST_TYPE, MAP_KEYS, Schema
from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema.checks import under
from hushkube.api.schema.objectmeta import part_faults
from hushkube.api.schema.rulebook import Faults
from hushkube.api.schema.scalars import json_type
from hushkube.api.status import FieldError, duplicate, invalid, required, too_long, too_many, unsupported, wrong_type
from hushkube.api.values import names
from hushkube.api.values.regex import compile_pattern
from hushkube.api.values.string_formats import FORMATS


def type_fault(schema: Schema, value: object, path: str) -> FieldError | None:
    wanted = "integer,string" if schema.get(INT_OR_STRING) else schema.get("type")
    found = "integer" if isinstance(value, float) and value.is_integer() else json_type(value)
    if not wanted or found in wanted.split(",") or (found, wanted) == ("integer", "number"):
        return None
    if value is None and schema.get("nullable"):
        return None
    return wrong_type(path, found, f'{path} in body must be of type {wanted}: "{found}"')


def value_faults(schema: Schema, value: Any, path: str) -> Faults:
    is_boolean = isinstance(value, bool)  # Python holds True equal to 1
    if "enum" in schema and not any(value == each and isinstance(each, bool) == is_boolean for each in schema["enum"]):
        yield unsupported(path, value, schema["enum"])
    check = _BY_TYPE.get(type(value))
    if check:
        yield from check(schema, value, path)


def _must(path: str, value: object, demand: str) -> FieldError:
    return invalid(path, value, f"{path} in body should {demand}")


def _number(schema: Schema, value: float, path: str) -> Faults:
    for keyword, sign, words in (("maximum", 1, "less than"), ("minimum", -1, "greater than")):
        bound = schema.get(keyword)
        if bound is not None:
            strict = schema.get(f"exclusive{keyword.title()}")
            if value * sign > bound * sign or (strict and value == bound):
                yield _must(path, value, f"be {words}{'' if strict else ' or equal to'} {bound}")
    factor = schema.get("multipleOf")
    if factor and not _is_multiple(value, factor):
        yield _must(path, value, f"be a multiple of {factor}")


def _is_multiple(value: float, factor: float) -> bool:
    if isinstance(value, int) and isinstance(factor, int):
        return value % factor == 0
    try:
        return math.isclose(value / factor, round(value / factor), rel_tol=1e-9)
    except OverflowError:
        return False


def _string(schema: Schema, value: str, path: str) -> Faults:
    if len(value) > schema.get("maxLength", len(value)):
        yield too_long(path, schema["maxLength"])
    elif len(value) < schema.get("minLength", 0):
        yield _must(path, value, f"be at least {schema['minLength']} chars long")
    elif "pattern" in schema and not compile_pattern(schema["pattern"]).search(value):
        yield _must(path, value, f"match '{schema['pattern']}'")
    is_valid = FORMATS.get(schema.get("format", "").replace("-", ""))
    if is_valid and not is_valid(value):
        yield wrong_type(path, value, f"{path} in body must be of type {schema['format']}: {json.dumps(value[:100])}")


def _count(schema: Schema, count: int, path: str, noun: str) -> Faults:
    if count > schema.get(f"max{noun}", count):
        yield too_many(path, count, schema[f"max{noun}"])
    if count < schema.get(f"min{noun}", 0):
        yield _must(path, count, f"have at least {schema[f'min{noun}']} {noun.lower()}")


def item_key(schema: Schema, item: object) -> str:
    """What makes an item of a set, or of a list that is a map, the same as another."""
    if MAP_KEYS in schema and isinstance(item, dict):
        item = {name: item[name] for name in schema[MAP_KEYS] if name in item}
    return json.dumps(item, sort_keys=True)


def _array(schema: Schema, items: Sequence[object], path: str) -> Faults:
    yield from _count(schema, len(items), path, "Items")
    if schema.get(LIST_TYPE) in ("set", "map"):
        seen = set()
        for index, item in enumerate(items):
            key = item_key(schema, item)
            if key in seen:
                yield duplicate(f"{path}[{index}]", json.loads(key))
            seen.add(key)


def _object(schema: Schema, value: Object, path: str) -> Faults:
    yield from _count(schema, len(value), path, "Properties")
    yield from (
        required(f"{path}.{name}".removeprefix(".")) for name in schema.get("required", ()) if name not in value
    )
    if schema.get(EMBEDDED) and path:
        yield from under(path, _embedded(value))


def _type_name_faults(field: str, value: object) -> Sequence[str]:
    if not isinstance(value, str):
        return ["must be a string"]
    if not value:
        return ["must not be empty"]
    if field == "apiVersion":
        return [f"unexpected GroupVersion string: {value}"] if value.count("/") > 1 else []
    return [f"may have mixed case, but should otherwise match: {why}" for why in names.letter_label(value.lower())]


def _embedded(resource: Object) -> Faults:
    for field in ("apiVersion", "kind"):
        if field not in resource:
            yield required(field)
        else:
            yield from (invalid(field, resource[field], why) for why in _type_name_faults(field, resource[field]))
    metadata = resource.get("metadata", EMPTY)
    if isinstance(metadata, dict):
        yield from (
            invalid("metadata.name", metadata["name"], why) for why in names.path_segment(metadata.get("name", ""))
        )
        yield from under("metadata", part_faults(metadata, EMPTY))


_BY_TYPE: dict[type, Any] = {int: _number, float: _number, str: _string, list: _array, dict: _object}
