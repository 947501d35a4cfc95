"""Counts that are kept up to date, instead of being made by a pass over all members."""

from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

S = TypeVar("S", bound=Hashable)


class StateCounts(Generic[S]):
    """Names, grouped by their state. States are few, so a question costs the same for 10 names or 10,000."""

    def __init__(self) -> None:
        self._states: dict[str, S] = {}
        self._groups: dict[S, dict[str, None]] = {}

    def __len__(self) -> int:
        return len(self._states)

    def state_of(self, name: str) -> S | None:
        return self._states.get(name)

    def put(self, name: str, state: S | None) -> bool:
        """None takes the name out. Returns whether anything changed."""
        old = self._states.get(name)
        if old == state:
            return False
        if old is not None:
            del self._groups[old][name]
            if not self._groups[old]:
                del self._groups[old]
        if state is None:
            del self._states[name]
        else:
            self._states[name] = state
            self._groups.setdefault(state, {})[name] = None
        return True

    def sizes(self) -> Iterator[tuple[S, int]]:
        return ((state, len(names)) for state, names in self._groups.items())

    def count(self, wanted: Callable[[S], object]) -> int:
        return sum(len(names) for state, names in self._groups.items() if wanted(state))

    def names(self, wanted: Callable[[S], object]) -> Iterator[str]:
        """A live view: finish with it before an `await`."""
        return (name for state, names in self._groups.items() if wanted(state) for name in names)
