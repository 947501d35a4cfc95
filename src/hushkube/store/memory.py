"""A log that lasts as long as its process."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, Sequence

from hushkube.api.objects import Object
from hushkube.store.log import Change, Compacted, Condition, Feed, Snapshot, check_conditions, encode_value

_NOTHING = Snapshot(1, ())


class MemoryLog:
    """The Log of `--store memory` and of tests."""

    def __init__(self, start: Snapshot = _NOTHING) -> None:
        self._head = self._compacted = start.revision
        self._latest = {change.key: change for change in start.entries}
        self._history: deque[Change] = deque()  # every change after `_compacted`
        self._feed = Feed()

    async def snapshot(self) -> Snapshot:
        return Snapshot(self._head, list(self._latest.values()))

    async def follow(self, after: int) -> AsyncGenerator[Sequence[Change], None]:
        if after < self._compacted:
            raise Compacted(after)
        with self._feed.subscription() as batches:
            past = [change for change in self._history if change.revision > after]
            if past:
                yield past
            del past
            async for batch in batches:
                yield batch

    async def head(self) -> int:
        return self._head

    async def compact(self, revision: int) -> None:
        self._compacted = max(self._compacted, min(revision, self._head))
        while self._history and self._history[0].revision <= self._compacted:
            self._history.popleft()

    async def commit(self, key: str, expected: int, value: Object | None, *conditions: Condition) -> int:
        check_conditions(self._revision_of, key, expected, *conditions)
        size = 0 if value is None else len(encode_value(value))  # every log refuses the same objects
        change = Change(self._head + 1, key, value, size)
        if value is None:
            self._latest.pop(key, None)
        else:
            self._latest[key] = change
        self._head = change.revision
        self._history.append(change)
        self._feed.publish((change,))
        return change.revision

    def _revision_of(self, key: str) -> int:
        return self._latest[key].revision if key in self._latest else 0
