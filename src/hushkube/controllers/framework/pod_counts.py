"""One owner's pods, counted as they change."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from hushkube.api.objects import EMPTY, find_condition, is_deleting, parse_time
from hushkube.controllers.framework.state_counts import StateCounts

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

Slot = TypeVar("Slot", bound=Hashable)
W = TypeVar("W")


class PodState(NamedTuple):
    phase: str
    deleting: bool
    ready: bool
    available: bool
    mark: Any
    """What else the owner tells its pods apart by. It has few distinct values."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.deleting and not self.finished


_shared_state = lru_cache(maxsize=1024)(PodState)


class PodCounts(Generic[Slot]):
    def __init__(
        self,
        mark_of: Callable[[Pod], Hashable],
        slot_of: Callable[[Pod], Slot] | None = None,
        min_ready: int = 0,
    ) -> None:
        self.basis: object = None
        """The parts of the owner that the arguments came from. When they change, the pods are counted anew."""
        self._mark_of = mark_of
        self._slot_of = slot_of
        self._min_ready = min_ready
        self._pods: dict[str, Pod] = {}
        self._groups: StateCounts[PodState] = StateCounts()
        self._maturing: list[tuple[float, str]] = []  # when ready pods become available; may hold stale entries
        self.slots: dict[Slot, list[str]] = {}
        """The pods for each ordinal, index or node."""
        self.unsettled: set[Slot] = set()
        """Slots that have changed, or in which the owner has not finished its work."""

    def update(self, name: str, pod: Pod | None, now: float) -> bool:
        """Take in a pod, or its departure. Returns whether the owner has anything new to consider."""
        old = self._pods.pop(name, None)
        if pod is not None:
            self._pods[name] = pod
        changed = self._groups.put(name, self._judge(pod, now) if pod else None)
        if self._slot_of is not None:
            before, after = (self._slot_of(each) if each else None for each in (old, pod))
            if before != after:
                self._move(name, before, after)
            changed = changed or before != after
            if changed:
                self.unsettled.update(slot for slot in (before, after) if slot is not None)
        return changed

    def review(self, work_in: Callable[[Slot], W]) -> dict[Slot, W]:
        """What there is to do in the unsettled slots. Those with nothing are settled."""
        found = {slot: work for slot in self.unsettled if (work := work_in(slot))}
        self.unsettled = set(found)  # anew, as a set that was once large stays slow to go through
        return found

    def mature(self, now: float) -> None:
        """Count as available the pods that have now been ready for long enough."""
        while self._maturing and self._maturing[0][0] <= now:
            name = heapq.heappop(self._maturing)[1]
            self.update(name, self._pods.get(name), now)

    @property
    def next_maturity(self) -> float | None:
        return self._maturing[0][0] if self._maturing else None

    def count(self, wanted: Callable[[PodState], object]) -> int:
        return self._groups.count(wanted)

    def sizes(self) -> Iterator[tuple[PodState, int]]:
        return self._groups.sizes()

    def pods(self, wanted: Callable[[PodState], object]) -> Iterator[Pod]:
        """A live view: finish with it before an `await`."""
        return map(self._pods.__getitem__, self._groups.names(wanted))

    def state_of(self, pod: Pod) -> PodState:
        state = self._groups.state_of(pod["metadata"]["name"])
        assert state is not None
        return state

    def in_slot(self, slot: Slot) -> list[Pod]:
        return [self._pods[name] for name in self.slots.get(slot, ())]

    def _move(self, name: str, before: Slot | None, after: Slot | None) -> None:
        if before is not None:
            self.slots[before].remove(name)
            if not self.slots[before]:
                del self.slots[before]
        if after is not None:
            self.slots.setdefault(after, []).append(name)

    def _judge(self, pod: Pod, now: float) -> PodState:
        condition = find_condition(pod, "Ready") or EMPTY
        available = ready = condition.get("status") == "True"
        if ready and self._min_ready:
            since = condition.get("lastTransitionTime")
            due = parse_time(since) + self._min_ready if since else None
            available = due is not None and due <= now
            if due is not None and not available:
                heapq.heappush(self._maturing, (due, pod["metadata"]["name"]))
        phase = pod.get("status", EMPTY).get("phase", "Pending")
        return _shared_state(phase, is_deleting(pod), ready, available, self._mark_of(pod))
