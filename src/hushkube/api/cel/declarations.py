"""What is declared about a JSON value, and the value as CEL then sees it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import check_time
from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.values import Compound, equal, equal_maps, from_key, type_name


class Property(NamedTuple):
    """A field of an object."""

    json_name: str
    declaration: Declaration


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    """The type of a JSON value, the bounds that estimates of cost rely on, and how to read it."""

    type: t.Type
    max_size: int = 0
    """In bytes, items or entries. Upstream takes it to be 0 for all else, and for a map's keys."""
    min_json_size: int = 2
    properties: Mapping[str, Property] = field(default_factory=dict)
    """By their escaped names."""
    item: Declaration | None = None
    """Of a list's items or a map's values."""
    list_keys: Sequence[str] | None = None
    """The fields that identify an item of a list that is a map. Empty for a set, and None if order matters."""
    parse: Callable[[str], Any] | None = None
    """Makes the value from its string."""

    def value(self, given: Any) -> Any:
        """The fields of objects and maps are read when they are first used. Raises ValueError."""
        if given is None or self.type == t.DYN:
            return given
        found = type_name(given)
        if self.parse and found == "string":
            return self.parse(given)
        if found == "map" and (self.type.fields or self.type.name == "map"):
            return _View(self, given)
        if found == "list" and self.type.name == "list":
            assert self.item
            items = map(self.item.value, given)
            return list(items) if self.list_keys is None else KeyedList(list(items), self.list_keys)
        if found == self.type.name:
            return given
        if found == "int" and self.type == t.DOUBLE and abs(given) <= sys.float_info.max:
            return float(given)
        if found == "double" and self.type == t.INT and given.is_integer():
            return int(given)
        raise EvalError(f"invalid data, expected {self.type}, got {found}")


class _View(Compound, Mapping[Any, Any]):
    """An object or a map. A field of an object is absent if it is null, or if it is not declared."""

    __slots__ = ("_declaration", "_read", "json")

    def __init__(self, declaration: Declaration, json: Mapping[str, Any]) -> None:
        self._declaration = declaration
        self._read: dict[str, Any] = {}
        self.json = json

    def _find(self, key: Any) -> Property | None:
        if self._declaration.item:
            return Property(key, self._declaration.item) if key in self.json else None
        properties = self._declaration.properties
        found = properties.get(key) or properties.get(f"__{key}__")  # a reserved word need not be escaped
        return found if found and self.json.get(found.json_name) is not None else None

    def __contains__(self, key: object) -> bool:
        return key in self._read or self._find(key) is not None

    def __getitem__(self, key: Any) -> Any:
        if key not in self._read:
            found = self._find(key)
            if found is None:
                raise KeyError(key)
            self._read[key] = found.declaration.value(self.json[found.json_name])
        return self._read[key]

    def __iter__(self) -> Iterator[str]:
        if self._declaration.item:
            return iter(self.json)
        return (name for name in self._declaration.properties if name in self)

    def __len__(self) -> int:
        return len(self.json)

    def equals(self, other: Any) -> bool:
        if self._declaration.item or not isinstance(other, _View):
            return equal_maps(self, other)
        if self.json is other.json:
            return True
        if self.json.keys() != other.json.keys():
            return False
        check_time()
        declared = {each.json_name: each.declaration for each in self._declaration.properties.values()}
        for name, mine in self.json.items():
            read = declared.get(name, _ANYTHING).value
            if not equal(read(mine), read(other.json[name])):
                return False
        return True


_ANYTHING = Declaration(t.DYN)


class KeyedList(Compound, list[Any]):
    """A list whose type is `set` or `map`. Left of `==` its order does not matter, and left of `+` it merges."""

    def __init__(self, items: list[Any], keys: Sequence[str]) -> None:
        super().__init__(items)
        self._keys = keys

    def _identity(self, item: Any) -> Hashable:
        if isinstance(item, _View):
            item = item.json
        if self._keys and isinstance(item, Mapping):
            return _frozen([item.get(key) for key in self._keys])
        return _frozen(item)

    def equals(self, other: Any) -> bool:
        if not isinstance(other, list) or len(self) != len(other):
            return False
        mine = {self._identity(item): item for item in self}
        return all(self._identity(item) in mine and equal(mine[self._identity(item)], item) for item in other)

    def merged(self, other: list[Any]) -> KeyedList:
        """An item of the other list takes the place of the one with its identity, or else comes last."""
        items = {self._identity(item): item for item in (*self, *other)}
        return KeyedList(list(items.values()), self._keys)


def _frozen(value: Any) -> Hashable:
    check_time()
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if isinstance(value, Mapping):
        return frozenset((from_key(key), _frozen(part)) for key, part in value.items())
    return type_name(value), getattr(value, "is_present", value)
