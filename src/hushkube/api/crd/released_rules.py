"""Rules that an earlier release stored, and that upstream would refuse. They run as they did in that release.

It knew no types. So a rule saw the JSON as it is, null and undeclared fields included, and a formatted string became a
time or a duration only where a plain chain of fields led to it from `self` or `oldSelf`.
"""

from __future__ import annotations

from typing import Any

from hushkube.api.cel.program import Program, compile_unchecked
from hushkube.api.cel.syntax import Call, Literal, Name, Node, Select
from hushkube.api.cel.tokens import RESERVED
from hushkube.api.crd.declarations import escaped
from hushkube.api.crd.nodes import Schema, items_of, property_of
from hushkube.api.objects import EMPTY


def compile_as_released(source: str, schema: Schema, *, optional_old: bool) -> Program:
    roots = ("self",) if optional_old else ("self", "oldSelf")

    def schema_at(node: Node) -> Schema:
        match node:
            case Name(name=name) if name in roots:
                return schema
            case Select(is_optional=False, is_test=False):
                holder = schema_at(node.operands[0])
                names = {escaped(name): name for name in holder.get("properties", EMPTY)}
                return property_of(holder, names.get(node.field, node.field)) or EMPTY
        return EMPTY

    def rewrite(node: Node) -> Node:
        found = schema_at(node)
        match found.get("format") if found.get("type") == "string" else None:
            case "duration":
                return Call(node.offset, [node], "duration")
            case "date-time":
                return Call(node.offset, [node], "timestamp")
            case "date":
                midnight = Call(node.offset, [node, Literal(node.offset, [], "T00:00:00Z")], "_+_")
                return Call(node.offset, [midnight], "timestamp")
        node.operands = [rewrite(operand) for operand in node.operands]
        return node

    return compile_unchecked(source, rewrite)


def value_as_released(schema: Schema, value: Any) -> Any:
    if isinstance(value, list):
        return [value_as_released(items_of(schema), item) for item in value]
    if isinstance(value, dict):
        entries = {}
        for name, part in value.items():
            key = escaped(name) if name in schema.get("properties", EMPTY) else name
            entries[key] = value_as_released(property_of(schema, name) or EMPTY, part)
            if name in RESERVED:
                entries[name] = entries[key]
        return entries
    if type(value) is float and schema.get("type") == "integer":
        return int(value)
    return float(value) if type(value) is int and schema.get("type") == "number" and abs(value) < 2**63 else value
