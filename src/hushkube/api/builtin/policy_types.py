"""Checking a policy's expressions against the types of the kinds that it names. Importing this loads CEL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

from hushkube.api.cel import types as t
from hushkube.api.cel.admission import Environment
from hushkube.api.cel.errors import CompileError
from hushkube.api.cel.policy import shown_kind
from hushkube.api.cel.types import Type
from hushkube.api.crd.declarations import Declarations, escaped
from hushkube.api.kinds import BUILT_IN
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.schema.shapes import Shape, named, struct_name

MAX_KINDS = 10

_SCALARS = {
    "string": t.STRING,
    "boolean": t.BOOL,
    "int32": t.INT,
    "int64": t.INT,
    "double": t.DOUBLE,
    "bytes": t.BYTES,
    "Time": t.TIMESTAMP,
    "MicroTime": t.TIMESTAMP,
    "IntOrString": t.DYN,
    "FieldsV1": t.object_of("object", {}),
    "RawExtension": t.object_of("object", {}),
}
"""A field of any other type, such as a quantity, has no type on upstream either, and so counts as undefined."""


def expression_warnings(spec: Object, definitions: Sequence[Object]) -> list[Object]:
    """For a policy's status. `definitions` are the cluster's CRDs."""
    wanted = spec.get("paramKind", EMPTY)
    params = _type_of(wanted.get("apiVersion", ""), wanted.get("kind", ""), definitions)
    environments = {}
    for api_version, name in sorted(
        _named_kinds(spec, definitions), key=lambda kind: (kind[0].rpartition("/"), kind[1])
    ):
        subject = _type_of(api_version, name, definitions)
        if subject is not None:
            environments[shown_kind(api_version, name)] = _environment(spec, subject, params)
    warnings: list[Object] = []
    for index, validation in enumerate(spec.get("validations", ())):
        for field in filter(validation.get, ("expression", "messageExpression")):
            warning = "\n".join(_faults(validation[field], environments))
            if warning:
                warnings.append({"fieldRef": f"spec.validations[{index}].{field}", "warning": warning})
    return warnings


def _environment(spec: Object, subject: Type, params: Type | None) -> Environment:
    types = {"object": subject, "oldObject": subject} | ({} if params is None else {"params": params})
    environment = Environment(stored=True, types=types)
    for variable in spec.get("variables", ()):
        with suppress(CompileError):  # upstream does not report the faults of variables
            environment.declare(variable["name"], variable["expression"])
    return environment


def _faults(source: str, environments: Mapping[str, Environment]) -> Iterator[str]:
    for kind, environment in environments.items():
        try:
            environment.compile(source)
        except CompileError as error:
            yield f"{kind}: {str(error).removeprefix('compilation failed: ')}\n"


def _named_kinds(spec: Object, definitions: Sequence[Object]) -> set[tuple[str, str]]:
    """Each by its apiVersion and name. What only a wildcard names is left out."""
    served = {(kind.group, kind.version, kind.plural): kind.name for kind in BUILT_IN}
    for definition in definitions:
        group = definition["spec"]["group"]
        names = definition["spec"]["names"]
        served |= {(group, version["name"], names["plural"]): names["kind"] for version in _served(definition)}
    kinds = set()
    for rule in dig(spec, "matchConstraints", "resourceRules") or ():
        covered = (
            sorted({resource[part] for resource in served}.intersection(rule.get(field, ())))
            for part, field in enumerate(("apiGroups", "apiVersions", "resources"))
        )
        found = [resource for resource in product(*covered) if resource in served][:MAX_KINDS]
        kinds |= {
            (f"{group}/{version}".lstrip("/"), served[group, version, plural]) for group, version, plural in found
        }
        if len(found) == MAX_KINDS:
            break
    return kinds


def _served(definition: Object) -> Iterator[Object]:
    return (version for version in definition["spec"]["versions"] if version["served"])


def _type_of(api_version: str, name: str, definitions: Sequence[Object]) -> Type | None:
    if any((kind.api_version, kind.name) == (api_version, name) for kind in BUILT_IN):
        return _shape_type(named(struct_name(api_version, name)), {})
    for definition in definitions:
        spec = definition["spec"]
        for version in _served(definition):
            if (f"{spec['group']}/{version['name']}", spec["names"]["kind"]) == (api_version, name):
                return _custom_type(version["schema"]["openAPIV3Schema"])
    return None


def _custom_type(schema: Object) -> Type | None:
    """Unlike the rules of its CRD, a policy sees all of an object's metadata."""
    declaration = Declarations(schema).of(schema)
    metadata = _shape_type(named("meta.v1.ObjectMeta"), {})
    if declaration is None or declaration.type.fields is None or metadata is None:
        return None
    return t.object_of("object", {**declaration.type.fields.types, "metadata": metadata})


def _shape_type(shape: Shape, structs: dict[str, Type]) -> Type | None:
    if shape.type in ("list", "map"):
        item = _shape_type(shape.item, structs)
        if item is None:
            return None
        return t.list_of(item) if shape.type == "list" else t.map_of(t.STRING, item)
    if shape.type != "struct":
        return _SCALARS.get(shape.type)
    if shape.name not in structs:
        fields: dict[str, Type] = {}
        structs[shape.name] = t.object_of("object", fields)  # before its fields, since one may lead back to it
        for name, field in shape.fields.items():
            found = _shape_type(field.shape, structs)
            if found is not None:
                fields |= {name: found, escaped(name): found}
    return structs[shape.name]
