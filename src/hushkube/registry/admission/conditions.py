"""Match conditions. Importing this loads CEL."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from hushkube.api.cel.admission import MAX_CONDITIONS_COST, request_values, stored_condition
from hushkube.api.cel.budget import Budget
from hushkube.api.cel.errors import CallLimitExceeded, OutOfBudget
from hushkube.api.cel.library.authorization import Question
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.api.values.selectors import parse_fields
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import Access, User, account_groups, account_name

MAX_SECONDS = 1.0
"""Of CPU time, for one webhook's conditions. They run on the event loop, since `authorizer` reads the store."""


def meets_conditions(conditions: Sequence[Object], request: Object, authorizer: Authorizer, user: User) -> bool:
    """One false condition outweighs any that fail, unless the budget runs out. A failure raises ValueError."""
    programs = [stored_condition(condition["expression"]) for condition in conditions]
    values = request_values(request, partial(answer_question, authorizer, user))
    budget = Budget(MAX_CONDITIONS_COST, MAX_SECONDS)
    verdicts = []
    failures = []
    for condition, program in zip(conditions, programs, strict=True):
        try:
            verdicts.append(program.run(values, budget))
            if not isinstance(verdicts[-1], bool):
                raise ValueError("the expression must evaluate to a bool")
        except OutOfBudget as error:
            raise ValueError(str(error)) from None
        except (ValueError, CallLimitExceeded) as error:
            failures.append(f"its match condition {condition['name']!r} failed: {error}")
    if any(verdict is False for verdict in verdicts):
        return False
    if failures:
        raise ValueError("; ".join(failures))
    return True


def answer_question(authorizer: Authorizer, user: User, question: Question) -> str | None:
    """Why `authorizer` in an expression allows something, or None if it does not."""
    if question.service_account:
        namespace, name = question.service_account
        user = User(account_name(namespace, name), account_groups(namespace))
    exact = {}
    with suppress(BadRequest):  # a selector can only narrow a question, so one that is broken counts as none
        exact = {term.field: term.value for term in parse_fields(question.field_selector) if term.equal}
    access = Access(
        question.verb,
        question.group,
        question.resource,
        question.subresource,
        question.namespace,
        question.name,
        question.path,
        on_node=exact.get("spec.nodeName", ""),
        labels=question.label_selector,
    )
    return authorizer.reason(user, access)
