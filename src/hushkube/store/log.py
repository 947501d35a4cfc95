"""The revision log: an ordered, durable record of changes to keys."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, InternalError, TooLarge

MAX_VALUE_BYTES = 3 << 20


class Change(NamedTuple):
    """One entry of the log: a key's new value, and the revision at which it got it."""

    revision: int
    key: str
    value: Object | None
    """None for a deletion."""
    size: int = 0
    """Of the value as it is stored."""


class Snapshot(NamedTuple):
    """Every key that exists at one revision."""

    revision: int
    entries: Iterable[Change]
    """Replicas among them share their parts."""


class Fence(NamedTuple):
    """A second condition on a commit: another key must still have this revision."""

    key: str
    revision: int


class Claim(NamedTuple):
    """No other server may have made a commit with a claim of this name since this revision.

    It protects what is worked out from many objects, such as a free address. In a log of one server it always holds.
    """

    name: str
    revision: int


Condition = Fence | Claim


class Stale(Exception):
    """The key does not have the expected revision. Nothing was written."""


class Fenced(Exception):
    """A condition does not hold. Nothing was written."""


class Full(InternalError):
    """A shared log has run out of space. Until it is given more, it takes only deletions."""


class Compacted(Exception):
    """The changes asked for have been forgotten."""


class Log(Protocol):
    """Revisions start above zero and only grow. A change is shown to nobody before it is durable."""

    async def snapshot(self) -> Snapshot:
        """Every key as of some revision that can be followed from."""

    def follow(self, after: int) -> AsyncGenerator[Sequence[Change], None]:
        """Every later change, in order and in batches, without end.

        Raises Compacted. A shared log raises Unavailable if it has changes and cannot deliver them.
        """

    async def head(self) -> int:
        """The revision of the newest durable change."""

    async def compact(self, revision: int) -> None:
        """Allow what was replaced or deleted up to `revision` to be forgotten."""

    async def commit(self, key: str, expected: int, value: Object | None, *conditions: Condition) -> int:
        """Change a key that has the revision `expected` (0 if absent), and return the new one once it is durable.

        Commits to one key take effect in the order of their calls, and in a log of one server all do. One that is
        cancelled, or that raises Unavailable, may still happen.
        """


class Follower(Protocol):
    """A cache of every key, as of `revision`."""

    revision: int

    def revision_at(self, key: str) -> int:
        """0 if the key is absent."""


@runtime_checkable
class LocalLog(Protocol):
    """A log on this machine that one cache has to itself, and that can spare it time and memory."""

    async def restore(self) -> tuple[int, Iterable[tuple[str, Object | bytes, int]]]:
        """Like `snapshot`, but each key comes with what the cache is to hold, and with its stored size."""

    async def verify(self) -> None:
        """Wait for the check of the file, which `restore` has begun. Raises FatalError."""

    def lean_on(self, cache: Follower) -> None:
        """Check commits against a cache that has caught up, and keep no second map of all keys."""


def encode_value(value: Object) -> bytes:
    try:
        data = msgspec.json.encode(value)
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadRequest(f"the object cannot be written as JSON: {error}") from None
    if len(data) > MAX_VALUE_BYTES:
        raise TooLarge(f"the object would take {len(data)} bytes; the limit is {MAX_VALUE_BYTES}")
    return data


def check_conditions(revision_of: Callable[[str], int], key: str, expected: int, *conditions: Condition) -> None:
    for fence in conditions:
        if isinstance(fence, Fence) and revision_of(fence.key) != fence.revision:
            raise Fenced(fence.key)
    if revision_of(key) != expected:
        raise Stale(key)


class Feed:
    """Hands each new batch to the followers of a log in this process.

    A follower is a cache that takes batches as they come, and writers wait for it, so its backlog is bounded by
    the writes in flight.
    """

    def __init__(self) -> None:
        self._followers: dict[asyncio.Event, deque[Sequence[Change]]] = {}

    def publish(self, batch: Sequence[Change]) -> None:
        for wakeup, backlog in self._followers.items():
            backlog.append(batch)
            wakeup.set()

    @contextmanager
    def subscription(self) -> Iterator[AsyncGenerator[Sequence[Change], None]]:
        """The batches published from this moment on."""
        wakeup = asyncio.Event()
        backlog = self._followers[wakeup] = deque()

        async def batches() -> AsyncGenerator[Sequence[Change], None]:
            while True:
                await wakeup.wait()
                wakeup.clear()
                while backlog:
                    yield backlog.popleft()

        try:
            yield batches()
        finally:
            del self._followers[wakeup]
