"""Making room for a pod by choosing pods of lower priority to go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hushkube.api.objects import Key, Object, dig
from hushkube.api.values.selectors import from_label_selector
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo
from hushkube.scheduler.filters import Constraints
from hushkube.scheduler.scores import Ranking

MAX_CANDIDATES = 100
"""The best of this many nodes on which room can be made is taken."""

Budgets = Callable[[str], Iterable[Object]]
"""The PodDisruptionBudgets of a namespace."""


class Room(NamedTuple):
    node: str
    victims: list[PodInfo]
    broken_budgets: int

    @property
    def harm(self) -> tuple[int, ...]:
        priorities = [victim.priority for victim in self.victims if not victim.deleting]
        return self.broken_budgets, max(priorities, default=-(2**31)), len(priorities), sum(priorities)


def make_room(pod: PodInfo, wish: Constraints, ranking: Ranking, fleet: Cache, budgets: Budgets) -> Room | None:
    """The least harmful way, if there is any. The fleet is left as it was."""
    rooms = []
    for name in dict.fromkeys(fleet.hosts_with_less_than(pod.priority)):
        host = fleet.hosts[name]
        if host.node is None or (wish.only is not None and name not in wish.only):
            continue
        refusal = ranking.refusal(host)
        if refusal and refusal.curable and (room := _room_on(host, pod, ranking, fleet, budgets)):
            rooms.append(room)
            if len(rooms) == MAX_CANDIDATES:
                break
    return min(rooms, key=lambda room: room.harm, default=None)


def _room_on(host: NodeInfo, pod: PodInfo, ranking: Ranking, fleet: Cache, budgets: Budgets) -> Room | None:
    """Take off all lesser pods, and then let back as many as the pod can live with, the most important first."""
    lesser = sorted((each for each in host.residents.values() if each.priority < pod.priority), key=_importance)
    protected = _protected(lesser, budgets)
    for resident in lesser:
        fleet.remove(resident.key)
    victims = []
    if ranking.refusal(host) is None:
        for resident in sorted(lesser, key=lambda each: each.key not in protected):
            fleet.place(resident, host.name)
            if ranking.refusal(host):
                fleet.remove(resident.key)
                victims.append(resident)
    for resident in lesser:
        fleet.place(resident, host.name)
    return Room(host.name, victims, sum(victim.key in protected for victim in victims)) if victims else None


def _importance(resident: PodInfo) -> tuple[bool, int]:
    return resident.deleting, -resident.priority


def _protected(residents: Sequence[PodInfo], budgets: Budgets) -> set[Key]:
    """Those whose loss would overdraw a disruption budget, were all of them to go."""
    protected = set()
    for namespace in {resident.key[0] for resident in residents}:
        for budget in budgets(namespace):
            selector = from_label_selector(dig(budget, "spec", "selector"))
            staying = (each for each in residents if each.key[0] == namespace and not each.deleting)
            covered = [each.key for each in staying if selector.matches(each.labels)]
            protected.update(covered[dig(budget, "status", "disruptionsAllowed") or 0 :])
    return protected
