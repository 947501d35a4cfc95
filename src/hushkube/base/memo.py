"""Remembering results by the identity of immutable arguments, and bounding all that is remembered in bytes.

Replicas share their parts, and so share the work. A memo counts only its entries, since weighing one would cost more
than it saves. Instead, whatever reads or replaces a large object says so, and every so often all memos are emptied.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol, TypeVar, cast
from weakref import WeakSet

import msgspec

CAPACITY = 128
"""Per function. When it is reached, everything is forgotten."""
LARGE_BYTES = 16 << 10
"""Of an object's JSON. What holds only smaller objects is bounded well enough by their number."""
TURNOVER_BYTES = 16 << 20
"""All memos are emptied whenever large objects of this size in all have passed."""

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")


class Memo(Protocol):
    """Anything that holds parts of objects only to save work or memory."""

    def cache_clear(self) -> None: ...


M = TypeVar("M", bound=Memo)


class _Memos:
    def __init__(self) -> None:
        self._all: WeakSet[Memo] = WeakSet()
        self._clears: list[Callable[[], None]] = []
        self._turnover = 0

    def add(self, memo: M) -> M:
        """Include a memo for as long as it lives. This also decorates an `lru_cache`."""
        self._all.add(memo)
        return memo

    def add_static(self, clear: Callable[[], None]) -> None:
        """Include a memo that lasts as long as the process, by the function that empties it."""
        self._clears.append(clear)

    def note(self, size: int) -> None:
        """An object of this size has been read or replaced."""
        if size > LARGE_BYTES:
            self._turnover += size
            if self._turnover > TURNOVER_BYTES:
                self.clear()

    def clear(self) -> None:
        self._turnover = 0
        for memo in self._all:
            memo.cache_clear()
        for clear in self._clears:
            clear()


memos = _Memos()


def by_value(function: Callable[[Any, Any], R]) -> Callable[[Any, Any], R]:
    """For a function of a JSON value and one more argument, which counts by identity.

    Equal values get the very same result, so the memos by identity that follow serve separate requests too.
    """
    entries: dict[tuple[bytes, int], tuple[R, object]] = {}

    def remembering(value: object, other: object) -> R:
        try:
            text = msgspec.json.encode(value)
        except ValueError:  # a lone surrogate from a caller in this process, which the log will refuse clearly
            return function(value, other)
        if len(text) > LARGE_BYTES:
            return function(value, other)
        key = text, id(other)
        entry = entries.get(key)
        if entry is None:
            if len(entries) >= CAPACITY:
                entries.clear()
            entry = entries[key] = (function(value, other), other)
        return entry[0]

    memos.add_static(entries.clear)
    return remembering


def by_identity(function: F) -> F:
    # An entry holds its arguments, so their ids cannot be reused while it lives.
    entries: dict[tuple[int, ...], tuple[object, object]] = {}

    @wraps(function)
    def remembering(*arguments: object) -> object:
        key = tuple(map(id, arguments))
        entry = entries.get(key)
        if entry is None:
            if len(entries) >= CAPACITY:
                entries.clear()
            entry = entries[key] = (function(*arguments), arguments)
        return entry[0]

    memos.add_static(entries.clear)
    return cast(F, remembering)
