"""A cluster's objects at rest, in a form in which two runs can be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hushkube.api.objects import Object, is_deleting
from hushkube.testing.explorer.aliases import TIME, Aliases, NamePatterns
from hushkube.testing.explorer.fields import fields_of
from hushkube.testing.explorer.relevance import ObjectKey, is_compared, is_derived
from hushkube.testing.explorer.scenario import Ignored


class Deletion(NamedTuple):
    """An object that has gone, as it last was."""

    key: ObjectKey
    obj: Object
    by_operator: bool
    had_rested: bool
    """Whether it existed when the cluster was at rest."""


class State(NamedTuple):
    """What a run has seen, at one moment."""

    objects: Mapping[ObjectKey, Object]
    touched: frozenset[ObjectKey]
    """Those that have changed since the set-up."""
    deletions: Sequence[Deletion]
    """All since the set-up."""
    time: float

    def everything(self) -> list[tuple[ObjectKey, Object]]:
        return [*((deletion.key, deletion.obj) for deletion in self.deletions), *self.objects.items()]


class Group:
    """The objects that have one name once its random words are starred. Usually that is one object."""

    def __init__(self, resource: str, aliases: Aliases, ignored: Sequence[Ignored]) -> None:
        self.objects: list[Object] = []
        self.is_touched = False
        self._resource = resource
        self._aliases = aliases
        self._ignored = ignored

    @cached_property
    def fields(self) -> Mapping[str, list[str]]:
        """All values of each path, sorted. A field that holds only a time is left out."""
        found: dict[str, list[str]] = {}
        for obj in self.objects:
            for path, value in fields_of(self._resource, obj, self._ignored):
                text = self._aliases.text(value)
                if text != TIME:
                    found.setdefault(self._aliases.path(path), []).append(text)
        return {path: sorted(values) for path, values in found.items()}

    @property
    def is_derived(self) -> bool:
        return all(map(is_derived, self.objects))

    @property
    def deleting(self) -> list[Object]:
        return [*filter(is_deleting, self.objects)]


class Outcome(NamedTuple):
    """A State, by names that are the same in every run."""

    groups: Mapping[ObjectKey, Group]
    deletions: Counter[ObjectKey]

    def count(self, key: ObjectKey) -> int:
        return len(self.groups[key].objects) if key in self.groups else 0


def outcome_of(state: State, patterns: NamePatterns, ignored: Sequence[Ignored]) -> Outcome:
    deleted = [(deletion.key, deletion.obj) for deletion in state.deletions]
    aliases = Aliases([*state.objects.items()], deleted, patterns, state.time)
    by_uid = {obj["metadata"]["uid"]: obj for _, obj in state.everything()}

    def counts(key: ObjectKey, obj: Object) -> bool:
        return is_compared(key, obj, by_uid) and not is_ignored(key, obj, ignored)

    groups: dict[ObjectKey, Group] = {}
    for key, obj in state.objects.items():
        if counts(key, obj):
            group = groups.setdefault(aliases.key(key), Group(key.resource, aliases, ignored))
            group.objects.append(obj)
            group.is_touched |= key in state.touched
    deletions: Counter[ObjectKey] = Counter()
    for deletion in state.deletions:
        alias = aliases.key(deletion.key)
        # An operator that finds a twin of its own making is right to delete it.
        may_be_twin = alias != deletion.key and not deletion.had_rested
        is_rollout = is_derived(deletion.obj) and not deletion.by_operator
        if counts(deletion.key, deletion.obj) and not may_be_twin and not is_rollout:
            deletions[alias] += 1
    return Outcome(groups, deletions)


def is_ignored(key: ObjectKey, obj: Object, ignored: Sequence[Ignored]) -> bool:
    return any(not each.field and each.covers_object(key.resource, obj) for each in ignored)
