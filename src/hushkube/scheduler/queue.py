"""The pods that wait for a node: those to try next, and those set aside until something changes."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from typing import NamedTuple

from hushkube.api.objects import Key
from hushkube.scheduler.filters import Constraints


class UnschedulableGroup(NamedTuple):
    """Pods in the same plight fare alike. One is tried for all, and the next only if that one succeeds."""

    priority: int
    wish: Constraints | None
    """None when the pod waits for its claims, whatever the nodes do."""
    alone: Key | None = None
    """The pod, if it has claims or a nominated node, which make its case its own."""
    meek: bool = False
    """Whether the pods may not preempt."""


class SchedulingQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Key]] = []  # may hold pods that have left
        self._queued: set[Key] = set()
        self._arrivals = itertools.count()
        self._parked: dict[UnschedulableGroup, dict[Key, None]] = {}
        self._reasons: dict[UnschedulableGroup, frozenset[str]] = {}
        self.plight_of: dict[Key, UnschedulableGroup] = {}

    def __len__(self) -> int:
        """The pods that are to be tried."""
        return len(self._queued)

    def add(self, key: Key, priority: int) -> None:
        if key not in self._queued:
            self._queued.add(key)
            heapq.heappush(self._heap, (-priority, next(self._arrivals), key))

    def pop(self) -> Key | None:
        while self._heap:
            key = heapq.heappop(self._heap)[2]
            if key in self._queued:
                self._queued.remove(key)
                return key
        return None

    def discard(self, key: Key) -> None:
        self._queued.discard(key)
        plight = self.plight_of.pop(key, None)
        if plight is not None:
            del self._parked[plight][key]
            if self._parked[plight]:
                self.add(next(iter(self._parked[plight])), plight.priority)
            else:
                del self._parked[plight], self._reasons[plight]

    def park(self, key: Key, plight: UnschedulableGroup, reasons: frozenset[str]) -> None:
        """If the reasons are new, the others in this plight are tried again, so that they say so too."""
        if self.plight_of.get(key) != plight:
            self.discard(key)
        fellows = self._parked.setdefault(plight, {})
        if self._reasons.get(plight) != reasons:
            for fellow in fellows.keys() - {key}:
                self.add(fellow, plight.priority)
        fellows[key] = None
        self.plight_of[key] = plight
        self._reasons[plight] = reasons

    def retry(self, hopeful: Callable[[UnschedulableGroup], object]) -> None:
        for plight, pods in self._parked.items():
            if hopeful(plight):
                self.add(next(iter(pods)), plight.priority)
