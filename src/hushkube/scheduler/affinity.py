"""Pod affinity, anti-affinity and topology spread, as rules about the pods in a node's domain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from hushkube.api.objects import Object, dig, labels_of
from hushkube.api.values.selectors import NOTHING, Requirement, Selector, from_label_selector

NamespaceLabels = Callable[[str], Mapping[str, str]]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class RuleType(Enum):
    SPREAD = auto()
    """The domain may have only so many more matching pods than the emptiest."""
    NEAR = auto()
    """The domain must have a matching pod."""
    APART = auto()
    """The domain must have none."""
    EVEN = auto()
    """Domains with fewer are better."""
    PREFER = auto()
    """Each one makes the domain better or worse by the rule's weight."""


class Term(NamedTuple):
    """Which pods a rule is about."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector = NOTHING

    def matches(self, namespace: str, labels: Mapping[str, str], namespace_labels: NamespaceLabels) -> bool:
        return self.selector.matches(labels) and (
            namespace in self.namespaces or self.namespace_selector.matches(namespace_labels(namespace))
        )


class Rule(NamedTuple):
    role: RuleType
    topology: str
    """The node label whose values are the domains."""
    terms: tuple[Term, ...]
    """A pod must match all of them."""
    weight: int = 0
    mirrored: bool = False
    """A placed pod's rule as it bears on newcomers that match it. It counts the pods that hold the rule."""
    includes_self: bool = False
    max_skew: int = 0
    min_domains: int = 1
    only_selected_nodes: bool = False
    only_tolerated_nodes: bool = False

    def matches(self, namespace: str, labels: Mapping[str, str], namespace_labels: NamespaceLabels) -> bool:
        return all(term.matches(namespace, labels, namespace_labels) for term in self.terms)


def rules_of(pod: Object, namespace_labels: NamespaceLabels) -> Iterator[Rule]:
    """What a pod asks of its neighbours."""
    for rule in (*_spread_rules(pod), *_affinity_rules(pod)):
        matters = rule.role in (RuleType.SPREAD, RuleType.NEAR)
        itself = matters and rule.matches(pod["metadata"]["namespace"], labels_of(pod), namespace_labels)
        yield rule._replace(includes_self=itself)


def mirrors_of(pod: Object) -> tuple[Rule, ...]:
    """What a placed pod means for those that come later."""
    if "affinity" not in pod["spec"]:
        return ()
    mirrors = (
        rule._replace(mirrored=True, role=RuleType.PREFER if rule.role is RuleType.NEAR else rule.role)
        for rule in _affinity_rules(pod)
    )
    return tuple(dict.fromkeys(mirrors))


def _affinity_rules(pod: Object) -> Iterator[Rule]:
    affinity = pod["spec"].get("affinity", {})
    near = dig(affinity, "podAffinity", REQUIRED) or ()
    for term in near:
        yield Rule(RuleType.NEAR, term["topologyKey"], tuple(_term(pod, each) for each in near), weight=1)
    for term in dig(affinity, "podAntiAffinity", REQUIRED) or ():
        yield Rule(RuleType.APART, term["topologyKey"], (_term(pod, term),))
    for side, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        for preference in dig(affinity, side, PREFERRED) or ():
            term = preference["podAffinityTerm"]
            yield Rule(RuleType.PREFER, term["topologyKey"], (_term(pod, term),), weight=sign * preference["weight"])


def _spread_rules(pod: Object) -> Iterator[Rule]:
    for constraint in pod["spec"].get("topologySpreadConstraints", ()):
        term = _term(pod, constraint)
        yield Rule(
            RuleType.SPREAD if constraint["whenUnsatisfiable"] == "DoNotSchedule" else RuleType.EVEN,
            constraint["topologyKey"],
            (term,),
            max_skew=constraint["maxSkew"],
            min_domains=constraint.get("minDomains", 1),
            only_selected_nodes=constraint.get("nodeAffinityPolicy") != "Ignore",
            only_tolerated_nodes=constraint.get("nodeTaintsPolicy") == "Honor",
        )


def _term(pod: Object, term: Object) -> Term:
    selector = from_label_selector(term.get("labelSelector"))
    labels = labels_of(pod)
    alike = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    )
    at_home = () if "namespaceSelector" in term else (pod["metadata"]["namespace"],)
    return Term(
        selector._replace(requirements=selector.requirements + alike),
        frozenset(term.get("namespaces") or at_home),
        from_label_selector(term.get("namespaceSelector")),
    )
