"""The shape of a value: its type, its fields, and how its lists and maps merge."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hushkube.api.objects import Object

_FACTS = Path(__file__).parent.parent / "generated" / "facts"

LONG_LIST = 16
"""From this length on, the walks look for a stored item in the whole list, and not only in its former place."""


class Field(NamedTuple):
    """One field of a struct, with what its Go tags and its OpenAPI schema say of it."""

    shape: Shape
    wire: Sequence[int] = ()
    """Its protobuf number, after those of the inlined structs that hold it."""
    pointer: bool = False
    """Whether a zero value differs from no value."""
    always: bool = False
    """Whether it is written even when empty."""
    omitzero: bool = False
    required: bool = False
    enum: Sequence[str] = ()
    default: Any = None


class Shape:
    """The type of a value, and how it is merged.

    `type` is struct, map, list, any, or the name of a scalar such as string, int32 or Quantity.
    """

    def __init__(
        self,
        type: str,
        *,
        name: str = "",
        item: Shape | None = None,
        fields: Callable[[], Mapping[str, Field]] = dict,
        atomic: bool = True,
        keys: Sequence[str] = (),
        merge_key: str | None = None,
    ) -> None:
        self.type = type
        self.name = name
        """Of a built-in struct, such as `core.v1.Pod`."""
        self.atomic = atomic
        """Whether it is owned and applied as a whole. A list that is not atomic and has no keys is a set."""
        self.keys = keys
        self.merge_key = merge_key
        """For strategic patches: None if the list is replaced, empty if it merges as a set."""
        self._item = item
        self._fields = fields

    @cached_property
    def fields(self) -> Mapping[str, Field]:
        return self._fields()

    @cached_property
    def item(self) -> Shape:
        """Of a list's items, or of the values under the keys that are not fields."""
        return self._item or ANY

    @cached_property
    def is_flat(self) -> bool:
        """Whether it is a built-in struct with only atomic fields."""
        return bool(self.name) and all(field.shape.atomic for field in self.fields.values())

    def child(self, name: str) -> Shape:
        field = self.fields.get(name)
        return self.item if field is None else field.shape


ANY = Shape("any", atomic=False)
"""A value without a schema. Its objects merge by key, and its lists are atomic."""


@cache
def package_facts(package: str) -> Mapping[str, Object]:
    """The structs of a package such as `core.v1`, by their OpenAPI names."""
    return msgspec.json.decode((_FACTS / f"{package}.json").read_bytes(), type=dict[str, Any])


@cache
def _openapi_prefix(package: str) -> str:
    return next(iter(package_facts(package))).rpartition(".")[0]


def openapi_name(name: str) -> str:
    package, _, bare = name.rpartition(".")
    return f"{_openapi_prefix(package)}.{bare}"


def struct_facts(name: str) -> Object:
    return package_facts(name.rpartition(".")[0])[openapi_name(name)]


def struct_name(api_version: str, kind_name: str) -> str:
    """`rbac.authorization.k8s.io/v1` and `Role` as `rbac.v1.Role`."""
    if kind_name == "DeleteOptions":
        return "meta.v1.DeleteOptions"
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}.{version}.{kind_name}"


@cache
def named(name: str) -> Shape:
    """The shape of a scalar or struct type. Raises LookupError or OSError if there is no such struct."""
    if "." not in name:
        return Shape(name)
    facts = struct_facts(name)

    def fields() -> dict[str, Field]:
        return {field: _field(about) for field, about in facts["fields"].items()}

    return Shape("struct", name=name, fields=fields, atomic=facts.get("atomic", False))


def _field(facts: Object) -> Field:
    return Field(_shape(facts["type"], facts), **{name: facts[name] for name in Field._fields if name in facts})


def _shape(type_name: str, facts: Object) -> Shape:
    if type_name.startswith("[]"):
        return Shape(
            "list",
            item=_shape(type_name[2:], {}),
            atomic=facts.get("list", "atomic") == "atomic",
            keys=facts.get("keys", ()),
            merge_key=facts.get("mergeKey", "") if "merge" in facts.get("strategy", "") else None,
        )
    if type_name.startswith("{}"):
        return Shape("map", item=_shape(type_name[2:], {}), atomic=facts.get("map") == "atomic")
    return named(type_name)
