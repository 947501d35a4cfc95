"""OpenAPI v2 in protobuf, by the field numbers of gnostic's `openapi.v2` messages, as client-go reads it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from hushkube.api.codecs import wire
from hushkube.api.objects import Object

_Write = Callable[[int, Any], bytes]
"""Makes a field with this number from a JSON value."""
_Fields = Mapping[str, tuple[int, _Write]]

_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def document(info: Object, paths: Iterable[bytes], definitions: Iterable[bytes]) -> bytes:
    """Of what `path` and `definition` have made."""
    about = wire.text(1, info["title"]) + wire.text(2, info["version"])
    parts = (wire.nested(2, about), wire.nested(8, b"".join(paths)), wire.nested(9, b"".join(definitions)))
    return wire.text(1, "2.0") + b"".join(parts)


def path(url: str, item: Object) -> bytes:
    return _named(2, url, _message(item, _PATH_ITEM, 10))


def definition(name: str, schema: Object) -> bytes:
    return _named(1, name, _message(schema, _SCHEMA, 31))


def _message(value: Object, fields: _Fields, extensions: int) -> bytes:
    """Keywords that are neither in `fields` nor extensions are left out."""
    parts = []
    for keyword, part in value.items():
        if keyword in fields:
            number, write = fields[keyword]
            parts.append(write(number, part))
        elif keyword.startswith("x-"):
            parts.append(_named(extensions, keyword, _as_yaml(part)))
    return b"".join(parts)


def _named(number: int, name: str, value: bytes) -> bytes:
    return wire.nested(number, wire.text(1, name) + wire.nested(2, value))


def _as_yaml(value: object) -> bytes:
    """An `Any`. JSON is YAML, once a few characters are escaped."""
    text = msgspec.json.encode(value).decode()
    return wire.text(2, _NOT_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _any(number: int, value: object) -> bytes:
    return wire.nested(number, _as_yaml(value))


def _each(write: _Write) -> _Write:
    return lambda number, values: b"".join(write(number, value) for value in values)


def _schema(number: int, schema: Object) -> bytes:
    return wire.nested(number, _message(schema, _SCHEMA, 31))


def _wrapped_schema(number: int, schema: Object) -> bytes:
    return wire.nested(number, _schema(1, schema))


def _additional_properties(number: int, value: Object | bool) -> bytes:
    return wire.nested(number, wire.integer(2, value) if isinstance(value, bool) else _schema(1, value))


def _type(number: int, names: str | list[str]) -> bytes:
    return wire.nested(number, _each(wire.text)(1, [names] if isinstance(names, str) else names))


def _properties(number: int, schemas: Mapping[str, Object]) -> bytes:
    return wire.nested(number, b"".join(definition(name, schema) for name, schema in schemas.items()))


def _parameter(number: int, parameter: Object) -> bytes:
    if parameter["in"] == "body":
        chosen = wire.nested(1, _message(parameter, _BODY_PARAMETER, 6))
    elif parameter["in"] == "path":
        chosen = wire.nested(2, wire.nested(4, _message(parameter, _PATH_PARAMETER, 22)))
    elif parameter["in"] == "query":
        chosen = wire.nested(2, wire.nested(3, _message(parameter, _QUERY_PARAMETER, 23)))
    else:
        return b""
    return wire.nested(number, wire.nested(1, chosen))


def _responses(number: int, by_code: Mapping[str, Object]) -> bytes:
    named = (_named(1, code, wire.nested(1, _message(response, _RESPONSE, 5))) for code, response in by_code.items())
    return wire.nested(number, b"".join(named))


def _operation(number: int, operation: Object) -> bytes:
    return wire.nested(number, _message(operation, _OPERATION, 13))


_SCHEMA: _Fields = {
    "$ref": (1, wire.text),
    "format": (2, wire.text),
    "title": (3, wire.text),
    "description": (4, wire.text),
    "default": (5, _any),
    "multipleOf": (6, wire.double),
    "maximum": (7, wire.double),
    "exclusiveMaximum": (8, wire.integer),
    "minimum": (9, wire.double),
    "exclusiveMinimum": (10, wire.integer),
    "maxLength": (11, wire.integer),
    "minLength": (12, wire.integer),
    "pattern": (13, wire.text),
    "maxItems": (14, wire.integer),
    "minItems": (15, wire.integer),
    "uniqueItems": (16, wire.integer),
    "maxProperties": (17, wire.integer),
    "minProperties": (18, wire.integer),
    "required": (19, _each(wire.text)),
    "enum": (20, _each(_any)),
    "additionalProperties": (21, _additional_properties),
    "type": (22, _type),
    "items": (23, _wrapped_schema),
    "allOf": (24, _each(_schema)),
    "properties": (25, _properties),
}
_BODY_PARAMETER: _Fields = {
    "description": (1, wire.text),
    "name": (2, wire.text),
    "in": (3, wire.text),
    "required": (4, wire.integer),
    "schema": (5, _schema),
}
_OTHER_PARAMETER: _Fields = {
    "required": (1, wire.integer),
    "in": (2, wire.text),
    "description": (3, wire.text),
    "name": (4, wire.text),
}
_PATH_PARAMETER: _Fields = {**_OTHER_PARAMETER, "type": (5, wire.text)}
_QUERY_PARAMETER: _Fields = {**_OTHER_PARAMETER, "type": (6, wire.text)}
_RESPONSE: _Fields = {"description": (1, wire.text), "schema": (2, _wrapped_schema)}
_OPERATION: _Fields = {
    "tags": (1, _each(wire.text)),
    "description": (3, wire.text),
    "operationId": (5, wire.text),
    "produces": (6, _each(wire.text)),
    "consumes": (7, _each(wire.text)),
    "parameters": (8, _each(_parameter)),
    "responses": (9, _responses),
}
_PATH_ITEM: _Fields = {
    "get": (2, _operation),
    "put": (3, _operation),
    "post": (4, _operation),
    "delete": (5, _operation),
    "options": (6, _operation),
    "head": (7, _operation),
    "patch": (8, _operation),
    "parameters": (9, _each(_parameter)),
}
