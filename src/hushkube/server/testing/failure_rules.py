"""The rules by which chosen requests fail, and how often each has fired."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from hushkube.api.status import BadRequest
from hushkube.server.testing.actions import FailRequests, Moment

MAX_RULES = 100
MAX_REMEMBERED = 1000
"""Of rules that have ended, so many can still be asked how often they fired."""


class Subject(NamedTuple):
    """What a rule can ask of a request. In a rule, an empty field stands for any."""

    verb: str
    resource: str
    client: str
    user: str
    namespace: str
    name: str

    def covers(self, request: Subject) -> bool:
        return all(wanted in ("", given) for wanted, given in zip(self, request, strict=True))


@dataclass(slots=True)
class Rule:
    """One call of `fail-requests`."""

    number: int
    action: FailRequests
    matched: int = 0
    fired: int = 0


class FailureRules:
    """Decides which request fails. It does nothing to a request itself."""

    def __init__(self) -> None:
        self.active: dict[Subject, Rule] = {}
        self.remembered: dict[int, Rule] = {}
        self._numbers = itertools.count(1)

    def set(self, action: FailRequests) -> Rule:
        """Replaces a rule with the same subject. With a count of zero, that is all it does."""
        subject = Subject(action.verb, action.resource, action.client, action.user, action.namespace, action.name)
        self.active.pop(subject, None)
        if len(self.active) >= MAX_RULES:
            raise BadRequest(f"there can be at most {MAX_RULES} rules for failing requests at a time")
        rule = Rule(next(self._numbers), action)
        if action.count:
            self.active[subject] = rule
        self.remembered[rule.number] = rule
        if len(self.remembered) > MAX_REMEMBERED:
            del self.remembered[next(iter(self.remembered))]
        return rule

    def needs_names(self) -> bool:
        return any(subject.name for subject in self.active)

    def fire(self, request: Subject, moment: Moment) -> FailRequests | None:
        """Count a request that has reached a moment, and return what is to be done to it."""
        for subject, rule in self.active.items():
            if rule.action.when != moment or not subject.covers(request):
                continue
            rule.matched += 1
            if rule.matched > rule.action.after:
                rule.fired += 1
                if rule.fired == rule.action.count:
                    del self.active[subject]
                return rule.action
        return None
