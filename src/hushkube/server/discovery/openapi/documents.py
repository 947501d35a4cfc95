"""The paths and schemas of some kinds: what kubectl, Helm and OpenTofu need to validate, patch and explain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.strategy import PatchType
from hushkube.server.discovery.openapi.operations import Operation, operations
from hushkube.server.discovery.openapi.schemas import GVK, CustomSchema, Schemas, gvk, list_schema_name
from hushkube.server.http.bodies import JSON, PROTOBUF, YAML

Published = Mapping[Kind[Any], CustomSchema | None]
"""Kinds, with None for those that are built in."""


class Contents(NamedTuple):
    """A document's paths, and its schemas by name."""

    paths: Mapping[str, Object]
    schemas: Mapping[str, Object]


def v3_document(kinds: Published) -> Object:
    paths, schemas = contents(kinds, v2=False)
    info = {"title": "Kubernetes", "version": "unversioned"}
    return {"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def contents(kinds: Published, *, v2: bool) -> Contents:
    schemas = Schemas(v2=v2)
    paths: dict[str, dict[str, object]] = {}
    for kind, custom in kinds.items():
        own = schemas.add_kind(kind, custom)
        for operation in operations(kind, is_custom=custom is not None):
            subject = own
            if operation.subject != kind and not operation.is_stream:
                subject = schemas.add_kind(operation.subject)
            variables = re.findall(r"{(\w+)}", operation.path)
            parameters = [_parameter(name, "path", "string", v2=v2) for name in variables]
            item = paths.setdefault(operation.path, {"parameters": parameters} if parameters else {})
            described = _operation(operation, subject, schemas, is_custom=custom is not None)
            item[operation.method] = {**described, GVK: gvk(kind if custom else operation.subject)}
    return Contents(paths, schemas.by_name)


def _operation(operation: Operation, subject: str, schemas: Schemas, *, is_custom: bool) -> Object:
    """`subject` names the schema of the operation's kind."""
    parameters = [_parameter(name, "query", type_, v2=schemas.v2) for name, type_ in operation.options.items()]
    result: dict[str, object] = {"operationId": operation.identifier, "x-kubernetes-action": operation.action}
    body = _body(operation, subject, schemas)
    consumes = ["*/*"]
    if operation.action == "patch":
        consumes = [how.value for how in PatchType if not (is_custom and how is PatchType.STRATEGIC)]
    answer = _answer(operation, subject, schemas)
    is_required = operation.method != "delete"
    if schemas.v2:
        result["consumes"] = consumes
        result["produces"] = _produces(operation, is_custom=is_custom)
        result["responses"] = {"200": {"description": "OK", "schema": answer}}
        if body:
            parameters.append({"name": "body", "in": "body", "required": is_required, "schema": body})
    else:
        result["responses"] = {"200": {"description": "OK", "content": {JSON: {"schema": answer}}}}
        if body:
            result["requestBody"] = {
                "content": {media: {"schema": body} for media in consumes},
                "required": is_required,
            }
    return {**result, "parameters": parameters} if parameters else result


def _produces(operation: Operation, *, is_custom: bool) -> list[str]:
    if operation.is_stream:
        return ["*/*"]
    return [JSON, YAML] if is_custom else [JSON, YAML, PROTOBUF]


def _body(operation: Operation, subject: str, schemas: Schemas) -> Object | None:
    match operation.action:
        case "post" | "put":
            return schemas.reference(subject)
        case "patch":
            return schemas.reference(schemas.add("Patch"))
        case "delete" | "deletecollection":
            return schemas.reference(schemas.add("meta.v1.DeleteOptions"))
    return None


def _answer(operation: Operation, subject: str, schemas: Schemas) -> Object:
    if operation.is_stream:
        return {"type": "string"}
    match operation.action:
        case "list":
            return schemas.reference(list_schema_name(subject, operation.subject))
        case "watch" | "watchlist":
            return schemas.reference(schemas.add("WatchEvent"))
        case "delete" | "deletecollection":
            return schemas.reference(schemas.add("meta.v1.Status"))
    return schemas.reference(subject)


def _parameter(name: str, place: str, type_: str, *, v2: bool) -> Object:
    typed: Object = {"type": type_} if v2 else {"schema": {"type": type_}}
    return {"name": name, "in": place, **typed, **({"required": True} if place == "path" else {})}
