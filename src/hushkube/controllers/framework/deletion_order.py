"""Which pods go first when an owner scales down, in upstream's order."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY, annotations_of, dig, find_condition, parse_time

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class _Rank(NamedTuple):
    """The lowest goes first."""

    worth: tuple[int, ...]
    crowding: int
    """Minus the number of the owner's pods on its node."""
    newness: tuple[float, ...]
    name: str


def pods_to_delete(pods: Sequence[Pod], count: int) -> list[Pod]:
    return list(pods) if count >= len(pods) else DeletionOrder(pods).first(count)


class DeletionOrder:
    """Ranks the pods once, and then follows them. So an owner that shrinks one pod at a time ranks only what changes.

    While nodes only lose pods, no rank falls unnoticed. One that has risen is put right when it comes up.
    """

    def __init__(self, pods: Iterable[Pod]) -> None:
        self._pods = {pod["metadata"]["name"]: pod for pod in pods}
        self._on_node = Counter(map(_node_of, self._pods.values()))
        self._ranks = {name: self._rank(pod) for name, pod in self._pods.items()}
        self._heap = sorted(self._ranks.values())  # may hold former ranks
        self._changes_left = len(self._pods)

    def update(self, name: str, pod: Pod | None) -> bool:
        """Take in a change, or a departure. Returns False if the order has to be made anew, or is not worth keeping."""
        old = self._pods.get(name)
        if pod is None:
            if old is not None:
                self._on_node[_node_of(old)] -= 1
                del self._pods[name], self._ranks[name]
            return True
        if old is None or _node_of(old) != _node_of(pod):
            return False
        self._pods[name] = pod
        self._put(self._rank(pod))
        self._changes_left -= 1
        return self._changes_left > 0

    def first(self, count: int) -> list[Pod]:
        found: dict[str, _Rank] = {}
        while self._heap and len(found) < count:
            rank = heapq.heappop(self._heap)
            if self._ranks.get(rank.name) is rank:
                crowding = self._crowding(self._pods[rank.name])
                if crowding == rank.crowding:
                    found[rank.name] = rank
                else:
                    self._put(rank._replace(crowding=crowding))
        for rank in found.values():  # they stay until their deletion is seen
            self._put(rank)
        return [self._pods[name] for name in found]

    def _put(self, rank: _Rank) -> None:
        self._ranks[rank.name] = rank
        heapq.heappush(self._heap, rank)

    def _crowding(self, pod: Pod) -> int:
        return -self._on_node[_node_of(pod)] if _node_of(pod) else 0

    def _rank(self, pod: Pod) -> _Rank:
        ready = find_condition(pod, "Ready") or EMPTY
        is_ready = ready.get("status") == "True"
        cost = annotations_of(pod).get("controller.kubernetes.io/pod-deletion-cost", "0")
        since = ready.get("lastTransitionTime") if is_ready else None
        worth = (
            "nodeName" in pod["spec"],
            {"Unknown": 1, "Running": 2}.get(dig(pod, "status", "phase"), 0),
            is_ready,
            int(cost) if cost.removeprefix("-").isdecimal() else 0,
        )
        newness = (
            -parse_time(since) if since else 0,
            -max((each.get("restartCount", 0) for each in dig(pod, "status", "containerStatuses") or ()), default=0),
            -parse_time(pod["metadata"]["creationTimestamp"]),
        )
        return _Rank(worth, self._crowding(pod), newness, pod["metadata"]["name"])


def _node_of(pod: Pod) -> str:
    return pod["spec"].get("nodeName", "")
