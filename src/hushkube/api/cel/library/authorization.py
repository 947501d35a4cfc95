"""`authorizer`, with which an admission expression asks what a user may do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import LIST_COST, UNIT, Cost, by_sizes, scaled, scan
from hushkube.api.cel.library.overloads import Overload, method
from hushkube.api.cel.types import BOOL, STRING, Type
from hushkube.api.values import names

AUTHORIZER = Type("kubernetes.authorization.Authorizer")
PATH_CHECK = Type("kubernetes.authorization.PathCheck")
GROUP_CHECK = Type("kubernetes.authorization.GroupCheck")
RESOURCE_CHECK = Type("kubernetes.authorization.ResourceCheck")
DECISION = Type("kubernetes.authorization.Decision")

_CHECK = by_sizes(lambda *_: 350_000)  # so that an expression can make only two
_REQUIREMENT_COST = LIST_COST + 40
_SELECTOR = by_sizes(lambda _, text: LIST_COST + scan(text) + scaled(text, 0.5) * _REQUIREMENT_COST)


@dataclass(frozen=True, slots=True)
class Question:
    """What an expression asks about: a resource or, if `path` is set, another URL."""

    service_account: tuple[str, str] | None = None
    """Its namespace and name. None for the user who made the request."""
    verb: str = ""
    path: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    field_selector: str = ""
    label_selector: str = ""


Authorize = Callable[[Question], str | None]
"""Says why it is allowed, which may be empty, or None if it is not."""


@dataclass(frozen=True, slots=True)
class _Builder:
    authorize: Authorize
    question: Question


class Authorizer(_Builder):
    """The value of `authorizer`."""

    type_name = AUTHORIZER.name


class ResourceCheck(_Builder):
    """A question about a resource, which lacks only its verb."""

    type_name = RESOURCE_CHECK.name


class _PathCheck(_Builder):
    type_name = PATH_CHECK.name


class _GroupCheck(_Builder):
    type_name = GROUP_CHECK.name


@dataclass(frozen=True, slots=True)
class _Decision:
    reason: str | None
    type_name: ClassVar[str] = DECISION.name


_BUILDERS = {PATH_CHECK: _PathCheck, GROUP_CHECK: _GroupCheck, RESOURCE_CHECK: ResourceCheck}


def _setter(name: str, receiver: Type, result: Type, field: str, cost: Cost = UNIT) -> Overload:
    def set_field(builder: _Builder, value: str) -> _Builder:
        if field in ("path", "resource") and not value.strip():
            raise EvalError(f"{field} must not be empty")
        changes: dict[str, Any] = {field: value}
        return _BUILDERS[result](builder.authorize, replace(builder.question, **changes))

    return method(name, [receiver, STRING], result, set_field, cost)


def _service_account(authorizer: Authorizer, namespace: str, name: str) -> Authorizer:
    if names.dns_subdomain(name):
        raise EvalError("Invalid service account name")
    if names.dns_label(namespace):
        raise EvalError("Invalid service account namespace")
    return Authorizer(authorizer.authorize, Question(service_account=(namespace, name)))


def _check(builder: _Builder, verb: str) -> _Decision:
    return _Decision(builder.authorize(replace(builder.question, verb=verb)))


OVERLOADS = (
    method("serviceAccount", [AUTHORIZER, STRING, STRING], AUTHORIZER, _service_account),
    _setter("path", AUTHORIZER, PATH_CHECK, "path"),
    _setter("group", AUTHORIZER, GROUP_CHECK, "group"),
    _setter("resource", GROUP_CHECK, RESOURCE_CHECK, "resource"),
    *(_setter(name, RESOURCE_CHECK, RESOURCE_CHECK, name) for name in ("subresource", "namespace", "name")),
    _setter("fieldSelector", RESOURCE_CHECK, RESOURCE_CHECK, "field_selector", _SELECTOR),
    _setter("labelSelector", RESOURCE_CHECK, RESOURCE_CHECK, "label_selector", _SELECTOR),
    *(method("check", [each, STRING], DECISION, _check, _CHECK) for each in (PATH_CHECK, RESOURCE_CHECK)),
    method("allowed", [DECISION], BOOL, lambda decision: decision.reason is not None),
    method("reason", [DECISION], STRING, lambda decision: decision.reason or ""),
    # Only an authorizer that asks another server can fail, and hushkube has none.
    method("errored", [DECISION], BOOL, lambda _: False),
    method("error", [DECISION], STRING, lambda _: ""),
)
