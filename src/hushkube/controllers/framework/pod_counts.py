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
    """The state by which an owner's pods are counted."""

    phase: str
    deleting: bool
    ready: bool
    available: bool
    tag: Any
    """What else the owner tells its pods apart by. It has few distinct values."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.deleting and not self.finished


_shared_state = lru_cache(maxsize=1024)(PodState)


class PodCounts(Generic[Slot]):
    """One owner's pods, counted by state and updated one pod at a time.

    If the owner gives each pod a place of its own (an ordinal, a completion index or a node), that is the pod's slot.
    The owner then has to look only at the slots that have changed.
    """

    def __init__(
        self,
        tag_of: Callable[[Pod], Hashable],
        slot_of: Callable[[Pod], Slot] | None = None,
        min_ready: int = 0,
    ) -> None:
        self.basis: object = None
        """The parts of the owner that the arguments came from. When they change, the pods are counted anew."""
        self._tag_of = tag_of
        self._slot_of = slot_of
        self._min_ready = min_ready
        self._pods: dict[str, Pod] = {}
        self._states: StateCounts[PodState] = StateCounts()
        self._available_at: list[tuple[float, str]] = []  # when ready pods become available; may hold stale entries
        self.slots: dict[Slot, list[str]] = {}
        """The pods for each ordinal, index or node."""
        self.dirty: set[Slot] = set()
        """Slots that have changed, or in which the owner has not finished its work."""

    def update(self, name: str, pod: Pod | None, now: float) -> bool:
        """Take in a pod, or its departure. Returns whether the owner has anything new to consider."""
        old = self._pods.get(name)
        if pod is None:
            self._pods.pop(name, None)
        else:
            self._pods[name] = pod
        changed = self._states.put(name, self._state_at(pod, now) if pod else None)
        if self._slot_of is not None:
            before = self._slot_of(old) if old else None
            after = self._slot_of(pod) if pod else None
            if before != after:
                self._move(name, before, after)
            changed = changed or before != after
            if changed:
                self.dirty.update(slot for slot in (before, after) if slot is not None)
        return changed

    def work_in_dirty_slots(self, work_in: Callable[[Slot], W]) -> dict[Slot, W]:
        """The work that `work_in` finds in each dirty slot. A slot without any is no longer dirty."""
        found = {}
        for slot in self.dirty:
            work = work_in(slot)
            if work:
                found[slot] = work
        self.dirty = set(found)  # anew, as a set that was once large stays slow to go through
        return found

    def update_availability(self, now: float) -> None:
        """Count as available the pods that have now been ready for long enough."""
        while self._available_at and self._available_at[0][0] <= now:
            name = heapq.heappop(self._available_at)[1]
            self.update(name, self._pods.get(name), now)

    @property
    def next_available_at(self) -> float | None:
        return self._available_at[0][0] if self._available_at else None

    def count(self, wanted: Callable[[PodState], object]) -> int:
        return self._states.count(wanted)

    def sizes(self) -> Iterator[tuple[PodState, int]]:
        return self._states.sizes()

    def pods(self, wanted: Callable[[PodState], object]) -> Iterator[Pod]:
        """A live view: finish with it before an `await`."""
        return map(self._pods.__getitem__, self._states.names(wanted))

    def state_of(self, pod: Pod) -> PodState:
        state = self._states.state_of(pod["metadata"]["name"])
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

    def _state_at(self, pod: Pod, now: float) -> PodState:
        condition = find_condition(pod, "Ready") or EMPTY
        ready = condition.get("status") == "True"
        available = ready
        if ready and self._min_ready:
            since = condition.get("lastTransitionTime")
            due = parse_time(since) + self._min_ready if since else None
            available = due is not None and due <= now
            if due is not None and not available:
                heapq.heappush(self._available_at, (due, pod["metadata"]["name"]))
        phase = pod.get("status", EMPTY).get("phase", "Pending")
        return _shared_state(phase, is_deleting(pod), ready, available, self._tag_of(pod))
