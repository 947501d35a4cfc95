"""The OpenAPI v3 document of one group version: what kubectl and helm need to validate, patch and explain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.schema.shapes import openapi_name, struct_facts, struct_name
from hushkube.api.strategy import PatchType

_GVK = "x-kubernetes-group-version-kind"
_APIMACHINERY = "io.k8s.apimachinery.pkg"
_EXTENSIONS = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1"
_PATCH = "Patch"

_PLAIN: Mapping[str, Object] = {
    "string": {"type": "string"},
    "boolean": {"type": "boolean"},
    "bytes": {"type": "string", "format": "byte"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "double": {"type": "number", "format": "double"},
}
_SPECIAL: Mapping[str, tuple[str, Object]] = {
    "Time": (f"{_APIMACHINERY}.apis.meta.v1", {"type": "string", "format": "date-time"}),
    "MicroTime": (f"{_APIMACHINERY}.apis.meta.v1", {"type": "string", "format": "date-time"}),
    "FieldsV1": (f"{_APIMACHINERY}.apis.meta.v1", {"type": "object"}),
    _PATCH: (f"{_APIMACHINERY}.apis.meta.v1", {"type": "object"}),
    "RawExtension": (f"{_APIMACHINERY}.runtime", {"type": "object"}),
    "Quantity": (f"{_APIMACHINERY}.api.resource", {"oneOf": [{"type": "string"}, {"type": "number"}]}),
    "IntOrString": (
        f"{_APIMACHINERY}.util.intstr",
        {"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]},
    ),
}
_KEYWORDS = {
    "list": "x-kubernetes-list-type",
    "keys": "x-kubernetes-list-map-keys",
    "map": "x-kubernetes-map-type",
    "mergeKey": "x-kubernetes-patch-merge-key",
    "strategy": "x-kubernetes-patch-strategy",
    "default": "default",
}
_WRITE_OPTIONS = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string"}
_SELECTION = {"labelSelector": "string", "fieldSelector": "string"}
_DELETE_OPTIONS = {"dryRun": "string", "gracePeriodSeconds": "integer", "propagationPolicy": "string"}
_OPERATIONS: Mapping[str, tuple[str, Mapping[str, str]]] = {
    "list": (
        "get",
        {**_SELECTION, "continue": "string", "limit": "integer", "resourceVersion": "string", "watch": "boolean"},
    ),
    "create": ("post", _WRITE_OPTIONS),
    "deletecollection": ("delete", _DELETE_OPTIONS | _SELECTION),
    "get": ("get", {}),
    "update": ("put", _WRITE_OPTIONS),
    "patch": ("patch", {**_WRITE_OPTIONS, "force": "boolean"}),
    "delete": ("delete", _DELETE_OPTIONS),
}


def document(kinds: Sequence[Kind[Any]], custom_schemas: Mapping[Kind[Any], Object] | None = None) -> Object:
    components = _Components()
    paths: dict[str, Object] = {}
    for kind in kinds:
        custom = (custom_schemas or {}).get(kind)
        paths.update(_paths(kind, components, components.add_kind(kind, custom), is_custom=custom is not None))
    info = {"title": "Kubernetes", "version": "unversioned"}
    return {"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": components.schemas}}


def _reference(name: str) -> Object:
    return {"$ref": f"#/components/schemas/{name}"}


def _gvk(kind: Kind[Any], name: str) -> Object:
    return {"group": kind.group, "version": kind.version, "kind": name}


class _Components:
    """The schemas of a document. Referring to a type adds it, and all that it refers to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Object] = {}

    def add_kind(self, kind: Kind[Any], custom: Object | None) -> str:
        if custom is None:
            name = self._add(struct_name(kind.api_version, kind.name))
        else:
            name = ".".join((*reversed(kind.group.split(".")), kind.version, kind.name))
            properties = {**custom.get("properties", {}), **self._envelope("meta.v1.ObjectMeta")}
            open_ended = custom.get("x-kubernetes-preserve-unknown-fields") and "properties" not in custom
            self.schemas[name] = custom if open_ended else {**custom, "properties": properties}
        self.schemas[name] = {**self.schemas[name], _GVK: [_gvk(kind, kind.name)]}
        if "list" in kind.verbs:
            items = {"type": "array", "items": _reference(name)}
            self.schemas[f"{name}List"] = {
                "type": "object",
                "required": ["items"],
                "properties": {**self._envelope("meta.v1.ListMeta"), "items": items},
                _GVK: [_gvk(kind, kind.list_name)],
            }
        return name

    def _envelope(self, metadata: str) -> Object:
        return {"apiVersion": _PLAIN["string"], "kind": _PLAIN["string"], "metadata": self._type(metadata)}

    def reference(self, type_name: str) -> Object:
        return _reference(self._add(type_name))

    def _add(self, type_name: str) -> str:
        if "." not in type_name:
            package, schema = _SPECIAL.get(type_name, (_EXTENSIONS, {}))
            self.schemas[f"{package}.{type_name}"] = schema
            return f"{package}.{type_name}"
        name = openapi_name(type_name)
        if name not in self.schemas:
            self.schemas[name] = {}  # a schema may hold itself
            self.schemas[name] = self._struct(struct_facts(type_name))
        return name

    def _struct(self, facts: Object) -> Object:
        fields = facts["fields"]
        optional = {
            "required": [name for name, field in fields.items() if field.get("required")],
            "properties": {name: self._field(field) for name, field in fields.items()},
            "x-kubernetes-map-type": facts.get("atomic") and "atomic",
        }
        return {"type": "object", **{keyword: value for keyword, value in optional.items() if value}}

    def _field(self, facts: Object) -> Object:
        keywords = {keyword: facts[name] for name, keyword in _KEYWORDS.items() if name in facts}
        return {**self._type(facts["type"], facts.get("enum", ())), **keywords}

    def _type(self, type_name: str, enum: Sequence[str] = ()) -> Object:
        if type_name.startswith("[]"):
            return {"type": "array", "items": self._type(type_name[2:], enum)}
        if type_name.startswith("{}"):
            return {"type": "object", "additionalProperties": self._type(type_name[2:])}
        if type_name in _PLAIN:
            return {**_PLAIN[type_name], "enum": enum} if enum else _PLAIN[type_name]
        return {"allOf": [self.reference(type_name)]}


