"""A StatefulSet's pods in the order of their ordinals, so that a step costs the same in a set of any size."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.statefulset.identity import ordinal_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

_Place = tuple[int, str]
"""A pod's ordinal and name."""


class OrderedPodCounts(PodCounts[int]):
    """Also finds the lowest and the highest pod in a state, and the ordinals that have none."""

    def __init__(self, tag_of: Callable[[Pod], Hashable], min_ready: int) -> None:
        super().__init__(tag_of, ordinal_of, min_ready)
        self._filed: dict[str, tuple[PodState, _Place]] = {}
        self._by_state: dict[PodState, list[_Place]] = {}  # each sorted, and not empty
        self._taken: list[int] = []  # the keys of `slots`, sorted

    def update(self, name: str, pod: Pod | None, now: float) -> bool:
        if not super().update(name, pod, now):
            return False
        if name in self._filed:
            state, place = self._filed.pop(name)
            places = self._by_state[state]
            del places[bisect_left(places, place)]
            if not places:
                del self._by_state[state]
            if place[0] not in self.slots:
                del self._taken[bisect_left(self._taken, place[0])]
        if pod is not None:
            state = self.state_of(pod)
            place = ordinal_of(pod), name
            self._filed[name] = state, place
            insort(self._by_state.setdefault(state, []), place)
            if len(self._taken) < len(self.slots):
                insort(self._taken, place[0])
        return True

    def lowest(self, wanted: Callable[[PodState], object]) -> Pod | None:
        return self._at(min((places[0] for state, places in self._by_state.items() if wanted(state)), default=None))

    def highest(self, wanted: Callable[[PodState], object]) -> Pod | None:
        return self._at(max((places[-1] for state, places in self._by_state.items() if wanted(state)), default=None))

    def vacant(self, ordinals: range) -> Iterator[int]:
        """Those that have no pod, the lowest first."""
        taken = self._taken
        first = bisect_left(taken, ordinals.start)
        # Each ordinal before the first gap is as far from the start as its place in the list is.
        unbroken = bisect_left(range(len(taken) - first), True, key=lambda n: taken[first + n] != ordinals.start + n)
        return (ordinal for ordinal in ordinals[unbroken:] if ordinal not in self.slots)

    def _at(self, place: _Place | None) -> Pod | None:
        return next(pod for pod in self.in_slot(place[0]) if pod["metadata"]["name"] == place[1]) if place else None
