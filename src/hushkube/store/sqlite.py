"""A log in SQLite. Whatever has queued while one transaction was being synced goes into the next."""

from __future__ import annotations

import asyncio
import logging
import shutil
import sqlite3
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from hushkube.api.objects import Object
from hushkube.api.status import InternalError
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.store.database import MAX_ROWS_PER_INSERT, Database, Row, damaged
from hushkube.store.decoding import SharingDecoder
from hushkube.store.history import KEPT_BYTES
from hushkube.store.log import (
    Change,
    Compacted,
    Condition,
    Feed,
    Fenced,
    Follower,
    Snapshot,
    Stale,
    check_conditions,
    encode_value,
)
from hushkube.store.packing import Held
from hushkube.store.restoring import Restorer
from hushkube.store.worker import Worker

R = TypeVar("R")

ANNOUNCED_PER_TURN = 48
"""A big transaction is made known in pieces, since each change wakes listeners and a writer."""

log = logging.getLogger(__name__)


class _Request(NamedTuple):
    key: str
    expected: int
    value: Object | None
    data: bytes | None
    conditions: tuple[Condition, ...]
    done: asyncio.Future[int]

    def settle(self, outcome: int | Exception) -> None:
        if self.done.cancelled():
            return
        if isinstance(outcome, int):
            self.done.set_result(outcome)
        else:
            self.done.set_exception(outcome)


_Settled = Sequence[tuple[_Request, int | Exception]]


@asynccontextmanager
async def open_sqlite(path: Path, *, fsync: bool = True) -> AsyncIterator[SqliteLog]:
    """The caller holds the lock of the file's folder. Without `fsync`, a power cut can damage the file."""
    with Worker("sqlite") as thread:
        try:
            database = await thread.run(lambda: Database(path, fsync))
        except (OSError, sqlite3.OperationalError) as error:
            raise _unusable(path, error) from None
        except sqlite3.Error as error:
            raise damaged(path, error) from None
        try:
            opened = SqliteLog(database, thread)
            await opened.load()
            async with background(opened.run()):
                yield opened
        finally:
            thread.start(database.close, lambda *_: None)


def _unusable(path: Path, error: Exception) -> FatalError:
    """For a fault that says nothing about the file itself. SQLite takes some full disks for I/O errors."""
    with suppress(OSError):
        if not shutil.disk_usage(path.parent).free:
            return FatalError(f"cannot open the database {path}: its disk is full; nothing is lost, so make room")
    return FatalError(f"cannot open the database {path}: {error}")


