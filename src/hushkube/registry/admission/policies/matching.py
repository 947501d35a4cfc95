"""Which policies and bindings are about a request."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from hushkube.api.cel.policy import CompiledPolicy
from hushkube.api.kinds import VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS, Kind
from hushkube.api.objects import EMPTY, Object, key_of
from hushkube.registry.admission.plugins.webhook_matching import rule_covers, selects
from hushkube.registry.admission.steps import PluginContext
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store
from hushkube.store.collection import Event

_EXEMPT = (VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS)
"""So that a broken policy can be removed."""


class _Request(NamedTuple):
    """What is known of a request before its object is."""

    kind: Kind[Any]
    subresource: str
    operation: str
    equivalents: Sequence[Kind[Any]]


class _Rule(NamedTuple):
    kind: Kind[Any]
    """The version that the rule names."""
    names: Sequence[str]
    """Empty for any."""


class Matcher:
    """One MatchResources, narrowed to one operation on one resource."""

    def __init__(self, resources: Object, request: _Request) -> None:
        self._resources = resources
        self._has_selectors = bool(resources.get("namespaceSelector") or resources.get("objectSelector"))
        self._excluded = list(self._rules("excludeResourceRules", request))
        self.included = [_Rule(request.kind, ())]
        if resources.get("resourceRules"):
            self.included = list(self._rules("resourceRules", request))

    def match(self, store: Store, attributes: Attributes, obj: Object | None) -> Kind[Any] | None:
        """The version in which the request is asked for, or None if it is not."""
        name = attributes.call.name
        if self._excluded and _first_for(name, self._excluded):
            return None
        if self._has_selectors and not selects(store, self._resources, attributes, obj):
            return None
        return _first_for(name, self.included)

    def _rules(self, field: str, request: _Request) -> Iterator[_Rule]:
        """Those that name the request's own version come first."""
        equivalents = () if self._resources.get("matchPolicy") == "Exact" else request.equivalents
        for kinds in ([request.kind], equivalents):
            for rule in self._resources.get(field, ()):
                covered = (kind for kind in kinds if rule_covers(rule, kind, request.subresource, request.operation))
                yield from (_Rule(kind, rule.get("resourceNames", ())) for kind in covered)


def _first_for(name: str, rules: Sequence[_Rule]) -> Kind[Any] | None:
    for rule in rules:
        if not rule.names or name in rule.names:
            return rule.kind
    return None


class Binding(NamedTuple):
    """A binding that may be about a request."""

    name: str
    spec: Object
    matcher: Matcher


class Candidate(NamedTuple):
    """A policy that may be about a request, with those of its bindings that may be."""

    name: str
    policy: CompiledPolicy
    matcher: Matcher
    bindings: list[Binding]
    param_kind: Kind[Any] | None
    """None also if the policy names one that is not served."""


class Candidates:
    """Finds the policies for each kind of request once, and again when a policy, a binding or a CRD has changed."""

    def __init__(self, context: PluginContext) -> None:
        self._catalog = context.catalog
        self._policies = context.store[VALIDATING_ADMISSION_POLICIES]
        self._bindings = context.store[VALIDATING_ADMISSION_POLICY_BINDINGS]
        self._compiled: dict[str, CompiledPolicy] = {}
        self._find = lru_cache(maxsize=1024)(self._search)
        self._policies.listen(self._policy_changed)
        self._bindings.listen(lambda _: self._find.cache_clear())

    def of(self, attributes: Attributes) -> Sequence[Candidate]:
        """In the order of their names."""
        call = attributes.call
        return self._find(call.kind, call.subresource, attributes.operation, self._catalog.generation)

    def _policy_changed(self, event: Event) -> None:
        if not (event.old and event.new and event.old["spec"] == event.new["spec"]):
            self._compiled.pop(event.key[1], None)
            self._find.cache_clear()

    def _search(self, kind: Kind[Any], subresource: str, operation: str, generation: int) -> list[Candidate]:
        if kind in _EXEMPT:
            return []
        request = _Request(kind, subresource, operation, self._catalog.equivalents(kind))
        by_policy: dict[str, list[Binding]] = {}
        for binding in sorted(self._bindings.within(), key=key_of):
            spec = binding["spec"]
            matcher = Matcher(spec.get("matchResources", EMPTY), request)
            by_policy.setdefault(spec["policyName"], []).append(Binding(key_of(binding)[1], spec, matcher))
        found = []
        for name, bindings in sorted(by_policy.items()):
            policy = self._policies.get("", name)
            if policy is not None:
                matcher = Matcher(policy["spec"]["matchConstraints"], request)
                if matcher.included:
                    found.append(self._candidate(name, policy["spec"], matcher, bindings))
        return found

    def _candidate(self, name: str, spec: Object, matcher: Matcher, bindings: list[Binding]) -> Candidate:
        if name not in self._compiled:
            self._compiled[name] = CompiledPolicy(spec)
        wanted = spec.get("paramKind", EMPTY)
        param_kind = self._catalog.named(wanted.get("apiVersion", ""), wanted.get("kind", ""))
        return Candidate(name, self._compiled[name], matcher, bindings, param_kind)
