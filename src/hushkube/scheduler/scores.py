"""Scoring: all nodes ranked for one pod signature, and updated by looking only at those that changed.

Feasible nodes are kept in classes. Within a class they differ only in how full they are, so it is enough to
score the first few of each. The number of classes depends on zones and preferences, not on the number of nodes.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from weakref import WeakValueDictionary

from hushkube.scheduler.affinity import RuleType
from hushkube.scheduler.cache import Cache, NodeInfo
from hushkube.scheduler.filters import (
    Constraints,
    FilterFailure,
    NodeConstraints,
    PodSignature,
    check_filters,
    check_resources,
)
from hushkube.scheduler.topology import TopologyCounts

# Past either limit, the least recently used ranking is dropped. The second counts over all rankings.
MAX_RANKINGS = 1024
MAX_RANKED_NODES = 500_000

NODES_PER_TURN = 2000
"""A ranking that has more nodes than this to look at does so over several turns of the loop."""

REPLICA_SEARCH = 16
"""How many nodes of a class are looked through for one without a replica of the same owner."""

# Of taints, node affinity, spread and pod affinity. How empty the node is weighs 1.
_WEIGHTS = (3, 2, 2, 2)

Rank = tuple[float, str]
"""How full a node is, and its name."""


class Ranking:
    """The result of filtering and scoring all nodes for the pods of one signature."""

    def __init__(self, signature: PodSignature, node_constraints: NodeConstraints, cache: Cache) -> None:
        self._demand = signature.demand
        self._filters = signature.filters
        self._node_constraints = node_constraints
        self._cache = cache
        self._topologies = [TopologyCounts(rule, cache.namespace_labels) for rule in signature.rules]
        self._has_spread_constraints = any(
            rule.type in (RuleType.REQUIRED_SPREAD, RuleType.PREFERRED_SPREAD) for rule in signature.rules
        )
        self._classes: dict[Hashable, list[Rank]] = {}
        self._feasible: dict[str, tuple[Hashable, Rank]] = {}
        self._infeasible: dict[str, FilterFailure] = {}
        self._failure_counts: Counter[FilterFailure] = Counter()
        self.version = cache.version
        self._unseen: list[str] = []  # the nodes that had changed by `version`, and have not been looked at since
        if len(cache.nodes) > NODES_PER_TURN:
            self._unseen = list(cache.nodes)
            return
        for node_info in sorted(cache.nodes.values(), key=attrgetter("rank")):
            self._add_node(node_info.name, node_info, list.append)

    def catch_up(self) -> None:
        while not self.advance():
            pass

    def advance(self) -> bool:
        """Do one turn's share of catching up. Returns whether that was all."""
        if self.version != self._cache.version:
            self._unseen += self._cache.changed_since(self.version)
            self.version = self._cache.version
        if self._unseen:
            for name in self._unseen[-NODES_PER_TURN:]:
                self._remove_node(name)
                self._add_node(name, self._cache.nodes.get(name), insort)
            del self._unseen[-NODES_PER_TURN:]
        return not self._unseen

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        """Why the pod does not fit the node, which must have a Node object. None if it fits."""
        self.catch_up()
        return self._infeasible.get(node_info.name) or self._topology_failure(node_info)

    def best(self, constraints: Constraints, owner: str) -> NodeInfo | None:
        self.catch_up()
        owner = "" if self._has_spread_constraints else owner
        if constraints.node_names is None:
            best_of_classes = (self._best_in_class(ranks, owner) for ranks in self._classes.values())
            candidates = [node_info for node_info in best_of_classes if not self._topology_failure(node_info)]
        else:
            candidates = [
                node_info for node_info in self._existing(constraints.node_names) if not self.failure(node_info)
            ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        columns = zip(*(self._raw_scores(node_info, owner) for node_info in candidates), strict=True)
        scores = [_normalized(column, weight) for column, weight in zip(columns, _WEIGHTS, strict=True)]
        totals = [sum(parts) - node_info.rank[0] for node_info, *parts in zip(candidates, *scores, strict=True)]
        return candidates[totals.index(max(totals))]

    def failures(self, constraints: Constraints) -> Counter[FilterFailure]:
        """How many nodes fail in each way."""
        self.catch_up()
        if constraints.node_names is not None:
            nodes = self._existing(constraints.node_names)
            others = Counter({FilterFailure((constraints.other_nodes_reason,)): self._cache.size - len(nodes)})
            return others + Counter(filter(None, map(self.failure, nodes)))
        counts = +self._failure_counts
        for ranks in self._classes.values():
            failure = self._topology_failure(self._cache.nodes[ranks[0][1]])
            if failure:
                counts[failure] += len(ranks)
        return counts

    def nodes_that_fail(self, failure: FilterFailure, constraints: Constraints) -> Iterator[NodeInfo]:
        """Those on which nothing else is known to be in the way."""
        self.catch_up()
        for name, found in self._infeasible.items() if self._failure_counts[failure] else ():
            if found == failure and constraints.allows(name) and not self._topology_failure(self._cache.nodes[name]):
                yield self._cache.nodes[name]

    def _existing(self, names: frozenset[str]) -> list[NodeInfo]:
        return [self._cache.nodes[name] for name in sorted(names) if name in self._feasible or name in self._infeasible]

    def _topology_failure(self, node_info: NodeInfo) -> FilterFailure | None:
        for topology in self._topologies:
            failure = topology.failure(node_info)
            if failure:
                return failure
        return None

    def _best_in_class(self, ranks: list[Rank], owner: str) -> NodeInfo:
        """The best node of a class: among the emptiest, the one with the fewest pods of this owner."""
        nodes = self._cache.nodes
        best = nodes[ranks[0][1]]
        fewest = best.pods_by_owner.get(owner, 0)
        if fewest:
            for _, name in ranks[1:REPLICA_SEARCH]:
                replicas = nodes[name].pods_by_owner.get(owner, 0)
                if replicas < fewest:
                    best = nodes[name]
                    fewest = replicas
                    if not fewest:
                        break
        return best

    def _raw_scores(self, node_info: NodeInfo, owner: str) -> tuple[int, int, int, int]:
        """The raw scores, in the order of `_WEIGHTS`."""
        fit = self._node_constraints.fit_of(node_info.name, node_info.node)
        assert fit is not None
        spread_penalty = 2 * node_info.pods_by_owner.get(owner, 0) + self._cache.pods_by_zone_and_owner.get(
            (node_info.zone, owner), 0
        )
        spread_penalty += sum(topology.spread_penalty(node_info) for topology in self._topologies)
        affinity = sum(topology.affinity_score(node_info) for topology in self._topologies)
        return -fit.soft_taints, fit.affinity_weight, -spread_penalty, affinity

    def _add_node(self, name: str, node_info: NodeInfo | None, insert: Callable[[list[Rank], Rank], None]) -> None:
        fit = self._node_constraints.fit_of(name, node_info.node if node_info else None)
        topology_classes = (
            [topology.recount(name, node_info, fit) for topology in self._topologies] if self._topologies else ()
        )
        if node_info is None or fit is None:
            return
        failure = fit.failure or check_resources(self._demand, node_info)
        if self._filters and not failure:
            failure = check_filters(self._filters, node_info)
        if failure:
            self._infeasible[name] = failure
            self._failure_counts[failure] += 1
        else:
            node_class = (fit.affinity_weight, fit.soft_taints, node_info.zone, *topology_classes)
            self._feasible[name] = node_class, node_info.rank
            insert(self._classes.setdefault(node_class, []), node_info.rank)

    def _remove_node(self, name: str) -> None:
        entry = self._feasible.pop(name, None)
        if entry:
            node_class, rank = entry
            ranks = self._classes[node_class]
            del ranks[bisect_left(ranks, rank)]
            if not ranks:
                del self._classes[node_class]
        elif name in self._infeasible:
            self._failure_counts[self._infeasible.pop(name)] -= 1


class Rankings:
    """The rankings by pod signature. Each is built on first use, and the least recently used is dropped."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._by_signature: OrderedDict[PodSignature, Ranking] = OrderedDict()
        self._node_constraints: WeakValueDictionary[bytes, NodeConstraints] = WeakValueDictionary()

    def __getitem__(self, signature: PodSignature) -> Ranking:
        ranking = self._by_signature.pop(signature, None)
        if ranking is None or ranking.version < self._cache.oldest_version:
            node_constraints = self._node_constraints.setdefault(
                signature.node_constraints, NodeConstraints(signature.node_constraints)
            )
            ranking = Ranking(signature, node_constraints, self._cache)
        self._by_signature[signature] = ranking
        while len(self._by_signature) > min(MAX_RANKINGS, MAX_RANKED_NODES // (self._cache.size + 1) + 1):
            self._by_signature.popitem(last=False)
        return ranking


def _normalized(raw_scores: Sequence[int], weight: int) -> list[float]:
    """From 0 for the worst to `weight` for the best. Equal values get equal scores, and steps are even."""
    steps = {raw: step for step, raw in enumerate(sorted(set(raw_scores)))}
    return [weight * steps[raw] / max(len(steps) - 1, 1) for raw in raw_scores]