class SqliteLog:
    """The Log of a single server, which commits concurrent writes in one transaction."""

    def __init__(self, database: Database, thread: Worker) -> None:
        self._database = database
        self._thread = thread
        self._offset = database.offset
        self._head = database.offset + database.compacted
        self._cache: Follower | None = None
        self._revisions: dict[str, int] = {}  # of the keys that the cache may not show yet, with 0 for one that is gone
        self._knows_keys = False  # from the cache, or else because `_revisions` has them all
        self._queue: deque[_Request] = deque()  # each has a caller that waits, which bounds it
        self._is_writing = False  # whether the next batch will be begun without being asked for
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._feed = Feed()
        self._failing = False

    async def load(self) -> None:
        # The history is about to be read into memory, and an earlier release did not bound its bytes.
        database = self._database
        start = await self._read(lambda: database.history_start(2 * KEPT_BYTES))
        if start > database.compacted or database.is_connected:
            await self._compact(start)
        self._head = self._offset + database.last_at_start

    async def verify(self) -> None:
        await self._read(self._database.connect)

    def lean_on(self, cache: Follower) -> None:
        self._cache = cache
        self._knows_keys = True

    async def run(self) -> None:
        """Batches are written until this is cancelled. It raises any fault that is not the database's."""
        await self._ended

    async def snapshot(self) -> Snapshot:
        """As of the last compaction, so that what came after it is there for watchers to resume from."""
        database = self._database
        through, rows = await self._read(lambda: (database.compacted, database.compacted_rows()))
        return Snapshot(through + self._offset, self._decode(rows))

    async def restore(self) -> tuple[int, Iterator[tuple[str, Held, int]]]:
        database = self._database
        through, rows = await self._read(lambda: (database.compacted, database.compacted_rows()))
        self._thread.start(database.connect, lambda *_: None)  # whatever needs it next meets the same fault
        return through + self._offset, self._restored(rows)

    def _restored(self, rows: Iterable[tuple[int, str, bytes]]) -> Iterator[tuple[str, Held, int]]:
        restore = Restorer().restore
        key = ""
        try:
            for row_id, key, data in rows:
                yield key, restore(key, row_id + self._offset, data), len(data)
        except (ValueError, TypeError, KeyError, sqlite3.Error) as error:
            raise damaged(self._database.path, f"{key!r}: {error}") from None

    async def follow(self, after: int) -> AsyncGenerator[Sequence[Change], None]:
        database = self._database
        first = after - self._offset
        last = self._head - self._offset
        with self._feed.subscription() as batches:
            compacted, rows = await self._read(lambda: (database.compacted, database.rows(first, last)))
            if first < compacted:
                raise Compacted(after)
            if rows:
                yield list(self._decode(rows))
            del rows
            async for batch in batches:
                yield batch

    async def head(self) -> int:
        return self._head

    async def compact(self, revision: int) -> None:
        await self._compact(min(revision, self._head) - self._offset)

    async def _compact(self, through: int) -> None:
        try:
            await self._thread.run(lambda: self._database.compact(through))
        except sqlite3.Error as error:
            self._note_failure(error)  # the next compaction takes in what this one left
            return
        try:
            await self._thread.run(self._database.shrink)
        except sqlite3.Error as error:
            log.info("cannot give back the free space in %s for now: %s", self._database.path, error)

    async def commit(self, key: str, expected: int, value: Object | None, *conditions: Condition) -> int:
        data = None if value is None else encode_value(value)
        done = self._loop.create_future()
        self._queue.append(_Request(key, expected, value, data, conditions, done))
        if not self._is_writing:
            self._is_writing = True
            self._loop.call_soon(self._step, self._write_batch)  # which lets the other writes of this turn join it
        revision: int = await done
        return revision

    # A batch goes through callbacks and not through a task, since a lone write would pay for each of its wakings.

    def _step(self, step: Callable[..., None], *arguments: object) -> None:
        """The event loop would only log a fault, and leave every writer waiting."""
        try:
            step(*arguments)
        except Exception as error:
            self._end(error)

    def _write_batch(self) -> None:
        if not self._queue or self._ended.done():
            self._is_writing = False
            return
        if not self._knows_keys:
            self._thread.start(self._database.index, partial(self._step, self._take_index))
            return
        requests = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_ROWS_PER_INSERT))]
        rows, outcomes = self._decide(requests)
        settled = list(zip(requests, outcomes, strict=True))
        if rows:
            self._thread.start(partial(self._database.append, rows), partial(self._step, self._written, settled))
        else:
            self._announce_from(settled, 0)

    def _take_index(self, index: list[tuple[int, str, bool]], error: Exception | None) -> None:
        if error is not None:
            self._end(error)
            return
        self._revisions = {key: row_id + self._offset if exists else 0 for row_id, key, exists in index}
        self._knows_keys = True
        self._write_batch()

    def _written(self, settled: _Settled, _: None, error: Exception | None) -> None:
        if isinstance(error, sqlite3.Error):
            self._note_failure(error)
            for request, _outcome in settled:
                request.settle(InternalError(f"the change could not be stored: {error}"))
            self._write_batch()
        elif error is not None:
            self._end(error)
        else:
            if self._failing:
                self._failing = False
                log.warning("%s takes writes again", self._database.path)
            self._announce_from(settled, 0)

    def _end(self, error: Exception) -> None:
        if not self._ended.done():
            self._ended.set_exception(error)

    def _announce_from(self, settled: _Settled, first: int) -> None:
        rest = first + ANNOUNCED_PER_TURN
        self._announce(settled[first:rest])
        if rest < len(settled):
            self._loop.call_soon(self._step, self._announce_from, settled, rest)
        elif self._queue:
            self._loop.call_soon(self._step, self._write_batch)  # after the cache has had its turn
        else:
            self._is_writing = False

    def _note_failure(self, error: sqlite3.Error) -> None:
        if not self._failing:
            log.warning(
                "cannot write to %s (%s): writes fail and reads go on until it is mended", self._database.path, error
            )
        self._failing = True

    def _announce(self, settled: _Settled) -> None:
        changes = [
            Change(outcome, request.key, request.value, len(request.data or b""))
            for request, outcome in settled
            if isinstance(outcome, int)
        ]
        for revision, key, value, _ in changes:
            self._revisions[key] = 0 if value is None else revision
        if changes:
            self._head = changes[-1].revision
            self._feed.publish(changes)  # first, so that the cache has run by the time a caller does
        for request, outcome in settled:
            request.settle(outcome)

    def _decide(self, requests: list[_Request]) -> tuple[list[Row], list[int | Exception]]:
        """Each request is judged as if those before it had happened, so even a refusal waits for the commit."""
        rows: list[Row] = []
        outcomes: list[int | Exception] = []
        ahead: dict[str, int] = {}
        cache = self._cache
        if cache is not None and cache.revision >= self._head:
            self._revisions.clear()

        def revision_of(key: str) -> int:
            revision = ahead[key] if key in ahead else self._revisions.get(key)
            if revision is None:
                return 0 if cache is None else cache.revision_at(key)
            return revision

        for key, expected, _, data, conditions, _ in requests:
            try:
                check_conditions(revision_of, key, expected, *conditions)
            except (Stale, Fenced) as refusal:
                outcomes.append(refusal)
                continue
            revision = self._head + len(rows) + 1
            rows.append(Row(revision - self._offset, key, data, expected and expected - self._offset))
            ahead[key] = 0 if data is None else revision
            outcomes.append(revision)
        return rows, outcomes

    def _decode(self, rows: Iterable[tuple[int, str, bytes | None]]) -> Iterator[Change]:
        decoder = SharingDecoder()
        key = ""
        try:
            for row_id, key, data in rows:
                value = None if data is None else decoder.decode(data)
                yield Change(row_id + self._offset, key, value, len(data or b""))
        except (ValueError, TypeError, sqlite3.Error) as error:
            raise damaged(self._database.path, f"{key!r}: {error}") from None

    async def _read(self, query: Callable[[], R]) -> R:
        try:
            return await self._thread.run(query)
        except sqlite3.OperationalError as error:
            raise _unusable(self._database.path, error) from None
        except sqlite3.Error as error:
            raise damaged(self._database.path, error) from None
