"""The schemas of a document, in the form of either version of OpenAPI."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.schema.shapes import openapi_name, struct_facts, struct_name
from hushkube.server.discovery.openapi.custom import published
from hushkube.server.discovery.openapi.descriptions import Described, described

GVK = "x-kubernetes-group-version-kind"
_APIMACHINERY = "io.k8s.apimachinery.pkg"
_META = f"{_APIMACHINERY}.apis.meta.v1"
_EXTENSIONS = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1"
_STRING = {"type": "string"}
_TIME = {"type": "string", "format": "date-time"}
_OBJECT = {"type": "object"}

_PLAIN: Mapping[str, Object] = {
    "string": _STRING,
    "boolean": {"type": "boolean"},
    "bytes": {"type": "string", "format": "byte"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "double": {"type": "number", "format": "double"},
}
_KEYWORDS = {
    "list": "x-kubernetes-list-type",
    "keys": "x-kubernetes-list-map-keys",
    "map": "x-kubernetes-map-type",
    "mergeKey": "x-kubernetes-patch-merge-key",
    "strategy": "x-kubernetes-patch-strategy",
}


class _Special(NamedTuple):
    """A type that has a JSON form of its own."""

    package: str
    description: str
    schema: Object
    other_type: str = ""
    """What it may be in place of a string. Only v3 can say that."""


_ANY_JSON = _Special(_EXTENSIONS, "A JSON value of more than one possible type.", {})
_SPECIAL = {
    "Time": _Special(_META, "A time in RFC 3339 form, to the second.", _TIME),
    "MicroTime": _Special(_META, "A time in RFC 3339 form, to the microsecond.", _TIME),
    "FieldsV1": _Special(_META, "A set of fields, as a tree of their names and keys.", _OBJECT),
    "Patch": _Special(_META, "The body of a PATCH request.", _OBJECT),
    "WatchEvent": _Special(_META, "One change that a watch sends, with its `type` and its `object`.", _OBJECT),
    "RawExtension": _Special(f"{_APIMACHINERY}.runtime", "An object of any kind.", _OBJECT),
    "Quantity": _Special(
        f"{_APIMACHINERY}.api.resource", "A number with an optional suffix, such as 500m or 2Gi.", _STRING, "number"
    ),
    "IntOrString": _Special(
        f"{_APIMACHINERY}.util.intstr", "An integer or a string.", {**_STRING, "format": "int-or-string"}, "integer"
    ),
}


class CustomSchema(NamedTuple):
    """What describes a kind that is not built in."""

    schema: Object
    selectable_fields: Sequence[str] = ()
    kind_in_full: str = ""
    """Kinds are compared by their URLs alone, so this is what shows that its names or subresources have changed."""


def gvk(kind: Kind[Any], name: str = "") -> Object:
    return {"group": kind.group, "version": kind.version, "kind": name or kind.name}


class Schemas:
    """Collects the schemas of a document. Referring to a type adds it, and all that it refers to."""

    def __init__(self, *, v2: bool) -> None:
        self.v2 = v2
        self.by_name: dict[str, Object] = {}

    def reference(self, name: str) -> Object:
        return {"$ref": f"#/definitions/{name}" if self.v2 else f"#/components/schemas/{name}"}

    def add_kind(self, kind: Kind[Any], custom: CustomSchema | None = None) -> str:
        """With its list, if it has one. Returns the name of its schema."""
        extensions: dict[str, object] = {}
        if custom is None:
            struct = struct_name(kind.api_version, kind.name)
            name = self.add(struct)
            about_list = described(f"{struct}List")
        else:
            name = ".".join((*reversed(kind.group.split(".")), kind.version, kind.name))
            self.by_name[name] = published(custom.schema, self._envelope("meta.v1.ObjectMeta"), v2=self.v2)
            about_list = Described(f"A list of {kind.plural}.", {"items": f"The {kind.plural}."})
            if custom.selectable_fields:
                paths = [{"fieldPath": path.removeprefix(".")} for path in custom.selectable_fields]
                extensions["x-kubernetes-selectable-fields"] = paths
        self.by_name[name] = {**self.by_name[name], **extensions, GVK: [gvk(kind)]}
        if "list" in kind.verbs:
            items = _with_description({"type": "array", "items": self.reference(name)}, about_list.of_field("items"))
            properties = {**self._envelope("meta.v1.ListMeta"), "items": items}
            listing = {"type": "object", "required": ["items"], "properties": properties, **extensions}
            listing[GVK] = [gvk(kind, kind.list_name)]
            self.by_name[list_schema_name(name, kind)] = _with_description(listing, about_list.text)
        return name

    def add(self, type_name: str) -> str:
        """Of a struct such as `core.v1.Pod`, or a special type such as `Time`. Returns the name of its schema."""
        if "." not in type_name:
            special = _SPECIAL.get(type_name, _ANY_JSON)
            name = f"{special.package}.{type_name}"
            self.by_name[name] = self._special(special)
            return name
        name = openapi_name(type_name)
        if name not in self.by_name:
            self.by_name[name] = {}  # a schema may hold itself
            self.by_name[name] = self._struct(struct_facts(type_name), described(type_name))
        return name

    def _special(self, special: _Special) -> Object:
        schema = {**special.schema, "description": special.description}
        if special.other_type and not self.v2:
            del schema["type"]
            schema["oneOf"] = [_STRING, {"type": special.other_type}]
        return schema

    def _envelope(self, metadata: str) -> Object:
        about = described("apps.v1.ReplicaSetList" if metadata.endswith("ListMeta") else "apps.v1.Deployment")
        fields = {"apiVersion": _STRING, "kind": _STRING, "metadata": self._type(metadata)}
        return {name: _with_description(schema, about.of_field(name)) for name, schema in fields.items()}

    def _struct(self, facts: Object, about: Described) -> Object:
        fields = facts["fields"]
        optional = {
            "description": about.text,
            "required": [name for name, field in fields.items() if field.get("required")],
            "properties": {name: self._field(field, about.of_field(name)) for name, field in fields.items()},
            "x-kubernetes-map-type": facts.get("atomic") and "atomic",
        }
        return {"type": "object", **{keyword: value for keyword, value in optional.items() if value}}

    def _field(self, facts: Object, description: str) -> Object:
        keywords = {keyword: facts[name] for name, keyword in _KEYWORDS.items() if name in facts}
        if "default" in facts and not self.v2:
            keywords["default"] = facts["default"]
        return _with_description({**self._type(facts["type"], facts.get("enum", ())), **keywords}, description)

    def _type(self, type_name: str, enum: Sequence[str] = ()) -> Object:
        if type_name.startswith("[]"):
            return {"type": "array", "items": self._type(type_name[2:], enum)}
        if type_name.startswith("{}"):
            return {"type": "object", "additionalProperties": self._type(type_name[2:])}
        if type_name in _PLAIN:
            return {**_PLAIN[type_name], "enum": enum} if enum else _PLAIN[type_name]
        reference = self.reference(self.add(type_name))
        return reference if self.v2 else {"allOf": [reference]}


def list_schema_name(name: str, kind: Kind[Any]) -> str:
    """`name` is that of the kind's own schema."""
    return f"{name.rpartition('.')[0]}.{kind.list_name}"


def _with_description(schema: Object, description: str) -> Object:
    return {**schema, "description": description} if description else schema
