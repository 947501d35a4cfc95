"""For one rule, the number of matching pods in each domain, and what follows from it for a node."""

from __future__ import annotations

from hushkube.api.values.selector_index import anchors
from hushkube.api.wellknown import HOSTNAME_LABEL
from hushkube.scheduler.affinity import NamespaceLabels, RuleType, TopologyRule
from hushkube.scheduler.cache import NodeInfo, add_count
from hushkube.scheduler.filters import FilterFailure, NodeFit

_SKEWED = "node(s) didn't match pod topology spread constraints"
_NO_DOMAIN = FilterFailure((f"{_SKEWED} (missing required label)",))
_TOO_SKEWED = FilterFailure((_SKEWED,), resolvable=True)
_AFFINITY_NOT_MET = FilterFailure(("node(s) didn't match pod affinity rules",))
_ANTI_AFFINITY_NOT_MET = FilterFailure(("node(s) didn't match pod anti-affinity rules",), resolvable=True)
_EXISTING_ANTI_AFFINITY = FilterFailure(("node(s) didn't satisfy existing pods anti-affinity rules",), resolvable=True)

_OUTSIDE = 1_000_000
"""For a soft spread, a node in no domain counts as this crowded."""


class TopologyCounts:
    """Counts the pods that match one rule in each topology domain, and filters and scores nodes by the counts."""

    def __init__(self, rule: TopologyRule, namespace_labels: NamespaceLabels) -> None:
        self.rule = rule
        self._namespace_labels = namespace_labels
        anchored = (labels for term in rule.terms for labels in anchors("", term.selector))
        self._anchors = [[label[1:] for label in labels] for labels in anchored]  # a matching pod has one of each list
        self._contributions: dict[str, tuple[str, int]] = {}  # each node's domain, and the pods that it adds to it
        self._nodes: dict[str, int] = {}  # by domain
        self._pods: dict[str, int] = {}  # by domain, without zeros
        self._domains_by_count: dict[int, int] = {}  # how many domains have each number of pods, for a hard spread

    def recount(self, name: str, node_info: NodeInfo | None, fit: NodeFit | None) -> str | int | None:
        """Count one node again, and return its class: the rule treats all nodes of a class alike."""
        contribution = self._contributions.pop(name, None)
        if contribution:
            self._add(*contribution, -1)
        if node_info is None or fit is None:
            return None
        domain = self._domain_of(node_info)
        if domain is None:
            return None
        rule = self.rule
        if (rule.only_selected_nodes and not fit.selected) or (rule.only_tolerated_nodes and not fit.tolerated):
            return domain
        pods = self._matching(node_info) if node_info.pods else 0
        self._contributions[name] = domain, pods
        self._add(domain, pods, 1)
        return pods if rule.topology_key == HOSTNAME_LABEL and self._nodes[domain] == 1 else domain

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        rule = self.rule
        domain = self._domain_of(node_info)
        pods = 0 if domain is None else self._pods.get(domain, 0)
        match rule.type:
            case RuleType.REQUIRED_SPREAD if domain is None:
                return _NO_DOMAIN
            case RuleType.REQUIRED_SPREAD:
                fewest = min(self._domains_by_count, default=0) if len(self._nodes) >= rule.min_domains else 0
                return _TOO_SKEWED if pods + rule.includes_self - fewest > rule.max_skew else None
            case RuleType.REQUIRED_AFFINITY:
                is_first_match = domain is not None and rule.includes_self and not self._pods
                return None if pods or is_first_match else _AFFINITY_NOT_MET
            case RuleType.REQUIRED_ANTI_AFFINITY if pods:
                return _EXISTING_ANTI_AFFINITY if rule.symmetric else _ANTI_AFFINITY_NOT_MET
        return None

    def spread_penalty(self, node_info: NodeInfo) -> int:
        if self.rule.type is not RuleType.PREFERRED_SPREAD:
            return 0
        domain = self._domain_of(node_info)
        return _OUTSIDE if domain is None else self._pods.get(domain, 0)

    def affinity_score(self, node_info: NodeInfo) -> int:
        if self.rule.type is not RuleType.PREFERRED_AFFINITY:
            return 0
        domain = self._domain_of(node_info)
        return 0 if domain is None else self.rule.weight * self._pods.get(domain, 0)

    def _domain_of(self, node_info: NodeInfo) -> str | None:
        return node_info.labels.get(self.rule.topology_key)

    def _matching(self, node_info: NodeInfo) -> int:
        rule = self.rule
        pods = node_info.pods.values()
        if rule.symmetric:
            return node_info.count_with(rule)
        for labels in self._anchors:
            if not any(map(node_info.count_with, labels)):
                return 0
        spreading = rule.type in (RuleType.REQUIRED_SPREAD, RuleType.PREFERRED_SPREAD)
        staying = (each for each in pods if not (spreading and each.deleting))
        return sum(rule.matches(each.key[0], each.labels, self._namespace_labels) for each in staying)

    def _add(self, domain: str, pods: int, step: int) -> None:
        nodes = add_count(self._nodes, domain, step)
        before = self._pods.get(domain, 0)
        after = add_count(self._pods, domain, step * pods) if pods else before
        if self.rule.type is RuleType.REQUIRED_SPREAD:
            if nodes != step:  # the domain is not new
                add_count(self._domains_by_count, before, -1)
            if nodes:
                add_count(self._domains_by_count, after, 1)
