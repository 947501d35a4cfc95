"""The SQLite file and its format. Every call blocks, so all are made from the log's one thread."""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hushkube.base.errors import FatalError
from hushkube.base.files import replacing
from hushkube.base.memo import LARGE_BYTES
from hushkube.store.mark import RevisionMark

NAME = "cluster.db"
FORMAT = 1
APPLICATION_ID = 0x68757368  # "hush"
MAX_ROWS_PER_INSERT = 4096  # SQLite takes 32,766 parameters
SPARE_BYTES = 4 << 20
"""So much free space in the file is never worth giving back."""
CHECKED_AT_ONCE_BYTES = 64 << 20
"""A larger file is checked by `connect`, while another thread restores its objects."""

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE log (id INTEGER PRIMARY KEY, key TEXT NOT NULL, value BLOB, replaces INTEGER NOT NULL);
CREATE TABLE state (revision_offset INTEGER NOT NULL, compacted INTEGER NOT NULL);
"""


class Row(NamedTuple):
    """One change. Its revision is `id` plus the stored offset."""

    id: int
    key: str
    value: bytes | None
    replaces: int
    """The id of the key's previous row, or 0. Compaction deletes by it, so the table needs no index on keys."""


def damaged(path: Path, why: object) -> FatalError:
    return FatalError(
        f"the database {path} is damaged ({why}); it was left as it is: move the files {path.name}* away, and then "
        "`hushkube restore` a backup, put back a copy of them, or start an empty cluster"
    )