def _routes(kind: Kind[Any]) -> Iterator[tuple[str, Sequence[str]]]:
    yield kind.path("{namespace}"), ("list", "create", "deletecollection")
    yield kind.path("{namespace}", "{name}"), ("get", "update", "patch", "delete")
    if kind.namespaced:
        yield kind.path(), ("list",)
    if "status" in kind.subresources:
        yield kind.path("{namespace}", "{name}", "status"), ("get", "update", "patch")


def _paths(kind: Kind[Any], components: _Components, name: str, *, is_custom: bool) -> Iterator[tuple[str, Object]]:
    patch = {"schema": components.reference(_PATCH)}
    bodies: Mapping[str, Object] = {
        "post": {"*/*": {"schema": _reference(name)}},
        "put": {"*/*": {"schema": _reference(name)}},
        "patch": {how.value: patch for how in PatchType if not (is_custom and how is PatchType.STRATEGIC)},
    }
    for path, verbs in _routes(kind):
        item = dict(_operation(kind, verb, name, bodies) for verb in verbs if verb in kind.verbs)
        variables = [variable for variable in ("name", "namespace") if f"{{{variable}}}" in path]
        parameters = [{"name": each, "in": "path", "required": True, "schema": _PLAIN["string"]} for each in variables]
        if item:
            yield path, {**item, "parameters": parameters}


def _operation(kind: Kind[Any], verb: str, name: str, bodies: Mapping[str, Object]) -> tuple[str, Object]:
    method, options = _OPERATIONS[verb]
    answer = _reference(f"{name}List" if verb in ("list", "deletecollection") else name)
    operation = {
        "parameters": [{"name": option, "in": "query", "schema": {"type": type_}} for option, type_ in options.items()],
        "responses": {"200": {"description": "OK", "content": {"application/json": {"schema": answer}}}},
        "x-kubernetes-action": method if method in bodies else verb,
        _GVK: _gvk(kind, kind.name),
    }
    body = {"requestBody": {"content": bodies[method], "required": True}} if method in bodies else {}
    return method, {**operation, **body}
