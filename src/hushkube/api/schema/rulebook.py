"""What the schemas do not say: defaults and checks by struct, and `KindRules` by kind.

The modules of `api.builtin.groups` register these as they are imported, which happens when a group is first used.
"""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from hushkube.api.objects import EMPTY, Object
from hushkube.api.status import FieldError
from hushkube.api.strategy import ScalePaths
from hushkube.api.values import names

Faults = Iterable[FieldError]
Check = Callable[[Any], Faults]
"""Finds the faults of one value. Their paths are relative to it: empty for the value itself."""
Draft = dict[str, Any]
"""A struct that is being defaulted. It may be changed in place, but what it holds may not."""

CheckT = TypeVar("CheckT", bound=Check)
FillT = TypeVar("FillT", bound=Callable[[Draft], None])

USERS_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")


class KindRules(NamedTuple):
    """What sets one kind apart. Status is split from the rest whenever the kind has that subresource."""

    name: names.Format = names.dns_subdomain
    stored: bool = True
    """False for a question, such as a review, which needs no name."""
    generation: tuple[str, ...] = ()
    """The dotted paths whose change counts as a new generation."""
    immutable: tuple[str, ...] = ()
    status_on_create: bool = False
    """Whether a create keeps the status that it was given."""
    kept_by_status: tuple[str, ...] = ()
    """The fields of `metadata` that a write to `status` leaves as they were."""
    prepare: Callable[[Object, Object | None, str], Object] | None = None
    check: Callable[[Object, Object | None, str], Faults] | None = None
    """The checks that need the old object or the subresource."""
    fields: Mapping[str, Callable[[Object], str]] = EMPTY
    scale: ScalePaths | None = None


class StructRules:
    """The defaults and checks of one struct, as a `Rulebook` has registered them.

    Unless it is `free`, a field that the schema requires must not be empty, and an enum must hold a member.
    """

    def __init__(self) -> None:
        self.defaults: dict[str, object] = {}
        self.fills: list[Callable[[Draft], None]] = []
        self.disabled: set[str] = set()
        self.kept_empty: set[str] = set()
        self.needed: set[str] = set()
        self.free: set[str] = set()
        self.shared: set[str] = set()
        self.field_checks: dict[str, Check] = {}
        self.checks: list[Check] = []
        self.kind_rules = KindRules()


_STRUCTS: defaultdict[str, StructRules] = defaultdict(StructRules)


def rules_of(struct: str) -> StructRules:
    importlib.import_module(f"hushkube.api.builtin.groups.{struct.partition('.')[0]}")
    return _STRUCTS[struct]


class Rulebook:
    """Registers the rules of one package, such as `core.v1`. `structs` is one name, or several with spaces between."""

    def __init__(self, package: str) -> None:
        self._package = package

    def _each(self, structs: str) -> list[StructRules]:
        return [_STRUCTS[f"{self._package}.{name}"] for name in structs.split()]

    def kind(self, structs: str, kind_rules: KindRules) -> None:
        for rules in self._each(structs):
            rules.kind_rules = kind_rules

    def defaults(self, structs: str, /, **values: object) -> None:
        for rules in self._each(structs):
            rules.defaults |= values

    def fill(self, structs: str) -> Callable[[FillT], FillT]:
        """For defaults that depend on other fields. It runs after the struct's parts have had theirs."""

        def add(function: FillT) -> FillT:
            for rules in self._each(structs):
                rules.fills.append(function)
            return function

        return add

    def disabled(self, structs: str, fields: str) -> None:
        """Fields behind a feature gate that is off by default. They are dropped, as upstream drops them."""
        for rules in self._each(structs):
            rules.disabled.update(fields.split())

    def keep_empty(self, structs: str, fields: str) -> None:
        """Fields whose empty value is not the same as none, and so gets no default."""
        for rules in self._each(structs):
            rules.kept_empty.update(fields.split())

    def needed(self, structs: str, fields: str) -> None:
        """Fields that must not be empty, although the schema does not say so."""
        for rules in self._each(structs):
            rules.needed.update(fields.split())

    def free(self, structs: str, fields: str = "*") -> None:
        """Fields on which neither the schema's demands nor the rules of their own type are enforced."""
        for rules in self._each(structs):
            rules.free.update(fields.split())

    def shared(self, structs: str, fields: str) -> None:
        """Fields whose very value many objects share, so that the work on it is worth remembering."""
        for rules in self._each(structs):
            rules.shared.update(fields.split())

    def fields(self, structs: str, /, **checks: Check) -> None:
        """Checks that run on a field when it is present and has changed."""
        for rules in self._each(structs):
            rules.field_checks |= checks

    def check(self, structs: str) -> Callable[[CheckT], CheckT]:
        """For checks across fields. It runs when any part of the struct has changed."""

        def add(function: CheckT) -> CheckT:
            for rules in self._each(structs):
                rules.checks.append(function)
            return function

        return add
