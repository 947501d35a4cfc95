"""The CEL rules of one node of a schema."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from hushkube.api.cel.source import code_only
from hushkube.api.crd.nodes import RULES, Schema
from hushkube.api.crd.variables import compile_rule, to_cel
from hushkube.api.objects import Object
from hushkube.api.status import FieldError, duplicate, forbidden, invalid, required

if TYPE_CHECKING:
    from hushkube.api.cel.engine import Program

ABSENT: Final = object()

FIELD_STEP = r"\.([^.\[]+)|\['((?:\\.|[^'\\])*)'\]"


def is_transition(rule: Object) -> bool:
    return "oldSelf" in rule["rule"] and bool(re.search(r"(?<![\w.])oldSelf\b", code_only(rule["rule"])))


class _Rule(NamedTuple):
    given: Object
    program: Program
    message: Program | None
    is_transition: bool


class NodeRules:
    """The compiled `x-kubernetes-validations` of one node of a schema."""

    def __init__(self, schema: Schema, *, is_resource: bool) -> None:
        self._schema = schema
        self._rules = [self._compile(rule, is_resource) for rule in schema[RULES]]

    def _compile(self, rule: Object, is_resource: bool) -> _Rule:
        def program(field: str) -> Program:
            return compile_rule(rule[field], self._schema, rule.get("optionalOldSelf", False), is_resource)

        message = program("messageExpression") if "messageExpression" in rule else None
        return _Rule(rule, program("rule"), message, is_transition(rule))

    def evaluate(self, value: object, old: object, path: str, *, unchanged: bool) -> Iterator[FieldError | None]:
        """The outcome of each rule that applies."""
        olds = [] if old is ABSENT or old is None else [to_cel(self._schema, old)]
        variables = {"self": to_cel(self._schema, value), "olds": olds}
        for rule in self._rules:
            has_old_self = bool(olds or rule.given.get("optionalOldSelf"))
            applies = has_old_self if rule.is_transition else not unchanged
            if applies:
                yield self._outcome(rule, variables, path)

    def _outcome(self, rule: _Rule, variables: dict[str, Any], path: str) -> FieldError | None:
        given = rule.given
        shown = self._schema.get("type", "")
        try:
            if rule.program.run(variables) is True:
                return None
        except ValueError as error:
            return invalid(
                path or "<nil>", shown, f"{error} evaluating rule: {given.get('message', given['rule']).strip()}"
            )
        steps = re.findall(FIELD_STEP, given.get("fieldPath", ""))
        path = (path + "".join(f".{name}" if name else f"[{key}]" for name, key in steps)).removeprefix(".") or "<nil>"
        message = _message(rule, variables)
        match given.get("reason"):
            case "FieldValueForbidden":
                return forbidden(path, message)
            case "FieldValueRequired":
                return required(path, message)
            case "FieldValueDuplicate":
                return duplicate(path, shown)
        return invalid(path, shown, message)


def _message(rule: _Rule, variables: dict[str, Any]) -> str:
    try:
        text = rule.message and rule.message.run(variables)
    except ValueError:
        text = None
    if isinstance(text, str) and text.strip() and "\n" not in text and len(text) <= 5 * 1024:
        return text.strip()
    return str(rule.given.get("message", "").strip() or f"failed rule: {rule.given['rule'].strip()}")
