"""Preemption: choosing a node, and the pods of lower priority that must leave it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hushkube.api.objects import Key, Object, dig
from hushkube.api.values.selectors import from_label_selector
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo
from hushkube.scheduler.filters import Constraints
from hushkube.scheduler.scores import Ranking

MAX_CANDIDATES = 100
"""The best of this many candidates is taken."""

Budgets = Callable[[str], Iterable[Object]]
"""The PodDisruptionBudgets of a namespace."""


class PreemptionCandidate(NamedTuple):
    """A node on which the pod would fit without these victims."""

    node: str
    victims: list[PodInfo]
    budget_violations: int

    @property
    def cost(self) -> tuple[int, ...]:
        priorities = [victim.priority for victim in self.victims if not victim.deleting]
        return self.budget_violations, max(priorities, default=-(2**31)), len(priorities), sum(priorities)


def find_candidate(
    pod: PodInfo, constraints: Constraints, ranking: Ranking, cache: Cache, budgets: Budgets
) -> PreemptionCandidate | None:
    """The candidate with the lowest cost, if there is any. The cache is left as it was."""
    candidates = []
    for name in dict.fromkeys(cache.nodes_with_lower_priority(pod.priority)):
        node_info = cache.nodes[name]
        if node_info.node is None or not constraints.allows(name):
            continue
        failure = ranking.failure(node_info)
        if failure is None or not failure.resolvable:
            continue
        candidate = _select_victims(node_info, pod, ranking, cache, budgets)
        if candidate:
            candidates.append(candidate)
            if len(candidates) == MAX_CANDIDATES:
                break
    return min(candidates, key=lambda candidate: candidate.cost, default=None)


def _select_victims(
    node_info: NodeInfo, pod: PodInfo, ranking: Ranking, cache: Cache, budgets: Budgets
) -> PreemptionCandidate | None:
    """Remove all pods of lower priority, and put back as many as still let the pod fit, the most important first."""
    lower_priority = sorted((each for each in node_info.pod_infos() if each.priority < pod.priority), key=_importance)
    protected = _protected(lower_priority, budgets)
    for pod_info in lower_priority:
        cache.remove(pod_info.key)
    victims = []
    if ranking.failure(node_info) is None:
        for pod_info in sorted(lower_priority, key=lambda each: each.key not in protected):
            cache.add_pod(pod_info, node_info.name)
            if ranking.failure(node_info):
                cache.remove(pod_info.key)
                victims.append(pod_info)
    for pod_info in lower_priority:
        cache.add_pod(pod_info, node_info.name)
    return (
        PreemptionCandidate(node_info.name, victims, sum(victim.key in protected for victim in victims))
        if victims
        else None
    )


def _importance(pod_info: PodInfo) -> tuple[bool, int]:
    return pod_info.deleting, -pod_info.priority


def _protected(pods: Sequence[PodInfo], budgets: Budgets) -> set[Key]:
    """The pods whose eviction would violate a disruption budget, if all of them were evicted."""
    protected = set()
    for namespace in {pod_info.key[0] for pod_info in pods}:
        for budget in budgets(namespace):
            selector = from_label_selector(dig(budget, "spec", "selector"))
            staying = (each for each in pods if each.key[0] == namespace and not each.deleting)
            covered = [each.key for each in staying if selector.matches(each.labels)]
            protected.update(covered[dig(budget, "status", "disruptionsAllowed") or 0 :])
    return protected
