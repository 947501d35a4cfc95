"""Validating a value by a structural schema. What an update leaves as it was is not validated again (ratcheting)."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from hushkube.api.crd.keywords import item_key, type_fault, value_faults
from hushkube.api.crd.nodes import LIST_TYPE, RULES, Schema, inner_schemas, items_of, property_of
from hushkube.api.crd.rules import ABSENT, NodeRules, is_transition
from hushkube.api.objects import EMPTY, share
from hushkube.api.status import MAX_CAUSES, FieldError, invalid

MAX_SECONDS: Final = 1.0
"""Of CPU time, for validating one object."""

_NO_FIELD = "<nil>"
_BLOCKING = {f"FieldValue{reason}" for reason in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_UNCHECKED = invalid(
    _NO_FIELD,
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
        self._is_resource = is_resource
        self._compiled: dict[int, NodeRules] = {}
        self._with_rules: set[int] = set()  # the ids of the nodes that have rules, or hold one that has
        self._with_transitions: set[int] = set()
        self._deadline = 0.0
        self._find_rules(schema)

    def _find_rules(self, schema: Schema) -> None:
        inner = [node for _, node in inner_schemas(schema)]
        for node in inner:
            self._find_rules(node)
        rules = schema.get(RULES, ())
        if rules or not self._with_rules.isdisjoint(map(id, inner)):
            self._with_rules.add(id(schema))
        if any(map(is_transition, rules)) or not self._with_transitions.isdisjoint(map(id, inner)):
            self._with_transitions.add(id(schema))

    def faults(self, value: object, old: object = ABSENT) -> list[FieldError]:
        root = _Place(self._schema, value, old, "")
        self._deadline = time.thread_time() + MAX_SECONDS
        try:
            faults = list(islice(self._schema_faults(root), MAX_CAUSES))
            if self._with_rules and any(fault.reason in _BLOCKING for fault in faults):
                return [*faults, _UNCHECKED]
            return faults + list(islice(self._rule_faults(root), MAX_CAUSES))
        except _TooCostly:
            return [invalid(_NO_FIELD, None, "validation failed due to running out of cost budget")]

    def _check_deadline(self) -> None:
        if time.thread_time() > self._deadline:
            raise _TooCostly

    def _schema_faults(self, place: _Place) -> Iterator[FieldError]:
        schema, value, _, path = place
        self._check_deadline()
        if place.unchanged:
            return
        fault = type_fault(schema, value, path)
        if fault:
            yield fault
        elif value is not None:
            yield from value_faults(schema, value, path)
            yield from self._junctors(place)
            for inner in _inside(place):
                yield from self._schema_faults(inner)

    def _junctors(self, place: _Place) -> Iterator[FieldError]:
        def faults(branch: Schema) -> list[FieldError]:
            return list(islice(self._schema_faults(_Place(branch, place.value, ABSENT, place.path)), MAX_CAUSES))

        def failed(demand: str) -> FieldError:
            return invalid(_NO_FIELD, "", f'"{place.path}" must {demand}')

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

    def _rule_faults(self, place: _Place) -> Iterator[FieldError]:
        schema = place.schema
        node = id(place.schema)
        if node not in self._with_rules or place.value is None:
            return
        unchanged = place.unchanged
        if unchanged and node not in self._with_transitions:
            return
        if RULES in schema:
            if node not in self._compiled:
                self._compiled[node] = NodeRules(schema, is_resource=self._is_resource and not place.path)
            for fault in self._compiled[node].evaluate(place.value, place.old, place.path, unchanged=unchanged):
                self._check_deadline()
                if fault:
                    yield fault
        for inner in _inside(place, map_keys_in_brackets=True):
            yield from self._rule_faults(inner)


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
