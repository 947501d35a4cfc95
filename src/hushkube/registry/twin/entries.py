"""The objects of an import, and what is said about them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Key, Object, key_of

EXAMPLES = 3
MAX_LISTED = 1000


@dataclass(slots=True)
class Entry:
    """An object that is to be stored. `number` is its place in the request, and 0 if the import has made it up."""

    kind: Kind[Any]
    obj: Object
    number: int = 0


class Entries:
    """By kind, and then by namespace and name."""

    def __init__(self) -> None:
        self._by_resource: dict[str, dict[Key, Entry]] = {}

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entries in self._by_resource.values() for entry in entries.values())

    def of(self, kind: Kind[Any]) -> list[Entry]:
        return [*self._by_resource.get(kind.resource, {}).values()]

    def get(self, kind: Kind[Any], key: Key) -> Entry | None:
        return self._by_resource.get(kind.resource, {}).get(key)

    def add(self, entry: Entry) -> None:
        self._by_resource.setdefault(entry.kind.resource, {})[key_of(entry.obj)] = entry

    def remove(self, entry: Entry) -> None:
        del self._by_resource[entry.kind.resource][key_of(entry.obj)]


class Notes:
    """For each thing that the import has done, to how many objects, and the first of them."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._examples: dict[str, list[str]] = {}

    def add(self, text: str, obj: Object, most: int = EXAMPLES) -> None:
        self._counts[text] = self._counts.get(text, 0) + 1
        if self._counts[text] <= most:
            self._examples.setdefault(text, []).append(f"{obj['kind']} {'/'.join(filter(None, key_of(obj)))}")

    def as_json(self) -> list[Object]:
        return [{"text": text, "count": count, "objects": self._examples[text]} for text, count in self._counts.items()]
