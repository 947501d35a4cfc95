"""How large each of a Deployment's ReplicaSets should be next. Plain arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.controllers.framework.statuses import scaled


class ReplicaSetSize(NamedTuple):
    """The numbers of one ReplicaSet that the arithmetic needs."""

    wanted: int
    present: int = 0
    available: int = 0
    max_replicas: int = 0
    """The Deployment's replicas plus surge when this set was last scaled."""

    @property
    def kept_available(self) -> int:
        """The available pods that are going to stay."""
        return min(self.wanted, self.available)


class RolloutBounds(NamedTuple):
    """A Deployment's `replicas`, with its `maxSurge` and `maxUnavailable` as numbers of pods."""

    replicas: int
    surge: int = 0
    unavailable: int = 0

    @classmethod
    def of(cls, deployment: Object) -> RolloutBounds:
        replicas = deployment["spec"]["replicas"]
        rolling = dig(deployment, "spec", "strategy", "rollingUpdate")
        if rolling is None:
            return cls(replicas)
        surge = scaled(rolling.get("maxSurge", 0), replicas, round_up=True)
        unavailable = scaled(rolling.get("maxUnavailable", 0), replicas, round_up=False)
        return cls(replicas, surge, min(unavailable if surge else max(unavailable, 1), replicas))


def next_new_size(bounds: RolloutBounds, new: ReplicaSetSize, old: Sequence[ReplicaSetSize]) -> int:
    """The new set's next size. Pods that an old set has yet to delete count against the surge."""
    room = bounds.replicas + bounds.surge - new.wanted - sum(max(each.wanted, each.present) for each in old)
    return min(new.wanted + max(room, 0), bounds.replicas)


def next_old_sizes(bounds: RolloutBounds, new: ReplicaSetSize, old: Sequence[ReplicaSetSize]) -> list[int]:
    """The old sets' next sizes, oldest first: less their unavailable pods, and then all that can be spared."""
    needed = bounds.replicas - bounds.unavailable - new.kept_available
    sizes = [each.wanted for each in old]
    for spare, floors in (
        (sum(sizes) - needed, [each.kept_available for each in old]),
        (sum(each.kept_available for each in old) - needed, [0] * len(old)),
    ):
        for position, floor in enumerate(floors):
            step = max(min(spare, sizes[position] - floor), 0)
            sizes[position] -= step
            spare -= step
    return sizes


def in_proportion(bounds: RolloutBounds, sets: Sequence[ReplicaSetSize]) -> list[int]:
    """Spread a change of scale over the sets of a rollout under way, which come oldest first."""
    total = sum(each.wanted for each in sets)
    allowed = bounds.replicas + bounds.surge if bounds.replicas else 0
    sizes = [each.wanted for each in sets]
    left = allowed - total
    age = -1 if left > 0 else 1  # among equals, the newer grows first and the older shrinks first
    order = sorted((at for at, size in enumerate(sizes) if size), key=lambda at: (-sizes[at], age * at))
    for position in order:
        share = int(sizes[position] * allowed / (sets[position].max_replicas or total) + 0.5) - sizes[position]
        step = min(max(share, 0), left) if left > 0 else max(min(share, 0), left)
        sizes[position] += step
        left -= step
    if order:
        sizes[order[0]] = max(sizes[order[0]] + left, 0)
    return sizes
