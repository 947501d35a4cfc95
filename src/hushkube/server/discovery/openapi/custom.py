"""A CustomResourceDefinition's schema as it is published.

OpenAPI v2 cannot say all that a definition can, and kubectl validates by it. So whatever would make kubectl refuse a
valid object is left out, by upstream's rules.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hushkube.api.objects import Object

_OPEN = "x-kubernetes-preserve-unknown-fields"
_NEVER_PUBLISHED = ("example", "externalDocs")
_NOT_IN_V2 = ("allOf", "anyOf", "oneOf", "not", "nullable", "default")
_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]


def published(schema: Object, envelope: Object, *, v2: bool) -> Object:
    """`envelope` has the schemas of `apiVersion`, `kind` and `metadata`."""
    if v2 and schema.get(_OPEN):
        return {"type": "object"}
    root = _for_v2(schema, envelope) if v2 else _for_v3(schema, envelope)
    return {**root, "properties": {**root.get("properties", {}), **envelope}}


def _for_v3(schema: Object, envelope: Object) -> Object:
    result = _with_parts(schema, lambda part: _for_v3(part, envelope))
    if schema.get("x-kubernetes-int-or-string"):
        _spell_out_int_or_string(result)
    return _embedding(result, envelope)


def _spell_out_int_or_string(schema: dict[str, Any]) -> None:
    others = schema.get("allOf", [])
    if any(each.get("anyOf") == _INT_OR_STRING for each in (schema, *others[:1])):
        return
    if "anyOf" in schema:
        schema["allOf"] = [{"anyOf": _INT_OR_STRING}, *others]
    else:
        schema["anyOf"] = _INT_OR_STRING


def _for_v2(schema: Object, envelope: Object) -> Object:
    result = _with_parts(schema, lambda part: _for_v2(part, envelope))
    dropped = [*_NOT_IN_V2]
    if schema.get("nullable") or schema.get(_OPEN):
        dropped += ("type", "items", "properties")
    result["required"] = [name for name in schema.get("required", ()) if not _may_be_null(schema, name)]
    if not result["required"]:
        dropped.append("required")
    result = {keyword: value for keyword, value in result.items() if keyword not in dropped}
    return result if schema.get(_OPEN) else _embedding(result, envelope)


def _may_be_null(schema: Object, name: str) -> bool:
    parts = (schema.get("properties", {}).get(name), schema.get("additionalProperties"))
    return any(isinstance(part, dict) and part.get("nullable") for part in parts)


def _with_parts(schema: Object, convert: Callable[[Object], Object]) -> dict[str, Any]:
    """A copy in which the schemas of its fields, items and values are converted."""
    result = {keyword: value for keyword, value in schema.items() if keyword not in _NEVER_PUBLISHED}
    if "properties" in schema:
        result["properties"] = {name: convert(part) for name, part in schema["properties"].items()}
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = convert(schema[keyword])
    return result


def _embedding(schema: Object, envelope: Object) -> Object:
    if not schema.get("x-kubernetes-embedded-resource"):
        return schema
    required = [*dict.fromkeys((*schema.get("required", ()), "kind", "apiVersion"))]
    return {**schema, "properties": {**schema.get("properties", {}), **envelope}, "required": required}
