"""The variables that the expressions of webhooks and admission policies have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from hushkube.api.cel import types as t
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.errors import CompileError, EvalError
from hushkube.api.cel.library import authorization
from hushkube.api.cel.library.authorization import Authorize, Question
from hushkube.api.cel.program import Program, compile_expression, compile_unchecked
from hushkube.api.cel.types import BOOL, DYN, INT, STRING, TIMESTAMP, Type
from hushkube.api.objects import EMPTY, Object
from hushkube.base.memo import memos

MAX_CONDITIONS_COST = 2_500_000
"""Of all the match conditions of one webhook or policy, for one request."""


def _object(name: str, strings: str, /, **others: Type) -> Type:
    return t.object_of(f"kubernetes.{name}", dict.fromkeys(strings.split(), STRING) | others)


_STRINGS = t.list_of(STRING)
_KIND = _object("GroupVersionKind", "group version kind")
_RESOURCE = _object("GroupVersionResource", "group version resource")
_REQUEST = _object(
    "AdmissionRequest",
    "subResource requestSubResource name namespace operation",
    kind=_KIND,
    requestKind=_KIND,
    resource=_RESOURCE,
    requestResource=_RESOURCE,
    userInfo=_object("UserInfo", "username uid", groups=_STRINGS, extra=t.map_of(STRING, _STRINGS)),
    dryRun=BOOL,
    options=DYN,
)
_NAMESPACE_METADATA = _object(
    "NamespaceMetadata",
    "name generateName namespace UID resourceVersion",
    labels=t.map_of(STRING, STRING),
    annotations=t.map_of(STRING, STRING),
    creationTimestamp=TIMESTAMP,
    deletionTimestamp=TIMESTAMP,
    deletionGracePeriodSeconds=INT,
    generation=INT,
    finalizers=_STRINGS,
)
_NAMESPACE_CONDITION = _object("NamespaceCondition", "status type message reason", lastTransitionTime=TIMESTAMP)
_NAMESPACE = _object(
    "Namespace",
    "",
    metadata=_NAMESPACE_METADATA,
    spec=_object("NamespaceSpec", "", finalizers=_STRINGS),
    status=_object("NamespaceStatus", "phase", conditions=t.list_of(_NAMESPACE_CONDITION)),
)


class Environment:
    """Compiles the expressions of one webhook or policy. A policy's variables are declared in their order."""

    def __init__(self, *, has_params: bool = False, stored: bool = False, types: Mapping[str, Type] = EMPTY) -> None:
        """`types` are for variables that are otherwise `dyn`, such as `object`."""
        self._stored = stored
        self._types = {"object": DYN, "oldObject": DYN, "request": _REQUEST, "namespaceObject": _NAMESPACE}
        if has_params:
            self._types["params"] = DYN
        self._types |= types
        self._variable_types: dict[str, Type] = {}
        self.variables: dict[str, Program] = {}

    def compile(self, source: str, results: Sequence[Type] = (), *, has_authorizer: bool = True) -> Program:
        """`results` are the types that it may have, or empty for any. Raises CompileError."""
        types = dict(self._types)
        if self._variable_types:
            types["variables"] = t.object_of("kubernetes.variables", self._variable_types)
        if has_authorizer:
            types["authorizer"] = authorization.AUTHORIZER
            types["authorizer.requestResource"] = authorization.RESOURCE_CHECK
        program = compile_expression(source, types, stored=self._stored)
        if results and program.type not in results:
            wanted = results[0].name if len(results) == 1 else f"one of [{' '.join(each.name for each in results)}]"
            raise CompileError(f"must evaluate to {wanted} but got {program.type}")
        return program

    def declare(self, name: str, source: str) -> None:
        """Add `variables.NAME`. Even if this raises CompileError, later expressions may name it."""
        found = DYN
        try:
            self.variables[name] = self.compile(source)
            found = _as_variable(self.variables[name].type)
        finally:
            self._variable_types[name] = found


def _as_variable(given: Type) -> Type:
    """Upstream keeps only the plain types of a variable."""
    if given.name in ("list", "map"):
        return Type(given.name, tuple(map(_as_variable, given.parameters)))
    return given if given in (*t.ORDERED, t.NULL) else DYN


class LazyVariables(Mapping[str, Any]):
    """The value of `variables` for one request. Each is computed when it is first used, and at most once."""

    def __init__(self, programs: Mapping[str, Program], values: Mapping[str, Any], budget: Budget) -> None:
        self._programs = programs
        self._values = {**values, "variables": self}
        self._budget = budget
        self._outcomes: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._outcomes:
            try:
                self._outcomes[name] = self._programs[name].run(self._values, self._budget)
            except ValueError as error:
                self._outcomes[name] = EvalError(f'composited variable "{name}" fails to evaluate: {error}')
        outcome = self._outcomes[name]
        if isinstance(outcome, EvalError):
            raise outcome
        return outcome

    def __iter__(self) -> Iterator[str]:
        return iter(self._programs)

    def __len__(self) -> int:
        return len(self._programs)


def request_values(request: Object, authorize: Authorize) -> dict[str, Any]:
    """The variables for an AdmissionRequest. A policy adds `params`, `variables` and a `namespaceObject`."""
    asked = Question(
        group=request["resource"]["group"],
        resource=request["resource"]["resource"],
        subresource=request.get("subResource", ""),
        namespace=request.get("namespace", ""),
        name=request.get("name", ""),
    )
    return {
        "object": request["object"],
        "oldObject": request["oldObject"],
        "request": request,
        "namespaceObject": None,
        "authorizer": authorization.Authorizer(authorize, Question()),
        "authorizer.requestResource": authorization.ResourceCheck(authorize, asked),
    }


@memos.add
@lru_cache(maxsize=1024)
def stored_condition(source: str) -> Program:
    """A match condition of a stored webhook, which an earlier release may have checked less strictly."""
    try:
        return Environment(stored=True).compile(source, [BOOL])
    except CompileError:
        return compile_unchecked(source)