class Database:
    """Up to `compacted`, the table holds exactly the rows that were current then."""

    def __init__(self, path: Path, fsync: bool = True) -> None:
        self.path = path
        self._mark = RevisionMark(path)
        if not path.exists():
            create(path)
        self._fsync = fsync
        self.offset, self.compacted, self.last_at_start = self._inspect()
        if path.stat().st_size <= CHECKED_AT_ONCE_BYTES:
            self.connect()

    def connect(self) -> sqlite3.Connection:
        """Raises FatalError unless the file is sound. Nothing is written before this."""
        return self._db

    @cached_property
    def _db(self) -> sqlite3.Connection:
        with closing(self._reader()) as reader:  # a connection that may write would change a damaged file on closing
            finding = reader.execute("PRAGMA quick_check(1)").fetchone()[0]
        if finding != "ok":
            raise damaged(self.path, finding.splitlines()[-1])
        # Without the cache, the statement for each size of batch would be kept.
        db = sqlite3.connect(self.path, isolation_level=None, cached_statements=8)
        db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
        db.executescript(f"PRAGMA synchronous = {'FULL' if self._fsync else 'OFF'}; PRAGMA journal_mode = WAL;")
        db.executescript(f"PRAGMA journal_size_limit = {16 << 20}; PRAGMA secure_delete = FAST;")
        return db

    @property
    def is_connected(self) -> bool:
        return "_db" in vars(self)

    def _inspect(self) -> tuple[int, int, int]:
        """The offset, the id up to which the log is compacted, and its last id."""
        if not self.path.stat().st_size:
            raise damaged(self.path, "it is empty")
        with closing(self._reader()) as db:
            self._check_format(db)
            state = db.execute("SELECT revision_offset, compacted, (SELECT max(id) FROM log) FROM state").fetchone()
        if state is None:
            raise damaged(self.path, "its state is missing")
        offset, compacted, last = state
        head = offset + max(compacted, last or 0)
        marked = self._mark.read()
        if head < marked:
            way_out = f"removing {self._mark.path.name} accepts the loss"
            raise damaged(self.path, f"it ends at revision {head}, but had reached {marked}; {way_out}")
        return offset, compacted, head - offset

    def _reader(self) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode=ro"
        return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)

    def _check_format(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise damaged(self.path, "it is not hushkube's")
        found = db.execute("PRAGMA user_version").fetchone()[0]
        if found > FORMAT:
            raise FatalError(
                f"the database {self.path} has format {found}, from a newer hushkube; this one reads format {FORMAT}"
            )

    def index(self) -> list[tuple[int, str, bool]]:
        """The id and key of each row in order, and whether it has a value."""
        return self._db.execute("SELECT id, key, value IS NOT NULL FROM log ORDER BY id").fetchall()

    def compacted_rows(self) -> Iterator[tuple[int, str, bytes]]:
        """As they are at this call, by key. They are read one at a time, by whichever thread goes through them."""
        db = self._reader()
        db.executescript("PRAGMA temp_store = MEMORY; BEGIN")  # sorting must need no room on another disk
        # The limit keeps the inner query apart, so that only ids and keys are sorted and not values.
        query = """
            SELECT log.id, log.key, log.value
            FROM (SELECT id FROM log WHERE id <= ? ORDER BY key LIMIT -1) AS sorted CROSS JOIN log ON log.id = sorted.id
        """
        rows = db.execute(query, (self.compacted,))

        def read() -> Iterator[tuple[int, str, bytes]]:
            with closing(db):
                yield from rows

        return read()

    def rows(self, after: int, through: int) -> list[tuple[int, str, bytes | None]]:
        query = "SELECT id, key, value FROM log WHERE id > ? AND id <= ? ORDER BY id"
        return self._db.execute(query, (after, through)).fetchall()

    def append(self, rows: Sequence[Row]) -> None:
        # One statement is one transaction, and gives up the interpreter's lock once, not once a row.
        statement = "INSERT INTO log VALUES " + ",".join(["(?,?,?,?)"] * len(rows))
        self._db.execute(statement, list(itertools.chain.from_iterable(rows)))
        self._mark.write(rows[-1].id + self.offset)

    def compact(self, through: int) -> None:
        if through <= self.compacted:
            return
        span = (self.compacted, through)
        with self._db:
            self._db.execute("BEGIN")
            self._db.execute("DELETE FROM log WHERE id IN (SELECT replaces FROM log WHERE id > ? AND id <= ?)", span)
            self._db.execute("DELETE FROM log WHERE id > ? AND id <= ? AND value IS NULL", span)
            self._db.execute("UPDATE state SET compacted = ?", (through,))
        self.compacted = through

    def history_start(self, limit: int) -> int:
        """The id up to which to compact, so that replaced versions of large objects take at most `limit` bytes."""
        query = """
            SELECT new.id, length(old.value) FROM log AS new CROSS JOIN log AS old ON old.id = new.replaces
            WHERE new.id > ? AND length(old.value) > ? ORDER BY new.id DESC
        """
        total = 0
        with closing(self._reader()) as db:
            sizes = db.execute(query, (self.compacted, LARGE_BYTES)).fetchall()
        for row_id, size in sizes:
            total += size
            if total > limit:
                return int(row_id)
        return self.compacted

    def shrink(self) -> None:
        """Give free space back once it is two thirds of the file, so that the copy costs less than what was freed."""
        page_size = self._pragma("page_size")
        free = self._pragma("freelist_count") * page_size
        used = self._pragma("page_count") * page_size - free
        if free <= max(SPARE_BYTES, 2 * used):
            return
        self._db.execute("VACUUM")
        # A backup that is reading must not hold up writes. The file then shrinks at a later checkpoint.
        busy_timeout = self._pragma("busy_timeout")
        self._pragma("busy_timeout = 0")
        try:
            self._pragma("wal_checkpoint(TRUNCATE)")
        finally:
            self._pragma(f"busy_timeout = {busy_timeout}")

    def _pragma(self, text: str) -> int:
        return int(self._db.execute(f"PRAGMA {text}").fetchall()[0][0])

    def close(self) -> None:
        if self.is_connected:
            self._db.close()
        self._mark.close()


def create(path: Path, entries: Iterable[tuple[str, bytes]] = (), after: int = 1) -> None:
    """The file appears whole or not at all, so an empty one can only be a damaged one.

    The entries get the revisions that follow `after`, and count as compacted.
    """
    if path.with_name(f"{path.name}-wal").exists() or RevisionMark(path).read():
        raise damaged(path, "the file is missing, but those that belong to it are there")
    with replacing(path, durable=True) as file, closing(sqlite3.connect(file.name)) as db:
        db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_SCHEMA}")
        with db:
            count = db.executemany("INSERT INTO log VALUES (NULL, ?, ?, 0)", entries).rowcount
            db.execute("INSERT INTO state VALUES (?, ?)", (after, count))
