"""For one rule, the number of matching pods in each domain, and what follows from it for a node."""

from __future__ import annotations

from hushkube.api.wellknown import HOSTNAME_LABEL
from hushkube.scheduler.affinity import NamespaceLabels, Rule, RuleType
from hushkube.scheduler.cache import NodeInfo, tally
from hushkube.scheduler.filters import NodeFit, Refusal

_SKEWED = "node(s) didn't match pod topology spread constraints"
_NO_DOMAIN = Refusal((f"{_SKEWED} (missing required label)",))
_TOO_SKEWED = Refusal((_SKEWED,), curable=True)
_NOT_NEAR = Refusal(("node(s) didn't match pod affinity rules",))
_NOT_APART = Refusal(("node(s) didn't match pod anti-affinity rules",), curable=True)
_UNWELCOME = Refusal(("node(s) didn't satisfy existing pods anti-affinity rules",), curable=True)

_OUTSIDE = 1_000_000
"""For a soft spread, a node in no domain counts as this crowded."""


class Domains:
    def __init__(self, rule: Rule, namespace_labels: NamespaceLabels) -> None:
        self.rule = rule
        self._namespace_labels = namespace_labels
        self._shares: dict[str, tuple[str, int]] = {}  # each host's domain, and the pods that it adds to it
        self._hosts: dict[str, int] = {}  # by domain
        self._pods: dict[str, int] = {}  # by domain, without zeros
        self._levels: dict[int, int] = {}  # how many domains have each number of pods, for a hard spread

    def recount(self, name: str, host: NodeInfo | None, impression: NodeFit | None) -> str | int | None:
        """Returns the host's signature. The rule treats hosts with one signature alike, until they change."""
        share = self._shares.pop(name, None)
        if share:
            self._add(*share, -1)
        if host is None or impression is None or (domain := self._domain_of(host)) is None:
            return None
        rule = self.rule
        if (rule.only_selected_nodes and not impression.selected) or (
            rule.only_tolerated_nodes and not impression.tolerated
        ):
            return domain
        pods = self._matching(host) if host.residents else 0
        self._shares[name] = domain, pods
        self._add(domain, pods, 1)
        return pods if rule.topology == HOSTNAME_LABEL and self._hosts[domain] == 1 else domain

    def objection(self, host: NodeInfo) -> Refusal | None:
        rule = self.rule
        domain = self._domain_of(host)
        pods = 0 if domain is None else self._pods.get(domain, 0)
        match rule.role:
            case RuleType.SPREAD if domain is None:
                return _NO_DOMAIN
            case RuleType.SPREAD:
                fewest = min(self._levels, default=0) if len(self._hosts) >= rule.min_domains else 0
                return _TOO_SKEWED if pods + rule.includes_self - fewest > rule.max_skew else None
            case RuleType.NEAR:
                pioneer = domain is not None and rule.includes_self and not self._pods
                return None if pods or pioneer else _NOT_NEAR
            case RuleType.APART if pods:
                return _UNWELCOME if rule.mirrored else _NOT_APART
        return None

    def crowding(self, host: NodeInfo) -> int:
        if self.rule.role is not RuleType.EVEN:
            return 0
        domain = self._domain_of(host)
        return _OUTSIDE if domain is None else self._pods.get(domain, 0)

    def attraction(self, host: NodeInfo) -> int:
        if self.rule.role is not RuleType.PREFER or (domain := self._domain_of(host)) is None:
            return 0
        return self.rule.weight * self._pods.get(domain, 0)

    def _domain_of(self, host: NodeInfo) -> str | None:
        return host.labels.get(self.rule.topology)

    def _matching(self, host: NodeInfo) -> int:
        rule = self.rule
        residents = host.residents.values()
        if rule.mirrored:
            return sum(rule in each.mirrors for each in residents)
        spreading = rule.role in (RuleType.SPREAD, RuleType.EVEN)
        staying = (each for each in residents if not (spreading and each.deleting))
        return sum(rule.matches(each.key[0], each.labels, self._namespace_labels) for each in staying)

    def _add(self, domain: str, pods: int, step: int) -> None:
        hosts = tally(self._hosts, domain, step)
        before = self._pods.get(domain, 0)
        after = tally(self._pods, domain, step * pods) if pods else before
        if self.rule.role is RuleType.SPREAD:
            if hosts != step:
                tally(self._levels, before, -1)
            if hosts:
                tally(self._levels, after, 1)
