"""Validating a value by a structural schema. What an update leaves as it was is not validated again (ratcheting)."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from hushkube.api.crd.keywords import item_key, type_fault, value_faults
from hushkube.api.crd.nodes import ABSENT, LIST_TYPE, NO_FIELD, RULES, Schema, inner_schemas, items_of, property_of
from hushkube.api.objects import EMPTY, share
from hushkube.api.status import MAX_CAUSES, FieldError, invalid
from hushkube.api.strategy import Lengthy, must_be_brief

if TYPE_CHECKING:
    from hushkube.api.cel.budget import Budget
    from hushkube.api.crd.declarations import Declarations
    from hushkube.api.crd.rules import NodeRules

MAX_COST: Final = 10_000_000
"""Of all the rules that are run on one object."""
MAX_SECONDS: Final = 30.0
"""Of CPU time, for validating one object."""
BRIEF_SECONDS: Final = 0.2
"""Of CPU time, where the caller has others waiting."""

_BLOCKING = {f"FieldValue{reason}" for reason in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_UNCHECKED = invalid(
    NO_FIELD,
    None,
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation",
)


class _TooCostly(Exception):
    pass


class _Place(NamedTuple):
    schema: Schema
    value: Any
    old: Any
    """The value that it replaces, or ABSENT if there is none or none can be told."""
    path: str

    @property
    def unchanged(self) -> bool:
        return self.value == self.old and share(self.value, self.old) is self.old


class Validator:
    """Validates values by one schema: first its OpenAPI keywords, and then its CEL rules."""

    def __init__(self, schema: Schema, *, is_resource: bool = True) -> None:
        self._schema = schema
        self._rules: dict[int, NodeRules] = {}  # by the id of their node
        self._with_rules: set[int] = set()  # the ids of the nodes that have rules, or hold one that has
        self._with_transitions: set[int] = set()
        if _has_rules(schema):
            from hushkube.api.crd.declarations import Declarations

            self._compile(schema, Declarations(schema if is_resource else None))

    def _compile(self, schema: Schema, declarations: Declarations) -> None:
        from hushkube.api.crd.rules import NodeRules

        inner = [node for _, node in inner_schemas(schema)]
        for node in inner:
            self._compile(node, declarations)
        rules = NodeRules(schema, declarations.of(schema)) if schema.get(RULES) else None
        if rules:
            self._rules[id(schema)] = rules
        if rules or not self._with_rules.isdisjoint(map(id, inner)):
            self._with_rules.add(id(schema))
        if (rules and rules.has_transitions) or not self._with_transitions.isdisjoint(map(id, inner)):
            self._with_transitions.add(id(schema))

    def faults(self, value: object, old: object = ABSENT, earlier: Sequence[FieldError] = ()) -> list[FieldError]:
        """Some `earlier` faults of the object keep the rules from running, like some of the schema's own.

        Raises Lengthy. Several threads may call this at once.
        """
        root = _Place(self._schema, value, old, "")
        is_brief = must_be_brief.get()
        deadline = time.thread_time() + (BRIEF_SECONDS if is_brief else MAX_SECONDS)
        try:
            faults = list(islice(_Keywords(deadline).faults(root), MAX_CAUSES))
            if not self._rules:
                return faults
            if any(fault.reason in _BLOCKING for fault in (*earlier, *faults)):
                return [*faults, _UNCHECKED]
            return faults + list(islice(self._all_rule_faults(root, deadline), MAX_CAUSES))
        except _TooCostly:
            if is_brief:
                raise Lengthy from None
            return [invalid(NO_FIELD, None, "validation failed due to running out of cost budget")]

    def _all_rule_faults(self, root: _Place, deadline: float) -> Iterator[FieldError]:
        from hushkube.api.cel.budget import Budget
        from hushkube.api.cel.errors import OutOfTime
        from hushkube.api.crd.rules import RulesEnded

        try:
            yield from self._rule_faults(root, Budget(MAX_COST, deadline - time.thread_time()))
        except RulesEnded as ended:
            yield ended.fault
        except OutOfTime:
            raise _TooCostly from None

    def _rule_faults(self, place: _Place, budget: Budget) -> Iterator[FieldError]:
        node = id(place.schema)
        if node not in self._with_rules or place.value is None:
            return
        unchanged = place.unchanged
        if unchanged and node not in self._with_transitions:
            return
        if node in self._rules:
            yield from self._rules[node].faults(place.value, place.old, place.path, budget, unchanged=unchanged)
        for inner in _inside(place, map_keys_in_brackets=True):
            yield from self._rule_faults(inner, budget)


def _has_rules(schema: Schema) -> bool:
    return bool(schema.get(RULES)) or any(_has_rules(inner) for _, inner in inner_schemas(schema))


class _Keywords:
    """One validation by the OpenAPI keywords, which must end by a reading of the thread's CPU time."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def faults(self, place: _Place) -> Iterator[FieldError]:
        schema, value, _, path = place
        if time.thread_time() > self._deadline:
            raise _TooCostly
        if place.unchanged:
            return
        fault = type_fault(schema, value, path)
        if fault:
            yield fault
        elif value is not None:
            yield from value_faults(schema, value, path)
            yield from self._junctors(place)
            for inner in _inside(place):
                yield from self.faults(inner)

    def _junctors(self, place: _Place) -> Iterator[FieldError]:
        def faults(branch: Schema) -> list[FieldError]:
            return list(islice(self.faults(_Place(branch, place.value, ABSENT, place.path)), MAX_CAUSES))

        def failed(demand: str) -> FieldError:
            return invalid(NO_FIELD, "", f'"{place.path}" must {demand}')

        schema = place.schema
        if "not" in schema and not faults(schema["not"]):
            yield failed("not validate the schema (not)")
        found = [fault for branch in schema.get("allOf", ()) for fault in faults(branch)]
        if found:
            yield from (*found, failed("validate all the schemas (allOf)"))
        outcomes = [faults(branch) for branch in schema.get("anyOf", ())]
        if outcomes and all(outcomes):
            yield from (failed("validate at least one schema (anyOf)"), *min(outcomes, key=len))
        outcomes = [faults(branch) for branch in schema.get("oneOf", ())]
        valid = outcomes.count([])
        if outcomes and valid != 1:
            counted = f"{valid} valid alternatives" if valid else "none valid"
            yield from (failed(f"validate one and only one schema (oneOf). Found {counted}"), *min(outcomes, key=len))


def _inside(place: _Place, *, map_keys_in_brackets: bool = False) -> Iterator[_Place]:
    schema, value, old, path = place
    if isinstance(value, dict):
        before = old if isinstance(old, dict) else EMPTY
        for name, part in value.items():
            inner = property_of(schema, name)
            if inner:
                bracketed = map_keys_in_brackets and name not in schema.get("properties", EMPTY)
                at = f"{path}[{name}]" if bracketed else f"{path}.{name}".removeprefix(".")
                yield _Place(inner, part, before.get(name, ABSENT), at)
    elif isinstance(value, list) and items_of(schema):
        inner = items_of(schema)
        keyed = schema.get(LIST_TYPE) == "map" and isinstance(old, list)
        earlier = {item_key(schema, item): item for item in old} if keyed else EMPTY
        for index, item in enumerate(value):
            if keyed:
                was = earlier.get(item_key(schema, item), ABSENT)
            elif value is old:
                was = item
            else:
                was = ABSENT
            yield _Place(inner, item, was, f"{path}[{index}]")
