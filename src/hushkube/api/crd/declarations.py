"""The CEL types of a schema's nodes, and the sizes that upstream assumes for their values."""

from __future__ import annotations

import base64
import re

from hushkube.api.cel import types as t
from hushkube.api.cel.declarations import Declaration, Property
from hushkube.api.cel.library.times import UNITS, parse_duration, parse_timestamp
from hushkube.api.cel.tokens import RESERVED
from hushkube.api.cel.values import Duration
from hushkube.api.crd.nodes import EMBEDDED, INT_OR_STRING, LIST_TYPE, MAP_KEYS, Schema, items_of
from hushkube.api.objects import EMPTY, dig

REQUEST_BYTES = 3 << 20
"""What has no bound of its own is taken to fill a request."""

_CONTENT_BYTES = REQUEST_BYTES - 2
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_STRING: Schema = {"type": "string"}
_ENVELOPE: Schema = {
    "apiVersion": _STRING,
    "kind": _STRING,
    "metadata": {"type": "object", "properties": {"name": _STRING, "generateName": _STRING}},
}
_DAY = 24 * UNITS["h"]
_UNIT_WORDS = {
    "ns|nano.*": UNITS["ns"],
    "us|\N{MICRO SIGN}s|micro.*": UNITS["us"],
    "ms|milli.*": UNITS["ms"],
    "s|sec.*": UNITS["s"],
    "m|min.*": UNITS["m"],
    "h|hr|hour.*": UNITS["h"],
    "d|day.*": _DAY,
    "w|wk|week.*": 7 * _DAY,
}


def escaped(name: str) -> str:
    """How a rule spells the name of a field."""
    return f"__{name}__" if name in RESERVED else re.sub(r"__|[-./]", lambda found: _ESCAPES[found[0]], name)


def _duration(text: str) -> Duration:
    """The format also allows days, weeks and whole words, such as `2d` and `3 hours`."""
    try:
        return parse_duration(text)
    except ValueError:
        terms = re.findall("(?<![0-9])([0-9]++) *+([a-z\N{MICRO SIGN}]++)", text.lower())
        lengths = [
            int(n) * unit for n, word in terms for words, unit in _UNIT_WORDS.items() if re.fullmatch(words, word)
        ]
        if not lengths:
            raise
        return Duration(sum(lengths))


_SCALARS = {
    "boolean": Declaration(t.BOOL, min_json_size=4),
    "integer": Declaration(t.INT, min_json_size=1),
    "number": Declaration(t.DOUBLE, min_json_size=1),
}
_FORMATTED = {
    "duration": Declaration(t.DURATION, 32, 3, parse=_duration),
    "date": Declaration(t.TIMESTAMP, 12, 12, parse=lambda text: parse_timestamp(f"{text}T00:00:00Z")),
    "date-time": Declaration(t.TIMESTAMP, 32, 21, parse=lambda text: parse_timestamp(text.upper())),
}


def _bound(schema: Schema, keyword: str, otherwise: int, unit: int = 1) -> int:
    return max(int(schema[keyword]), 0) * unit if keyword in schema else otherwise


def _string(schema: Schema) -> Declaration:
    if schema.get("format") in _FORMATTED:
        return _FORMATTED[schema["format"]]
    if schema.get("format") == "byte":
        return Declaration(t.BYTES, _bound(schema, "maxLength", _CONTENT_BYTES), parse=base64.b64decode)
    choices = (len(choice.encode()) for choice in schema.get("enum", ()) if isinstance(choice, str))
    return Declaration(t.STRING, _bound(schema, "maxLength", max(choices, default=_CONTENT_BYTES), unit=4))


def _with_envelope(properties: Schema) -> Schema:
    """A resource has a type and a name, whatever its schema says."""
    names = dig(properties, "metadata", "properties") or EMPTY
    is_whole = _ENVELOPE.keys() <= properties.keys() and {"name", "generateName"} <= names.keys()
    return properties if is_whole else {**properties, **_ENVELOPE}


class Declarations:
    """Those of the nodes of one schema, each made once."""

    def __init__(self, resource: Schema | None) -> None:
        """`resource` is the root, unless that describes only a part of a resource."""
        self._resource = resource
        self._made: dict[int, Declaration | None] = {}

    def of(self, schema: Schema) -> Declaration | None:
        """None if the node has no type, and so cannot be seen by rules."""
        if id(schema) not in self._made:
            self._made[id(schema)] = self._make(schema)
        return self._made[id(schema)]

    def _make(self, schema: Schema) -> Declaration | None:
        if schema.get(INT_OR_STRING):
            return Declaration(t.DYN, _bound(schema, "maxLength", _CONTENT_BYTES, unit=4), min_json_size=1)
        match schema.get("type", ""):
            case "string":
                return _string(schema)
            case "array":
                return self._list(schema)
            case "object":
                is_map = isinstance(schema.get("additionalProperties"), dict)
                return self._map(schema) if is_map else self._object(schema)
            case other:
                return _SCALARS.get(other)

    def _list(self, schema: Schema) -> Declaration | None:
        item = self.of(items_of(schema))
        if item is None:
            return None
        most = _bound(schema, "maxItems", _CONTENT_BYTES // (item.min_json_size + 1))
        keys = schema.get(MAP_KEYS, ()) if schema.get(LIST_TYPE) in ("set", "map") else None
        return Declaration(t.list_of(item.type), most, item=item, list_keys=keys)

    def _map(self, schema: Schema) -> Declaration | None:
        item = self.of(schema["additionalProperties"])
        if item is None:
            return None
        most = _bound(schema, "maxProperties", _CONTENT_BYTES // (item.min_json_size + 6))
        return Declaration(t.map_of(t.STRING, item.type), most, item=item)

    def _object(self, schema: Schema) -> Declaration:
        given = schema.get("properties", EMPTY)
        if schema is self._resource or schema.get(EMBEDDED):
            given = _with_envelope(given)
        properties = {}
        fields = {}
        min_json_size = 2
        for name, inner in given.items():
            declaration = self.of(inner)
            if declaration is None:
                continue
            properties[escaped(name)] = Property(name, declaration)
            fields[escaped(name)] = declaration.type
            if name in RESERVED:
                fields[name] = declaration.type
            if name in schema.get("required", ()) and "default" not in inner:
                min_json_size += len(name) + declaration.min_json_size + 4
        return Declaration(t.object_of("object", fields), 0, min_json_size, properties)
