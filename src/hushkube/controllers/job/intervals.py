"""Sets of completion indexes, in the API's form `1,3-5,7`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator


class Intervals:
    """An immutable set of indexes, kept as sorted runs so that a million completions stay small."""

    def __init__(self, runs: Iterable[tuple[int, int]] = ()) -> None:
        """`runs` has the first and last index of each run. They may overlap."""
        self._runs: list[tuple[int, int]] = []
        for first, last in sorted(runs):
            if self._runs and first <= self._runs[-1][1] + 1:
                self._runs[-1] = self._runs[-1][0], max(last, self._runs[-1][1])
            else:
                self._runs.append((first, last))

    @classmethod
    def parse(cls, text: str, limit: int) -> Intervals:
        """Leaves out what is malformed, and the indexes from `limit` on."""
        ends = ((part.partition("-")[0], part.rpartition("-")[2]) for part in text.split(","))
        runs = (
            (int(first), min(int(last), limit - 1)) for first, last in ends if first.isdecimal() and last.isdecimal()
        )
        return cls(run for run in runs if run[0] <= run[1])

    def __str__(self) -> str:
        parts = []
        for first, last in self._runs:
            if first == last:
                parts.append(str(first))
            elif last == first + 1:
                parts.append(f"{first},{last}")
            else:
                parts.append(f"{first}-{last}")
        return ",".join(parts)

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self._runs)

    def __contains__(self, index: int) -> bool:
        position = bisect_right(self._runs, index, key=lambda run: run[0])
        return position > 0 and index <= self._runs[position - 1][1]

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals(self._runs + other._runs)

    def plus(self, indexes: Iterable[int]) -> Intervals:
        return Intervals([*self._runs, *((index, index) for index in indexes)])

    def absent(self, limit: int) -> Iterator[int]:
        """The indexes below `limit` that are not in the set."""
        start = 0
        for first, last in self._runs:
            yield from range(start, first)
            start = last + 1
        yield from range(start, limit)
