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
    """Which of a pod's fields a rule comes from, and so whether it filters nodes or scores them."""

    REQUIRED_SPREAD = auto()
    """The domain may have only so many more matching pods than the emptiest."""
    REQUIRED_AFFINITY = auto()
    """The domain must have a matching pod."""
    REQUIRED_ANTI_AFFINITY = auto()
    """The domain must have none."""
    PREFERRED_SPREAD = auto()
    """Domains with fewer are better."""
    PREFERRED_AFFINITY = auto()
    """Each one makes the domain better or worse by the rule's weight."""


class PodTerm(NamedTuple):
    """Which pods a rule is about."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector = NOTHING

    def matches(self, namespace: str, labels: Mapping[str, str], namespace_labels: NamespaceLabels) -> bool:
        return self.selector.matches(labels) and (
            namespace in self.namespaces or self.namespace_selector.matches(namespace_labels(namespace))
        )


class TopologyRule(NamedTuple):
    """One affinity term or spread constraint. A domain is the set of nodes with one value of the topology key."""

    type: RuleType
    topology_key: str
    """The node label whose values are the domains."""
    terms: tuple[PodTerm, ...]
    """A pod must match all of them."""
    weight: int = 0
    symmetric: bool = False
    """Whether this is a scheduled pod's rule, applied to a new pod that matches it. It counts the pods that have it."""
    includes_self: bool = False
    max_skew: int = 0
    min_domains: int = 1
    only_selected_nodes: bool = False
    only_tolerated_nodes: bool = False

    def matches(self, namespace: str, labels: Mapping[str, str], namespace_labels: NamespaceLabels) -> bool:
        return all(term.matches(namespace, labels, namespace_labels) for term in self.terms)


def rules_of(pod: Object, namespace_labels: NamespaceLabels) -> Iterator[TopologyRule]:
    """The pod's own spread constraints and affinity terms."""
    for rule in (*_spread_rules(pod), *_affinity_rules(pod)):
        counts_self = rule.type in (RuleType.REQUIRED_SPREAD, RuleType.REQUIRED_AFFINITY)
        includes_self = counts_self and rule.matches(pod["metadata"]["namespace"], labels_of(pod), namespace_labels)
        yield rule._replace(includes_self=includes_self)


def symmetric_rules_of(pod: Object) -> tuple[TopologyRule, ...]:
    """The rules that a scheduled pod imposes on later pods. Its required affinity becomes a preference."""
    if "affinity" not in pod["spec"]:
        return ()
    rules = []
    for rule in _affinity_rules(pod):
        rule_type = RuleType.PREFERRED_AFFINITY if rule.type is RuleType.REQUIRED_AFFINITY else rule.type
        rules.append(rule._replace(symmetric=True, type=rule_type))
    return tuple(dict.fromkeys(rules))


def _affinity_rules(pod: Object) -> Iterator[TopologyRule]:
    affinity = pod["spec"].get("affinity", {})
    required = dig(affinity, "podAffinity", REQUIRED) or ()
    for term in required:
        yield TopologyRule(
            RuleType.REQUIRED_AFFINITY, term["topologyKey"], tuple(_term(pod, each) for each in required), weight=1
        )
    for term in dig(affinity, "podAntiAffinity", REQUIRED) or ():
        yield TopologyRule(RuleType.REQUIRED_ANTI_AFFINITY, term["topologyKey"], (_term(pod, term),))
    for side, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        for preference in dig(affinity, side, PREFERRED) or ():
            term = preference["podAffinityTerm"]
            yield TopologyRule(
                RuleType.PREFERRED_AFFINITY,
                term["topologyKey"],
                (_term(pod, term),),
                weight=sign * preference["weight"],
            )


def _spread_rules(pod: Object) -> Iterator[TopologyRule]:
    for constraint in pod["spec"].get("topologySpreadConstraints", ()):
        term = _term(pod, constraint)
        yield TopologyRule(
            RuleType.REQUIRED_SPREAD
            if constraint["whenUnsatisfiable"] == "DoNotSchedule"
            else RuleType.PREFERRED_SPREAD,
            constraint["topologyKey"],
            (term,),
            max_skew=constraint["maxSkew"],
            min_domains=constraint.get("minDomains", 1),
            only_selected_nodes=constraint.get("nodeAffinityPolicy") != "Ignore",
            only_tolerated_nodes=constraint.get("nodeTaintsPolicy") == "Honor",
        )


def _term(pod: Object, term: Object) -> PodTerm:
    selector = from_label_selector(term.get("labelSelector"))
    labels = labels_of(pod)
    from_label_keys = tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    )
    own_namespace = () if "namespaceSelector" in term else (pod["metadata"]["namespace"],)
    return PodTerm(
        selector._replace(requirements=selector.requirements + from_label_keys),
        frozenset(term.get("namespaces") or own_namespace),
        from_label_selector(term.get("namespaceSelector")),
    )
