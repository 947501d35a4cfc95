"""What makes a CustomResourceDefinition's schema acceptable: structure, list types, defaults and rules."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from hushkube.api.crd import nodes
from hushkube.api.crd.nodes import Schema, inner_schemas, items_of
from hushkube.api.crd.pruning import Pruner
from hushkube.api.crd.validation import Validator
from hushkube.api.objects import EMPTY
from hushkube.api.schema.checks import one_of, under
from hushkube.api.schema.rulebook import Faults
from hushkube.api.schema.scalars import Mismatch
from hushkube.api.status import MAX_CAUSES, FieldError, forbidden, invalid, required, unsupported
from hushkube.api.values.regex import compile_pattern

MAX_RULES = 2000

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_UNSUPPORTED = ("id", "$schema", "$ref", "additionalItems", "patternProperties", "definitions", "dependencies")
_STRUCTURAL_ONLY = (
    *("type", "description", "title", "default", "nullable", "additionalProperties"),
    *(
        nodes.PRESERVE,
        nodes.EMBEDDED,
        nodes.INT_OR_STRING,
        nodes.LIST_TYPE,
        nodes.MAP_KEYS,
        nodes.MAP_TYPE,
        nodes.RULES,
    ),
)
_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]


def schema_faults(root: Schema, stored: Sequence[Schema] = ()) -> list[FieldError]:
    """Each stage relies on those before it. `stored` are the schemas that the definition had until now."""
    if _count_rules(root) > MAX_RULES:
        return [forbidden("", f"a schema may have at most {MAX_RULES} rules")]
    for stage in (_structure(root, is_root=True), _rules(root, stored), _defaults(root)):
        faults = list(islice(stage, MAX_CAUSES))
        if faults:
            return faults
    return []


def _count_rules(schema: Schema) -> int:
    return len(schema.get(nodes.RULES, ())) + sum(_count_rules(inner) for _, inner in inner_schemas(schema))


def _branches(schema: Schema) -> list[tuple[str, Schema]]:
    found = [
        (f"{word}[{i}]", each) for word in ("allOf", "anyOf", "oneOf") for i, each in enumerate(schema.get(word, ()))
    ]
    return [*found, ("not", schema["not"])] if "not" in schema else found


def _keywords(schema: Schema) -> Faults:
    yield from (forbidden(keyword, f"{keyword} is not supported") for keyword in _UNSUPPORTED if keyword in schema)
    if "uniqueItems" in schema:
        yield forbidden(
            "uniqueItems", "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        )
    if isinstance(schema.get("items"), list):
        yield forbidden("items", "items must be a schema object and not an array")
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        yield forbidden("additionalProperties", "additionalProperties and properties are mutual exclusive")
    if "pattern" in schema:
        try:
            compile_pattern(schema["pattern"])
        except ValueError as error:
            yield invalid("pattern", schema["pattern"], f"must be a valid regular expression, but isn't: {error}")


def _structure(schema: Schema, *, is_root: bool = False) -> Faults:
    yield from _keywords(schema)
    yield from _typing(schema, is_root)
    yield from _merging(schema)
    if is_root or schema.get(nodes.EMBEDDED):
        yield from _envelope(schema, is_root)
    for path, branch in _branches(schema):
        if branch not in _INT_OR_STRING or schema.get("anyOf") != _INT_OR_STRING:
            yield from under(path, () if branch == {"anyOf": _INT_OR_STRING} else _value_only(branch))
    for path, inner in inner_schemas(schema):
        yield from under(path, _structure(inner))


def _typing(schema: Schema, is_root: bool) -> Faults:
    kind = schema.get("type")
    if kind is None:
        if schema.get(nodes.EMBEDDED) or not (schema.get(nodes.INT_OR_STRING) or schema.get(nodes.PRESERVE)):
            yield required("type", "must not be empty")
    elif kind not in _TYPES:
        yield unsupported("type", kind, _TYPES)
    elif kind != "object" and (is_root or schema.get(nodes.EMBEDDED)):
        yield invalid("type", kind, "must be object for a resource")
    if kind == "array" and "items" not in schema:
        yield required("items", "must be specified")
    if schema.get(nodes.PRESERVE) is False:
        yield invalid(nodes.PRESERVE, False, "must be true or undefined")
    if is_root and "nullable" in schema:
        yield forbidden("nullable", "nullable cannot be true at the root")


def _envelope(schema: Schema, is_root: bool) -> Faults:
    properties = schema.get("properties", EMPTY)
    if "additionalProperties" in schema:
        yield forbidden("additionalProperties", "must not be used for a resource")
    for name, kind in zip(nodes.ENVELOPE, ("string", "string", "object"), strict=True):
        if name in properties and properties[name].get("type") != kind:
            yield invalid(f"properties[{name}].type", properties[name].get("type", ""), f"must be {kind}")
    metadata = properties.get("metadata", EMPTY)
    extra = (metadata.keys() - {"type", "properties", "default"}) | (
        metadata.get("properties", EMPTY).keys() - {"name", "generateName"}
    )
    if is_root and extra:
        why = "must not specify anything other than name and generateName, but metadata is implicitly specified"
        yield forbidden("properties[metadata]", why)
    if not is_root and not properties and not schema.get(nodes.PRESERVE):
        yield required("properties", f"must not be empty for an embedded resource without {nodes.PRESERVE}")


def _value_only(branch: Schema) -> Faults:
    """Inside allOf, anyOf, oneOf and not, a schema may only restrict values."""
    yield from _keywords(branch)
    yield from (
        forbidden(keyword, "must be empty to be structural") for keyword in _STRUCTURAL_ONLY if keyword in branch
    )
    for path, inner in (*_branches(branch), *inner_schemas(branch)):
        yield from under(path, _value_only(inner))


def _merging(schema: Schema) -> Faults:
    for keyword, kind, allowed in (
        (nodes.MAP_TYPE, "object", ("atomic", "granular")),
        (nodes.LIST_TYPE, "array", ("atomic", "set", "map")),
    ):
        if keyword in schema:
            yield from under(keyword, one_of(*allowed)(schema[keyword]))
            if schema.get("type") != kind:
                yield invalid("type", schema.get("type", ""), f"must be {kind} if {keyword} is specified")
    list_type = schema.get(nodes.LIST_TYPE)
    items = items_of(schema)
    if list_type == "map":
        yield from _map_keys(schema.get(nodes.MAP_KEYS, []), items)
    elif nodes.MAP_KEYS in schema:
        why = f"must be map if {nodes.MAP_KEYS} is non-empty"
        yield invalid(nodes.LIST_TYPE, list_type, why) if list_type else required(nodes.LIST_TYPE, why)
    if list_type == "set" and items.get("type") == "object" and items.get(nodes.MAP_TYPE) != "atomic":
        yield invalid(f"items.{nodes.MAP_TYPE}", None, f"must be atomic as item of a list with {nodes.LIST_TYPE}=set")


def _map_keys(keys: list[str], items: Schema) -> Faults:
    if not keys:
        yield required(nodes.MAP_KEYS, f"must not be empty if {nodes.LIST_TYPE} is map")
    if items.get("type") != "object":
        yield invalid("items.type", items.get("type", ""), f"must be object if the array's {nodes.LIST_TYPE} is map")
        return
    properties = items.get("properties", EMPTY)
    if len(set(keys) & properties.keys()) < len(keys):
        yield invalid(nodes.MAP_KEYS, keys, "entries must be distinct names of item properties")
    for key in properties.keys() & keys:
        if properties[key].get("type") in ("array", "object"):
            yield invalid(f"items.properties[{key}].type", properties[key]["type"], "a key must be a scalar type")
        if "default" not in properties[key] and key not in items.get("required", ()):
            yield required(f"items.properties[{key}].default", "a key must have a default or be a required property")


def _rules(root: Schema, stored: Sequence[Schema]) -> Faults:
    """An earlier release let through rules that upstream refuses. An update may keep the faults that are stored."""
    if not _count_rules(root):
        return
    from hushkube.api.crd.rule_checks import rule_faults

    def wherever_listed(fault: FieldError) -> tuple[str, str]:
        return re.sub(r"\[[0-9]+\](?=\.\w+$)", "", fault.field), fault.message

    faults = list(rule_faults(root))
    if faults:
        kept = {wherever_listed(fault) for schema in stored for fault in rule_faults(schema)}
        yield from (fault for fault in faults if wherever_listed(fault) not in kept)


def _defaults(schema: Schema) -> Faults:
    if "default" in schema:
        pruner = Pruner()
        try:
            pruner.value(schema, schema["default"], "")
        except Mismatch as mismatch:
            yield invalid("default", schema["default"], str(mismatch))
            return
        if pruner.unknown:
            yield invalid("default", schema["default"], "must not have unknown fields")
        faults = Validator(schema, is_resource=False).faults(schema["default"])
        yield from under("default", (fault._replace(field=fault.field.removeprefix("<nil>")) for fault in faults))
    for path, inner in inner_schemas(schema):
        if path != "properties[metadata]":
            yield from under(path, _defaults(inner))
