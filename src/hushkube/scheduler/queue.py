"""The pods that wait for a node: those to try next, and those set aside until something changes."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from hushkube.api.objects import Key
from hushkube.scheduler.affinity import RuleType
from hushkube.scheduler.filters import Constraints

PROMPTLY_UPDATED = 32
"""When the reasons change for a group of more pods than this, their conditions wait for `activate_outdated`."""


class Change(Enum):
    """What may let unschedulable pods fit. Each looks only at the groups that it can help."""

    NODES = auto()
    POD_LEFT = auto()
    POD_PLACED = auto()


class UnschedulableGroup(NamedTuple):
    """Pending pods with equal constraints. One is retried; the next only if that one is scheduled."""

    priority: int
    constraints: Constraints | None
    """None when the pod waits for its claims, whatever the nodes do."""
    single_pod: Key | None = None
    """The pod, if it has claims or a nominated node, and so is in a group by itself."""
    never_preempts: bool = False
    """Whether the pods may not preempt."""
    has_error: bool = False
    """Whether allocating the pod's devices has ended in an error."""
    awaits_binding: bool = False
    """Whether the pod has its node, and waits only for its claims to be bound."""

    def is_helped_by(self, change: Change) -> bool:
        if self.constraints is None:
            return False
        if change is Change.NODES:
            return True
        if self.awaits_binding:
            return False
        needs_others = (RuleType.REQUIRED_AFFINITY, RuleType.REQUIRED_SPREAD)
        return change is Change.POD_LEFT or any(rule.type in needs_others for rule in self.constraints.signature.rules)


class SchedulingQueue:
    """The active pods, by priority and then by arrival, and the unschedulable pods, in groups."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Key]] = []  # may hold pods that have left
        self._active: set[Key] = set()
        self._arrivals = itertools.count()
        self._unschedulable: dict[UnschedulableGroup, dict[Key, None]] = {}
        self._reasons: dict[UnschedulableGroup, frozenset[str]] = {}
        self._helped_by: dict[Change, dict[UnschedulableGroup, dict[Key, None]]] = {change: {} for change in Change}
        self.outdated: set[UnschedulableGroup] = set()
        """The large groups whose pods' conditions may give former reasons."""
        self.group_of: dict[Key, UnschedulableGroup] = {}

    def __len__(self) -> int:
        """The pods that are to be tried."""
        return len(self._active)

    def add(self, key: Key, priority: int) -> None:
        if key not in self._active:
            self._active.add(key)
            heapq.heappush(self._heap, (-priority, next(self._arrivals), key))

    def pop(self) -> Key | None:
        while self._heap:
            key = heapq.heappop(self._heap)[2]
            if key in self._active:
                self._active.remove(key)
                return key
        return None

    def take(self, key: Key) -> bool:
        """Like `pop`, for one pod out of turn. Returns whether it was to be tried."""
        is_active = key in self._active
        self._active.discard(key)
        return is_active

    def discard(self, key: Key) -> None:
        self._active.discard(key)
        group = self.group_of.pop(key, None)
        if group is not None:
            del self._unschedulable[group][key]
            if self._unschedulable[group]:
                self.add(next(iter(self._unschedulable[group])), group.priority)
            else:
                del self._unschedulable[group], self._reasons[group]
                for groups in self._helped_by.values():
                    groups.pop(group, None)
                self.outdated.discard(group)

    def add_unschedulable(self, key: Key, group: UnschedulableGroup, reasons: frozenset[str]) -> None:
        """If the reasons are new, the group's other pods are tried again, so that their conditions follow."""
        if self.group_of.get(key) != group:
            self.discard(key)
        members = self._unschedulable.setdefault(group, {})
        if not members:
            for change in filter(group.is_helped_by, Change):
                self._helped_by[change][group] = members
        if self._reasons.get(group) != reasons and len(members) > PROMPTLY_UPDATED:
            self.outdated.add(group)
        elif self._reasons.get(group) != reasons:
            for member in members.keys() - {key}:
                self.add(member, group.priority)
        members[key] = None
        self.group_of[key] = group
        self._reasons[group] = reasons

    def activate(self, may_fit: Callable[[UnschedulableGroup], object], after: Change | None = None) -> None:
        """Make one pod active from each group that `may_fit` accepts."""
        for group, pods in (self._helped_by[after] if after else self._unschedulable).items():
            if may_fit(group):
                self.add(next(iter(pods)), group.priority)

    def count_outdated(self) -> int:
        return sum(len(self._unschedulable[group]) for group in self.outdated)

    def activate_outdated(self) -> None:
        while self.outdated:
            group = self.outdated.pop()
            for member in self._unschedulable[group]:
                self.add(member, group.priority)
