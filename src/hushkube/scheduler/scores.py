"""All nodes in order of merit for one shape of pod, brought up to date by looking only at those that changed.

Nodes with room are kept in classes. Within a class they differ only in how full they are, so it is enough to
judge the first few of each. The number of classes depends on zones and preferences, not on the number of nodes.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from weakref import WeakValueDictionary

from hushkube.scheduler.affinity import RuleType
from hushkube.scheduler.cache import Cache, NodeInfo
from hushkube.scheduler.filters import Constraints, NodeConstraints, PodSignature, Refusal, shortage
from hushkube.scheduler.topology import Domains

MAX_RANKINGS = 1024
MAX_RANKED_NODES = 500_000
"""Past either, the ranking that was used longest ago makes way. The second counts over all rankings."""
SIBLING_SEARCH = 16
"""How many nodes of a class are looked through for one without a replica of the same owner."""

# Of taints, node affinity, spread and pod affinity. How empty the node is weighs 1.
_WEIGHTS = (3, 2, 2, 2)

Rank = tuple[float, str]


class Ranking:
    def __init__(self, shape: PodSignature, tastes: NodeConstraints, fleet: Cache) -> None:
        self._demand = shape.demand
        self._tastes = tastes
        self._fleet = fleet
        self._rules = [Domains(rule, fleet.namespace_labels) for rule in shape.rules]
        self._spreads_itself = any(rule.role in (RuleType.SPREAD, RuleType.EVEN) for rule in shape.rules)
        self._classes: dict[Hashable, list[Rank]] = {}
        self._filed: dict[str, tuple[Hashable, Rank]] = {}
        self._refused: dict[str, Refusal] = {}
        self._refusals: Counter[Refusal] = Counter()
        self.version = fleet.version
        for host in sorted(fleet.hosts.values(), key=attrgetter("rank")):
            self._file(host.name, host, list.append)

    def catch_up(self) -> None:
        for name in self._fleet.changed_since(self.version):
            self._unfile(name)
            self._file(name, self._fleet.hosts.get(name), insort)
        self.version = self._fleet.version

    def refusal(self, host: NodeInfo) -> Refusal | None:
        """The host must have a Node."""
        self.catch_up()
        return self._refused.get(host.name) or self._objection(host)

    def best(self, wish: Constraints, owner: str) -> NodeInfo | None:
        self.catch_up()
        owner = "" if self._spreads_itself else owner
        if wish.only is None:
            leaders = (self._leader(ranks, owner) for ranks in self._classes.values())
            candidates = [host for host in leaders if not self._objection(host)]
        else:
            candidates = [host for host in self._among(wish.only) if not self.refusal(host)]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        columns = zip(*(self._merits(host, owner) for host in candidates), strict=True)
        scores = [_scaled(column, weight) for column, weight in zip(columns, _WEIGHTS, strict=True)]
        totals = [sum(parts) - host.rank[0] for host, *parts in zip(candidates, *scores, strict=True)]
        return candidates[totals.index(max(totals))]

    def refusals(self, wish: Constraints) -> Counter[Refusal]:
        """How many nodes give each refusal."""
        self.catch_up()
        if wish.only is not None:
            hosts = self._among(wish.only)
            others = Counter({Refusal((wish.elsewhere,)): self._fleet.size - len(hosts)})
            return others + Counter(filter(None, map(self.refusal, hosts)))
        counts = +self._refusals
        for ranks in self._classes.values():
            objection = self._objection(self._fleet.hosts[ranks[0][1]])
            if objection:
                counts[objection] += len(ranks)
        return counts

    def _among(self, names: frozenset[str]) -> list[NodeInfo]:
        return [self._fleet.hosts[name] for name in sorted(names) if name in self._filed or name in self._refused]

    def _objection(self, host: NodeInfo) -> Refusal | None:
        for domains in self._rules:
            objection = domains.objection(host)
            if objection:
                return objection
        return None

    def _leader(self, ranks: list[Rank], owner: str) -> NodeInfo:
        hosts = self._fleet.hosts
        leader = hosts[ranks[0][1]]
        fewest = leader.siblings.get(owner, 0)
        if fewest:
            for _, name in ranks[1:SIBLING_SEARCH]:
                siblings = hosts[name].siblings.get(owner, 0)
                if siblings < fewest:
                    leader = hosts[name]
                    fewest = siblings
                    if not fewest:
                        break
        return leader

    def _merits(self, host: NodeInfo, owner: str) -> tuple[int, int, int, int]:
        impression = self._tastes.impression_of(host.name, host.node)
        assert impression is not None
        crowding = 2 * host.siblings.get(owner, 0) + self._fleet.zone_siblings.get((host.zone, owner), 0)
        crowding += sum(domains.crowding(host) for domains in self._rules)
        attraction = sum(domains.attraction(host) for domains in self._rules)
        return -impression.dislike, impression.liking, -crowding, attraction

    def _file(self, name: str, host: NodeInfo | None, insert: Callable[[list[Rank], Rank], None]) -> None:
        impression = self._tastes.impression_of(name, host.node if host else None)
        shares = [domains.recount(name, host, impression) for domains in self._rules] if self._rules else ()
        if host is None or impression is None:
            return
        refusal = impression.refusal or shortage(self._demand, host)
        if refusal:
            self._refused[name] = refusal
            self._refusals[refusal] += 1
        else:
            signature = (impression.liking, impression.dislike, host.zone, *shares)
            self._filed[name] = signature, host.rank
            insert(self._classes.setdefault(signature, []), host.rank)

    def _unfile(self, name: str) -> None:
        filed = self._filed.pop(name, None)
        if filed:
            ranks = self._classes[filed[0]]
            del ranks[bisect_left(ranks, filed[1])]
            if not ranks:
                del self._classes[filed[0]]
        elif refusal := self._refused.pop(name, None):
            self._refusals[refusal] -= 1


class Rankings:
    def __init__(self, fleet: Cache) -> None:
        self._fleet = fleet
        self._by_shape: OrderedDict[PodSignature, Ranking] = OrderedDict()
        self._tastes: WeakValueDictionary[bytes, NodeConstraints] = WeakValueDictionary()

    def __getitem__(self, shape: PodSignature) -> Ranking:
        ranking = self._by_shape.pop(shape, None)
        if ranking is None or ranking.version < self._fleet.horizon:
            tastes = self._tastes.setdefault(shape.tastes, NodeConstraints(shape.tastes))
            ranking = Ranking(shape, tastes, self._fleet)
        self._by_shape[shape] = ranking
        while len(self._by_shape) > min(MAX_RANKINGS, MAX_RANKED_NODES // (self._fleet.size + 1) + 1):
            self._by_shape.popitem(last=False)
        return ranking


def _scaled(merits: Sequence[int], weight: int) -> list[float]:
    """From 0 for the worst to `weight` for the best. Equal merits get equal scores, and steps are even."""
    steps = {merit: step for step, merit in enumerate(sorted(set(merits)))}
    return [weight * steps[merit] / max(len(steps) - 1, 1) for merit in merits]
