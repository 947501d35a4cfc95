"""What makes the CEL rules of a schema acceptable: their fields, their types and their estimated cost."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from hushkube.api.cel.declarations import Declaration
from hushkube.api.cel.errors import CompileError
from hushkube.api.crd.declarations import REQUEST_BYTES, Declarations
from hushkube.api.crd.nodes import FIELD_STEP, LIST_TYPE, RULES, Schema, inner_schemas, property_of
from hushkube.api.crd.rules import compile_field
from hushkube.api.objects import Object
from hushkube.api.schema.checks import one_of, under
from hushkube.api.schema.rulebook import Faults
from hushkube.api.status import FieldError, forbidden, invalid, required

MAX_RULE_COST = 10_000_000
"""Estimated, for all the values that one rule may be run on."""
MAX_SCHEMA_COST = 100_000_000

_REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")
_NAMED_CONTRIBUTORS = 4


class _Node(NamedTuple):
    schema: Schema
    path: str
    """Empty, or with a dot at its end."""
    cardinality: int | None
    """The most values that it may have in one object. None if a list or a map above it has no bound."""
    is_correlated: bool
    """Whether an update can tell which old value each new one replaces."""


def rule_faults(root: Schema) -> Iterator[FieldError]:
    """A node's rules are compiled only if their other fields, and those of all rules below it, are right."""
    nodes = [node for node in _nodes(_Node(root, "", 1, True)) if node.schema.get(RULES)]
    malformed = [
        fault
        for node in nodes
        for index, rule in enumerate(node.schema[RULES])
        for fault in under(f"{node.path}{RULES}[{index}]", _field_faults(rule, node.schema))
    ]
    yield from malformed
    declarations = Declarations(root)
    costs: dict[str, int] = {}
    for node in nodes:
        if any(fault.field.startswith(node.path) for fault in malformed):
            continue
        declaration = declarations.of(node.schema)
        if declaration is None:
            why = "Internal error: failed to construct type information for rules on a value that has no type"
            yield FieldError(node.path + RULES, "InternalError", why)
            continue
        for index, rule in enumerate(node.schema[RULES]):
            yield from _expression_faults(rule, node, declaration, f"{node.path}{RULES}[{index}]", costs)
    yield from _total_faults(costs)


def _nodes(node: _Node) -> Iterator[_Node]:
    yield node
    schema = node.schema
    most = 1
    if schema.get("type") == "array":
        most = schema.get("maxItems", -1)
    elif "additionalProperties" in schema:
        most = schema.get("maxProperties", -1)
    cardinality = None if node.cardinality is None or most < 0 else node.cardinality * most
    for step, inner in inner_schemas(schema):
        is_correlated = node.is_correlated and (step != "items" or schema.get(LIST_TYPE) == "map")
        yield from _nodes(_Node(inner, f"{node.path}{step}.", cardinality, is_correlated))


def _field_faults(rule: Object, schema: Schema) -> Faults:
    source = rule["rule"].strip()
    message = rule.get("message", "").strip()
    if not source:
        yield required("rule", "rule is not specified")
    elif "message" in rule and not message:
        yield invalid("message", rule["message"], "must be non-empty if specified")
    elif re.search("[\r\n]", message):
        yield invalid("message", rule["message"], "must not contain line breaks")
    elif re.search("[\r\n]", source) and not message:
        yield required("message", "message must be specified if rule contains line breaks")
    if "messageExpression" in rule and not rule["messageExpression"].strip():
        yield required("messageExpression", "messageExpression must be non-empty if specified")
    yield from under("reason", one_of(*_REASONS)(rule.get("reason", "FieldValueInvalid")))
    if "fieldPath" in rule and not _leads_somewhere(rule["fieldPath"], schema):
        yield invalid("fieldPath", rule["fieldPath"], "must be a valid path")


def _leads_somewhere(field_path: str, schema: Schema) -> bool:
    if not re.fullmatch(f"(?:{FIELD_STEP})+", field_path):
        return False
    for name, key in re.findall(FIELD_STEP, field_path):
        inner = property_of(schema, name or key)
        if inner is None:
            return False
        schema = inner
    return True


def _expression_faults(rule: Object, node: _Node, declaration: Declaration, path: str, costs: dict[str, int]) -> Faults:
    """Also notes the cost of each expression under its path."""
    count = REQUEST_BYTES // (declaration.min_json_size + 1) if node.cardinality is None else node.cardinality
    is_transition = False
    for field in ("rule", "messageExpression"):
        if field not in rule:
            continue
        at = f"{path}.{field}"
        try:
            program = compile_field(rule, field, declaration)
        except CompileError as error:
            yield invalid(at, rule[field], str(error))
            break
        costs[at] = program.max_cost(declaration)
        if field == "rule":
            costs[at] *= count
            is_transition = "oldSelf" in program.names
        if costs[at] > MAX_RULE_COST:
            yield forbidden(at, _over_budget(f"estimated {field} cost", costs[at] / MAX_RULE_COST))
    if is_transition and not node.is_correlated:
        yield invalid(
            f"{path}.rule", rule["rule"], "oldSelf cannot be used on the uncorrelatable portion of the schema"
        )
    if "optionalOldSelf" in rule and not is_transition:
        why = "may not be set if oldSelf is not used in rule"
        yield invalid(f"{path}.optionalOldSelf", rule["optionalOldSelf"], why)


def _total_faults(costs: dict[str, int]) -> Faults:
    total = sum(costs.values())
    if total <= MAX_SCHEMA_COST:
        return
    for path in sorted(costs, key=costs.__getitem__, reverse=True)[:_NAMED_CONTRIBUTORS]:
        if costs[path] >= MAX_SCHEMA_COST // 100:
            why = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema"
            yield forbidden(path, why)
    subject = f"{RULES} estimated rule cost total for entire OpenAPIv3 schema"
    yield forbidden("", _over_budget(subject, total / MAX_SCHEMA_COST))


def _over_budget(subject: str, factor: float) -> str:
    shown = f"{factor:f}x" if factor < 1.5 else f"{factor:.1f}x"
    return (
        f"{subject} exceeds budget by factor of {'more than 100x' if factor > 100 else shown} (try simplifying the "
        "rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)"
    )
