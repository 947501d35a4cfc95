"""Running the CEL rules of one node of a schema."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.declarations import Declaration
from hushkube.api.cel.errors import CallLimitExceeded, CompileError, NoSuchOverload, OutOfBudget, OutOfTime
from hushkube.api.cel.program import Program, compile_expression
from hushkube.api.cel.values import NONE, Optional
from hushkube.api.crd.nodes import ABSENT, FIELD_STEP, NO_FIELD, RULES, Schema
from hushkube.api.crd.released_rules import compile_as_released, value_as_released
from hushkube.api.objects import Object
from hushkube.api.status import FieldError, duplicate, forbidden, invalid, required

MAX_MESSAGE_BYTES = 5 * 1024


def compile_field(rule: Object, field: str, declaration: Declaration, *, stored: bool = False) -> Program:
    """`field` is `rule` or `messageExpression`. Raises CompileError."""
    own = declaration.type
    variables = {"self": own, "oldSelf": t.optional_of(own) if rule.get("optionalOldSelf") else own}
    try:
        program = compile_expression(rule[field], variables, stored=stored)
    except CompileError as error:
        if field == "rule":
            raise
        raise CompileError(f"messageExpression {error}") from None
    if field == "rule" and program.type != t.BOOL:
        raise CompileError("cel expression must evaluate to a bool")
    if field != "rule" and program.type != t.STRING:
        raise CompileError("messageExpression must evaluate to a string")
    return program


class RulesEnded(Exception):
    """A budget is used up, so no further rule of the object is run."""

    def __init__(self, fault: FieldError) -> None:
        self.fault = fault


class _Expression(NamedTuple):
    program: Program
    is_checked: bool


class _Rule(NamedTuple):
    given: Object
    test: _Expression
    message: _Expression | None

    @property
    def is_transition(self) -> bool:
        return "oldSelf" in self.test.program.names

    @property
    def name(self) -> str:
        return str(self.given.get("message", "").strip() or self.given["rule"].strip())


class _Value:
    """A value in the two forms that expressions may need, each made on first use."""

    def __init__(self, schema: Schema, declaration: Declaration | None, json: object) -> None:
        self._schema = schema
        self._declaration = declaration
        self._json = json

    @cached_property
    def _typed(self) -> Any:
        assert self._declaration  # no expression is checked without one
        return self._declaration.value(self._json)

    @cached_property
    def _untyped(self) -> Any:
        return value_as_released(self._schema, self._json)

    def seen_by(self, expression: _Expression) -> Any:
        return self._typed if expression.is_checked else self._untyped


class NodeRules:
    """The compiled `x-kubernetes-validations` of one node of a stored schema."""

    def __init__(self, schema: Schema, declaration: Declaration | None) -> None:
        self._schema = schema
        self._declaration = declaration
        self._rules = []
        for rule in schema[RULES]:
            message = self._compile(rule, "messageExpression") if "messageExpression" in rule else None
            self._rules.append(_Rule(rule, self._compile(rule, "rule"), message))
        self.has_transitions = any(rule.is_transition for rule in self._rules)

    def _compile(self, rule: Object, field: str) -> _Expression:
        if self._declaration:
            try:
                return _Expression(compile_field(rule, field, self._declaration, stored=True), is_checked=True)
            except CompileError:
                pass
        program = compile_as_released(rule[field], self._schema, optional_old=rule.get("optionalOldSelf", False))
        return _Expression(program, is_checked=False)

    def faults(self, value: object, old: object, path: str, budget: Budget, *, unchanged: bool) -> Iterator[FieldError]:
        """Raises RulesEnded or OutOfTime."""
        new = _Value(self._schema, self._declaration, value)
        has_old = self.has_transitions and old is not ABSENT and old is not None
        before = _Value(self._schema, self._declaration, old) if has_old else None
        for rule in self._rules:
            is_optional = rule.given.get("optionalOldSelf", False)
            applies = (has_old or is_optional) if rule.is_transition else not unchanged
            if not applies:
                continue
            try:
                if _run(rule.test, new, before, budget, optional_old=is_optional) is not True:
                    yield self._failure(rule, path, _message(rule, new, before, budget))
            except NoSuchOverload as error:
                why = "call arguments did not match a supported operator, function or macro signature"
                yield self._invalid(path, f"'{error}': {why} for rule: {rule.name}")
            except ValueError as error:
                yield self._invalid(path, f"{error} evaluating rule: {rule.name}")
            except CallLimitExceeded as error:
                why = "no further validation rules will be run due to call cost exceeds limit"
                raise RulesEnded(self._invalid(path, f"'{error}': {why} for rule: {rule.name}")) from None
            except OutOfTime:
                raise
            except OutOfBudget as error:
                raise RulesEnded(self._invalid(path, str(error))) from None

    def _invalid(self, path: str, message: str) -> FieldError:
        return invalid(path or NO_FIELD, self._schema.get("type", ""), message)

    def _failure(self, rule: _Rule, path: str, message: str) -> FieldError:
        steps = re.findall(FIELD_STEP, rule.given.get("fieldPath", ""))
        path += "".join(f".{name}" if name else f"[{key}]" for name, key in steps)
        path = path.removeprefix(".") or NO_FIELD
        match rule.given.get("reason"):
            case "FieldValueForbidden":
                return forbidden(path, message)
            case "FieldValueRequired":
                return required(path, message)
            case "FieldValueDuplicate":
                return duplicate(path, self._schema.get("type", ""))
        return self._invalid(path, message)


def _run(expression: _Expression, new: _Value, old: _Value | None, budget: Budget, *, optional_old: bool) -> Any:
    variables = {"self": new.seen_by(expression)}
    if old and "oldSelf" in expression.program.names:
        before = old.seen_by(expression)
        variables["oldSelf"] = Optional(before) if optional_old else before
    elif optional_old:
        variables["oldSelf"] = NONE
    return expression.program.run(variables, budget)


def _message(rule: _Rule, new: _Value, old: _Value | None, budget: Budget) -> str:
    """As upstream, a message's `oldSelf` is never optional when it runs, although it is checked as one."""
    try:
        text = rule.message and _run(rule.message, new, old, budget, optional_old=False)
    except ValueError:
        text = None
    if isinstance(text, str):
        text = text.strip()
        if text and "\n" not in text and len(text.encode()) <= MAX_MESSAGE_BYTES:
            return text
    return rule.name if rule.given.get("message", "").strip() else f"failed rule: {rule.name}"
