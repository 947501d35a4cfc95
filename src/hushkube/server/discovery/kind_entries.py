"""What a document says of each served kind, kept in order as the catalog changes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from hushkube.api.kinds import Kind
from hushkube.registry.catalog import Catalog

E = TypeVar("E")


class _Version(Generic[E]):
    """The entries of one group version: those of built-in kinds, and then the others by resource."""

    def __init__(self) -> None:
        self.entries: list[E] = []
        self._resources: list[str] = []  # one for each entry, and empty for a built-in kind

    def add(self, resource: str, entry: E) -> None:
        place = bisect_right(self._resources, resource)
        self._resources.insert(place, resource)
        self.entries.insert(place, entry)

    def discard(self, resource: str) -> None:
        place = bisect_left(self._resources, resource)
        if self._resources[place : place + 1] == [resource]:
            del self._resources[place], self.entries[place]


class KindEntries(Generic[E]):
    """A change of one definition makes only that one's entries again, and not before they are asked for."""

    def __init__(self, catalog: Catalog, describe: Callable[[Kind[Any]], E], *groups: str) -> None:
        """The first `catch_up` names these `groups` too, whether the catalog has them or not."""
        self._catalog = catalog
        self._describe = describe
        self._groups: dict[str, dict[str, _Version[E]]] = {}
        self._stale = {group: {""} for group in (*catalog.groups(), *groups)}  # the resources of each, with "" for all
        catalog.on_served_change.add(self._note)

    def of(self, group: str) -> dict[str, list[E]]:
        """By version. The lists change with the next `catch_up`."""
        return {name: version.entries for name, version in self._groups.get(group, {}).items()}

    def catch_up(self) -> list[str]:
        """Returns the groups that have changed since the last call."""
        changed = sorted(self._stale)
        for group in changed:
            resources = self._stale.pop(group)
            versions = self._groups.pop(group, {})
            if "" in resources:
                versions = {}
                self._add(versions, self._catalog.served_in(group))
            else:
                for resource in resources:
                    for version in versions.values():
                        version.discard(resource)
                    self._add(versions, self._catalog.served_as(resource))
            in_use = {name: version for name, version in versions.items() if version.entries}
            if in_use:
                self._groups[group] = in_use
        return changed

    def _note(self, group: str, resource: str) -> None:
        self._stale.setdefault(group, set()).add(resource)

    def _add(self, versions: dict[str, _Version[E]], kinds: Iterable[Kind[Any]]) -> None:
        for kind in kinds:
            resource = "" if self._catalog.is_fixed(kind) else kind.resource
            versions.setdefault(kind.version, _Version()).add(resource, self._describe(kind))
