"""Reading the nodes of a structural schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema.shapes import ANY, Field, Shape, named

Schema = Object

PRESERVE = "x-kubernetes-preserve-unknown-fields"
EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE = "x-kubernetes-list-type"
MAP_KEYS = "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
RULES = "x-kubernetes-validations"
ENVELOPE = ("apiVersion", "kind", "metadata")
FIELD_STEP = r"\.([^.\[]+)|\['((?:\\.|[^'\\])*)'\]"
"""One step of a rule's `fieldPath`."""
NO_FIELD = "<nil>"
ABSENT: Final = object()


def property_of(schema: Schema, name: str) -> Schema | None:
    """The schema of the value under a key of an object, or None if there is none."""
    found = schema.get("properties", EMPTY).get(name, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None


def items_of(schema: Schema) -> Schema:
    items = schema.get("items")
    return items if isinstance(items, dict) else EMPTY


def inner_schemas(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """The schemas of a value's parts, each with its path from this one."""
    for name, inner in schema.get("properties", EMPTY).items():
        yield f"properties[{name}]", inner
    for keyword in ("additionalProperties", "items"):
        if isinstance(schema.get(keyword), dict):
            yield keyword, schema[keyword]


def shape_of(schema: Schema, *, is_resource: bool = False) -> Shape:
    """How values of the schema are owned and merged."""
    if schema.get("type") == "array":
        atomic = schema.get(LIST_TYPE, "atomic") == "atomic"
        return Shape("list", item=shape_of(items_of(schema)), atomic=atomic, keys=schema.get(MAP_KEYS, ()))
    if schema.get("type") != "object":
        return named("string") if "type" in schema else ANY

    def fields() -> dict[str, Field]:
        found = {n: Field(shape_of(s), default=s.get("default")) for n, s in schema.get("properties", EMPTY).items()}
        if is_resource or schema.get(EMBEDDED):
            found |= dict.fromkeys(ENVELOPE, Field(named("string"))) | {"metadata": Field(named("meta.v1.ObjectMeta"))}
        return found

    others = schema.get("additionalProperties")
    item = shape_of(others) if isinstance(others, dict) else None
    return Shape("map" if item else "struct", fields=fields, item=item, atomic=schema.get(MAP_TYPE) == "atomic")
