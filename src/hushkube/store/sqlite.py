"""A log in SQLite. Whatever has queued while one transaction was being synced goes into the next."""

from __future__ import annotations

import asyncio
import logging
import shutil
import sqlite3
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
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
    Snapshot,
    Stale,
    check_conditions,
    encode_value,
)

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


@asynccontextmanager
async def open_sqlite(path: Path, *, fsync: bool = True) -> AsyncIterator[SqliteLog]:
    """The caller holds the lock of the file's folder. Without `fsync`, a power cut can damage the file."""
    loop = asyncio.get_running_loop()
    with ThreadPoolExecutor(1, "sqlite") as thread:
        try:
            database = await loop.run_in_executor(thread, Database, path, fsync)
        except (OSError, sqlite3.OperationalError) as error:
            raise _unusable(path, error) from None
        except sqlite3.Error as error:
            raise damaged(path, error) from None
        try:
            opened = SqliteLog(database, thread)
            await opened.load()
            async with background(opened.write_batches()):
                yield opened
        finally:
            thread.submit(database.close)


def _unusable(path: Path, error: Exception) -> FatalError:
    """For a fault that says nothing about the file itself. SQLite takes some full disks for I/O errors."""
    with suppress(OSError):
        if not shutil.disk_usage(path.parent).free:
            return FatalError(f"cannot open the database {path}: its disk is full; nothing is lost, so make room")
    return FatalError(f"cannot open the database {path}: {error}")


class SqliteLog:
    """The Log of a single server, which commits concurrent writes in one transaction."""

    def __init__(self, database: Database, thread: ThreadPoolExecutor) -> None:
        self._database = database
        self._thread = thread
        self._offset = database.offset
        self._head = database.offset + database.compacted
        self._revisions: dict[str, int] = {}  # of every key that exists as of `_head`
        self._queue: deque[_Request] = deque()  # each has a caller that waits, which bounds it
        self._wakeup = asyncio.Event()
        self._feed = Feed()
        self._failing = False

    async def load(self) -> None:
        # The history is about to be read into memory, and an earlier release did not bound its bytes.
        await self._compact(await self._read(lambda: self._database.history_start(2 * KEPT_BYTES)))
        self._head = self._offset + self._database.compacted
        for row_id, key, exists in await self._read(self._database.index):
            self._note(row_id + self._offset, key, exists)

    async def snapshot(self) -> Snapshot:
        """As of the last compaction, so that what came after it is there for watchers to resume from."""
        database = self._database
        through, rows = await self._read(lambda: (database.compacted, database.compacted_rows()))
        return Snapshot(through + self._offset, self._decode(rows))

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
            await self._in_thread(lambda: self._database.compact(through))
        except sqlite3.Error as error:
            self._note_failure(error)  # the next compaction takes in what this one left
            return
        try:
            await self._in_thread(self._database.shrink)
        except sqlite3.Error as error:
            log.info("cannot give back the free space in %s for now: %s", self._database.path, error)

    async def commit(self, key: str, expected: int, value: Object | None, *conditions: Condition) -> int:
        data = None if value is None else encode_value(value)
        done = asyncio.get_running_loop().create_future()
        self._queue.append(_Request(key, expected, value, data, conditions, done))
        self._wakeup.set()
        revision: int = await done
        return revision

    async def write_batches(self) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            while self._queue:
                await self._write([self._queue.popleft() for _ in range(min(len(self._queue), MAX_ROWS_PER_INSERT))])

    async def _write(self, requests: list[_Request]) -> None:
        rows, outcomes = self._decide(requests)
        try:
            if rows:
                await self._in_thread(lambda: self._database.append(rows))
        except sqlite3.Error as error:
            self._note_failure(error)
            for request in requests:
                request.settle(InternalError(f"the change could not be stored: {error}"))
            return
        if rows and self._failing:
            self._failing = False
            log.warning("%s takes writes again", self._database.path)
        settled = list(zip(requests, outcomes, strict=True))
        for first in range(0, len(settled), ANNOUNCED_PER_TURN):
            if first:
                await asyncio.sleep(0)
            self._announce(settled[first : first + ANNOUNCED_PER_TURN])

    def _note_failure(self, error: sqlite3.Error) -> None:
        if not self._failing:
            log.warning(
                "cannot write to %s (%s): writes fail and reads go on until it is mended", self._database.path, error
            )
        self._failing = True

    def _announce(self, settled: Sequence[tuple[_Request, int | Exception]]) -> None:
        changes = [
            Change(outcome, request.key, request.value, len(request.data or b""))
            for request, outcome in settled
            if isinstance(outcome, int)
        ]
        for change in changes:
            self._note(change.revision, change.key, change.value is not None)
        if changes:
            self._feed.publish(changes)  # first, so that the cache has run by the time a caller does
        for request, outcome in settled:
            request.settle(outcome)

    def _decide(self, requests: list[_Request]) -> tuple[list[Row], list[int | Exception]]:
        """Each request is judged as if those before it had happened, so even a refusal waits for the commit."""
        rows: list[Row] = []
        outcomes: list[int | Exception] = []
        ahead: dict[str, int] = {}

        def revision_of(key: str) -> int:
            return ahead[key] if key in ahead else self._revisions.get(key, 0)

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

    def _note(self, revision: int, key: str, exists: bool) -> None:
        self._head = max(self._head, revision)
        if exists:
            self._revisions[key] = revision
        else:
            self._revisions.pop(key, None)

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
            return await self._in_thread(query)
        except sqlite3.OperationalError as error:
            raise _unusable(self._database.path, error) from None
        except sqlite3.Error as error:
            raise damaged(self._database.path, error) from None

    def _in_thread(self, work: Callable[[], R]) -> asyncio.Future[R]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)
