"""The expressions of a ValidatingAdmissionPolicy, and what they say of one request. Messages are upstream's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.cel.admission import MAX_CONDITIONS_COST, Environment, LazyVariables
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.errors import CallLimitExceeded, CompileError, OutOfBudget, OutOfTime
from hushkube.api.cel.program import Program, failing_program
from hushkube.api.cel.types import BOOL, NULL, STRING, Type
from hushkube.api.objects import Object

MAX_COST = 10_000_000
"""Of a policy's validations with their messages, and again of its audit annotations, for one request and parameter."""
MAX_MESSAGE_BYTES = 5 << 10
MAX_ANNOTATION_LENGTH = 10 << 10

RESULTS: Mapping[str, Sequence[Type]] = {
    "expression": [BOOL],
    "messageExpression": [STRING],
    "valueExpression": [STRING, NULL],
}
"""The types that the expression in each field may have."""


class Failure(NamedTuple):
    """A validation that a request has not passed. The binding's actions say what follows."""

    position: int
    message: str
    reason: str = "Invalid"


class Outcome(NamedTuple):
    """What one policy says of one request, with one parameter."""

    failures: Sequence[Failure] = ()
    annotations: Sequence[tuple[str, str]] = ()
    annotation_errors: Sequence[str] = ()


_PASSED = Outcome()


class _Error(NamedTuple):
    message: str


class _Expression:
    def __init__(self, environment: Environment, item: Object, field: str) -> None:
        self.item = item
        self._source = item.get(field, "")
        self._program: Program | _Error
        try:
            self._program = environment.compile(self._source, RESULTS[field])
        except CompileError as error:  # an earlier release may have stored it
            self._program = _Error(f"compilation error: {error}")
        self.names = self._program.names if isinstance(self._program, Program) else ()

    def run(self, values: Mapping[str, Any], budget: Budget) -> Any:
        """Its value, or an _Error. Raises OutOfBudget."""
        if isinstance(self._program, _Error):
            return self._program
        try:
            return self._program.run(values, budget)
        except (ValueError, CallLimitExceeded) as error:
            return _Error(f"expression '{self._source}' resulted in error: {error}")


class CompiledPolicy:
    """A stored policy, ready to run. Several threads may run it at once."""

    def __init__(self, spec: Object) -> None:
        self.fails_closed = spec.get("failurePolicy") != "Ignore"
        wanted = spec.get("paramKind")
        self.param_kind = "" if wanted is None else shown_kind(wanted.get("apiVersion", ""), wanted.get("kind", ""))
        environment = Environment(has_params=wanted is not None, stored=True)
        for variable in spec.get("variables", ()):
            try:
                environment.declare(variable["name"], variable["expression"])
            except CompileError as error:
                environment.variables[variable["name"]] = failing_program(str(error))
        self._variables = environment.variables

        def compiled(part: str, field: str) -> list[_Expression]:
            return [_Expression(environment, item, field) for item in spec.get(part, ())]

        self._conditions = compiled("matchConditions", "expression")
        self._validations = compiled("validations", "expression")
        self._messages = compiled("validations", "messageExpression")
        self._annotations = compiled("auditAnnotations", "valueExpression")
        self.names = {name for program in self._variables.values() for name in program.names}
        """The variables that its expressions use."""
        for expression in (*self._conditions, *self._validations, *self._messages, *self._annotations):
            self.names.update(expression.names)

    def evaluate(self, values: Mapping[str, Any], budget: Budget) -> Outcome:
        """This sets the budget's cost, and takes only its time as given. Raises OutOfTime."""
        try:
            skipped = self._unless_matched(values, budget) if self._conditions else None
            if skipped is not None:
                return skipped
            failures = self._validate(values, budget)
            if self._annotations:
                return self._annotate(failures, values, budget)
        except OutOfTime:
            raise
        except OutOfBudget as error:
            return self.failed(str(error))
        return Outcome(failures) if failures else _PASSED

    def failed(self, why: str) -> Outcome:
        """The outcome if the policy as a whole cannot be run."""
        return Outcome([Failure(0, why)]) if self.fails_closed else _PASSED

    def _unless_matched(self, values: Mapping[str, Any], budget: Budget) -> Outcome | None:
        """None if all conditions hold. One that is false outweighs any that fail."""
        budget.left = MAX_CONDITIONS_COST
        scope = self._scope({**values, "namespaceObject": None}, budget)
        results = [condition.run(scope, budget) for condition in self._conditions]
        if any(result is False for result in results):
            return _PASSED
        errors = list(dict.fromkeys(result.message for result in results if isinstance(result, _Error)))
        if not errors:
            return None
        return self.failed(errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]")

    def _validate(self, values: Mapping[str, Any], budget: Budget) -> list[Failure]:
        budget.left = MAX_COST
        scope = self._scope(values, budget)
        failures = []
        for position, validation in enumerate(self._validations):
            result = validation.run(scope, budget)
            if result is True:
                continue
            if not isinstance(result, _Error):
                message = self._message(position, values, budget)
                failures.append(Failure(position, message, validation.item.get("reason", "Invalid")))
            elif self.fails_closed:
                failures.append(Failure(position, result.message))
        return failures

    def _message(self, position: int, values: Mapping[str, Any], budget: Budget) -> str:
        expression = self._messages[position]
        computed = expression.run(self._scope(_without_authorizer(values), budget), budget)
        message = computed.strip() if isinstance(computed, str) else ""
        if "\n" in message or len(message.encode()) > MAX_MESSAGE_BYTES:
            message = ""
        item = expression.item
        return message or item.get("message", "").strip() or f"failed expression: {item['expression'].strip()}"

    def _annotate(self, failures: Sequence[Failure], values: Mapping[str, Any], budget: Budget) -> Outcome:
        budget.left = MAX_COST
        scope = self._scope(_without_authorizer(values), budget)
        annotations = []
        errors = []
        for annotation in self._annotations:
            value = annotation.run(scope, budget)
            if isinstance(value, str) and value.strip():
                annotations.append((annotation.item["key"], value.strip()[:MAX_ANNOTATION_LENGTH]))
            elif isinstance(value, _Error) and self.fails_closed:
                errors.append(value.message)
        return Outcome(failures, annotations, errors)

    def _scope(self, values: Mapping[str, Any], budget: Budget) -> Mapping[str, Any]:
        if not self._variables:
            return values
        return {**values, "variables": LazyVariables(self._variables, values, budget)}


def shown_kind(api_version: str, name: str) -> str:
    """As upstream names a kind in its messages."""
    group, _, version = api_version.rpartition("/")
    return f"{group}/{version}, Kind={name}"


def _without_authorizer(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: value for name, value in values.items() if not name.startswith("authorizer")}
