"""Field ownership when managers write in different versions of a kind.

Each entry of `managedFields` names its fields as its own version does. So what a write takes from a manager of another
version is worked out in that version, on converted copies.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.managedfields import entries
from hushkube.api.managedfields.conflicts import contested, refuse_conflicts
from hushkube.api.managedfields.sets import union
from hushkube.api.managedfields.walks import Changes
from hushkube.api.objects import Object, dig, with_metadata
from hushkube.api.strategy import Conformed, Writer
from hushkube.registry.catalog import Catalog
from hushkube.registry.versions import Versions

_Kinds = Mapping[str, Kind[Any]]
"""By apiVersion."""
_version_of = itemgetter("apiVersion")


class VersionedFieldManager:
    """`track` and `apply` of a kind's strategy, with the conversions that they cannot wait for themselves."""

    def __init__(self, catalog: Catalog, versions: Versions) -> None:
        self._catalog = catalog
        self._versions = versions

    async def track(self, kind: Kind[Any], new: Object, old: Object | None, writer: Writer) -> Object:
        tracked = self._catalog.strategy(kind).track(new, old, writer)
        others = self._other_versions(kind, old) if old else None
        if old is None or not others:
            return tracked
        if _entries(new) and _entries(new) != _entries(old):
            return tracked  # the client has written the entries itself
        foreign = [each for each in _entries(old) if each["apiVersion"] in others]
        changes = await self._changes(kind, others, new, old, writer)
        return _with_foreign(tracked, foreign, changes)

    async def apply(
        self, kind: Kind[Any], old: Object | None, config: object, writer: Writer, *, force: bool
    ) -> Conformed:
        strategy = self._catalog.strategy(kind)
        others = self._other_versions(kind, old) if old else None
        if old is None or not others:
            return strategy.apply(old, config, writer, force=force)
        translated = [await self._translated(kind, others, old, each) for each in _entries(old)]
        base = with_metadata(old, managedFields=translated)
        new = strategy.apply(base, config, writer, force=True).obj
        own = entries.find(_entries(old), writer.manager, "Apply", writer.subresource, kind.api_version)
        foreign = [each for each in _entries(old) if each["apiVersion"] in others and each is not own]
        changes = await self._changes(kind, others, new, old, writer)
        if not force:
            conflicts = [cut for each in foreign for cut in contested([each], changes[each["apiVersion"]][0])]
            if conflicts:
                local = [each for each in _entries(old) if each["apiVersion"] not in others and each is not own]
                written, _ = strategy.field_manager.changes(new, old, writer.subresource)
                refuse_conflicts(conflicts + contested(local, written))
            new = strategy.apply(base, config, writer, force=False).obj
        return Conformed(_with_foreign(new, foreign, changes), ())

    def _other_versions(self, kind: Kind[Any], obj: Object) -> _Kinds:
        """The served versions in which the object has managers, if their fields may have other names."""
        versions = set(map(_version_of, _entries(obj))) - {kind.api_version}
        if not versions:
            return {}
        definition = self._catalog.definition(kind)
        if definition is not None and dig(definition, "spec", "conversion", "strategy") != "Webhook":
            return {}
        served = (other for other in self._catalog.equivalents(kind) if other.group == kind.group)
        return {other.api_version: other for other in served if other.api_version in versions}

    async def _translated(self, kind: Kind[Any], others: _Kinds, obj: Object, entry: Object) -> Object:
        """The entry with its fields as `kind` names them: those that go when its own are taken out."""
        other = others.get(entry["apiVersion"])
        if other is None:
            return entry
        (theirs,) = await self._versions.convert([obj], kind, other)
        stripped = self._catalog.strategy(other).field_manager.without(theirs, entry["fieldsV1"])
        (rest,) = await self._versions.convert([stripped], other, kind)
        gone, _ = self._catalog.strategy(kind).field_manager.changes(obj, rest, entry.get("subresource", ""))
        return {**entry, "fieldsV1": union(entry["fieldsV1"], gone)}

    async def _changes(
        self, kind: Kind[Any], others: _Kinds, new: Object, old: Object, writer: Writer
    ) -> dict[str, Changes]:
        changes = {}
        for version, other in others.items():
            after, before = await self._versions.convert([new, old], kind, other)
            changes[version] = self._catalog.strategy(other).field_manager.changes(after, before, writer.subresource)
        return changes


def _entries(obj: Object) -> entries.Entries:
    found: entries.Entries = obj["metadata"].get("managedFields", ())
    return found


def _with_foreign(new: Object, foreign: entries.Entries, changes: Mapping[str, Changes]) -> Object:
    """Replace the entries of other versions with `foreign`, less what has changed in each one's version."""
    kept = [each for each in _entries(new) if each["apiVersion"] not in changes]
    for each in foreign:
        kept += entries.without([each], union(*changes[each["apiVersion"]]))
    return with_metadata(new, managedFields=entries.capped(entries.ordered(kept)) or None)
