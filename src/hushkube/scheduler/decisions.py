"""Deciding where one pod goes. No I/O: the books are changed at once, and the decision is carried out later."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Key, dig, key_of
from hushkube.api.semantics.references import claims_of
from hushkube.scheduler.affinity import RuleType
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo
from hushkube.scheduler.filters import Constraints, Refusal, shortage, wish_of
from hushkube.scheduler.preemption import Budgets, make_room
from hushkube.scheduler.queue import SchedulingQueue, UnschedulableGroup
from hushkube.scheduler.scores import Ranking, Rankings
from hushkube.scheduler.volumes import Storage, UnusableClaim

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim, Pod


class Bind(NamedTuple):
    node: str


class SelectNode(NamedTuple):
    """Tell claims the node. The pod is tried again when they are bound."""

    node: str
    claims: list[PersistentVolumeClaim]


class Unschedulable(NamedTuple):
    message: str
    nominated: str = ""
    victims: tuple[Key, ...] = ()


Decision = Bind | SelectNode | Unschedulable


class Placer:
    def __init__(self, fleet: Cache, storage: Storage, budgets: Budgets) -> None:
        self.fleet = fleet
        self._storage = storage
        self._budgets = budgets
        self.backlog = SchedulingQueue()
        self._rankings = Rankings(fleet)
        self._reserved: dict[Key, tuple[Key, ...]] = {}  # pods that hold room but are not bound, with their victims
        self._freed: set[NodeInfo] = set()
        self._crowd_changed = self._nodes_changed = False

    def settle(self, resident: PodInfo, node: str) -> None:
        """The pod is on this node, or is being bound to it."""
        host = self.fleet.host_of.get(resident.key)
        if host is not None:
            if host.name == node and host.residents[resident.key] == resident and resident.key not in self._reserved:
                return
            self._freed.add(host)
        self.fleet.place(resident, node)
        self._reserved.pop(resident.key, None)
        self.backlog.discard(resident.key)
        self._crowd_changed = True

    def forget(self, key: Key) -> None:
        host = self.fleet.remove(key)
        if host is not None:
            self._freed.add(host)
        self._reserved.pop(key, None)
        self.backlog.discard(key)

    def is_settled(self, key: Key) -> bool:
        return key in self.fleet.host_of and key not in self._reserved

    def nodes_changed(self) -> None:
        self._nodes_changed = True

    def next_pod(self) -> Key | None:
        if self._nodes_changed or self._freed or self._crowd_changed:
            self.backlog.retry(self._has_hope)
            self._freed.clear()
            self._crowd_changed = self._nodes_changed = False
        return self.backlog.pop()

    def decide(self, pod: Pod) -> Decision | None:
        """None means that the pod goes on waiting for its victims."""
        resident = PodInfo.of(pod)
        held = self.fleet.remove(key_of(pod))
        victims = self._reserved.pop(resident.key, ())
        decision = self._decide(pod, resident, held, victims)
        if held is not None and self.fleet.host_of.get(resident.key) is not held:
            self._freed.add(held)
        return decision

    def _decide(self, pod: Pod, resident: PodInfo, held: NodeInfo | None, victims: tuple[Key, ...]) -> Decision | None:
        alone = UnschedulableGroup(resident.priority, None, resident.key)
        try:
            needs = self._storage.needs_of(pod, self.fleet)
        except UnusableClaim as why:
            self.backlog.park(resident.key, alone, frozenset())
            return Unschedulable(f"0/{self.fleet.size} nodes are available: {why}.")
        wish = wish_of(pod, resident, needs.selectors, self.fleet)
        ranking = self._rankings[wish.shape]
        alone = alone._replace(wish=wish)
        promised = self.fleet.hosts.get(held.name if held else dig(pod, "status", "nominatedNodeName"))
        if promised is not None and (
            promised.node is None or (wish.only is not None and promised.name not in wish.only)
        ):
            promised = None
        refusal = ranking.refusal(promised) if promised else None
        host = promised if promised and not refusal else ranking.best(wish, resident.owner)
        if host is not None and needs.unbound:
            self._reserve(resident, host.name, (), alone)
            return SelectNode(host.name, needs.unbound)
        if host is not None:
            self.settle(resident, host.name)
            return Bind(host.name)
        if promised and refusal and refusal.curable and any(victim in promised.residents for victim in victims):
            self._reserve(resident, promised.name, victims, alone)
            return None
        return self._refuse(pod, resident, wish, ranking)

    def _refuse(self, pod: Pod, resident: PodInfo, wish: Constraints, ranking: Ranking) -> Decision | None:
        refusals = ranking.refusals(wish)
        size = self.fleet.size
        reasons = _by_reason(refusals)
        message = f"0/{size} nodes are available: {_listed(reasons)}."
        alone = UnschedulableGroup(resident.priority, wish, resident.key)
        meek = pod["spec"].get("preemptionPolicy") == "Never"
        if meek:
            message += " preemption: not eligible due to preemptionPolicy=Never."
        elif room := make_room(resident, wish, ranking, self.fleet, self._budgets):
            victims = tuple(victim.key for victim in room.victims if not self._displace(victim))
            if not victims:
                return self._decide(pod, resident, None, ())
            self._reserve(resident, room.node, victims, alone)
            return Unschedulable(message, room.node, victims)
        else:
            message += f" preemption: 0/{size} nodes are available: {_listed(_why_not_preempt(refusals))}."
        plight = alone if claims_of(pod) else UnschedulableGroup(resident.priority, wish, meek=meek)
        self.backlog.park(resident.key, plight, frozenset(reasons))
        return Unschedulable(message if size else "no nodes available to schedule pods")

    def _displace(self, victim: PodInfo) -> bool:
        """A victim that only holds a reservation loses that, and nothing else."""
        if victim.key not in self._reserved:
            return False
        self.forget(victim.key)
        self.backlog.add(victim.key, victim.priority)
        return True

    def _reserve(self, resident: PodInfo, node: str, victims: tuple[Key, ...], plight: UnschedulableGroup) -> None:
        self.fleet.place(resident, node)
        self._reserved[resident.key] = victims
        self.backlog.park(resident.key, plight, frozenset())

    def _has_hope(self, plight: UnschedulableGroup) -> bool:
        """Whether what has changed since the last look could let the pods in."""
        if plight.wish is None or self._nodes_changed:
            return plight.wish is not None
        demand, _, rules = plight.wish.shape
        if not self._freed:
            return any(rule.role in (RuleType.NEAR, RuleType.SPREAD) for rule in rules)
        return bool(rules) or any(
            shortage(demand, host) is None
            or plight.alone in host.residents
            or any(resident.priority < plight.priority for resident in host.residents.values())
            for host in self._freed
        )


def _by_reason(refusals: Counter[Refusal]) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for refusal, nodes in refusals.items():
        reasons.update(dict.fromkeys(refusal.reasons, nodes))
    return reasons


def _why_not_preempt(refusals: Counter[Refusal]) -> Counter[str]:
    curable = sum(nodes for refusal, nodes in refusals.items() if refusal.curable)
    hopeless = refusals.total() - curable
    return +Counter(
        {"No preemption victims found for incoming pod": curable, "Preemption is not helpful for scheduling": hopeless}
    )


def _listed(reasons: Counter[str]) -> str:
    return ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in reasons.items()))
