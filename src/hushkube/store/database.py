"""The SQLite file and its format. Every call blocks, so all are made from the log's one thread."""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hushkube.errors import FatalError
from hushkube.folder import write_file

FORMAT = 1
APPLICATION_ID = 0x68757368  # "hush"
MAX_ROWS_PER_INSERT = 4096  # SQLite takes 32,766 parameters

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE log (id INTEGER PRIMARY KEY, key TEXT NOT NULL, value BLOB, replaces INTEGER NOT NULL);
CREATE TABLE state (revision_offset INTEGER NOT NULL, compacted INTEGER NOT NULL);
INSERT INTO state VALUES (1, 0);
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
        f"the database {path} is damaged ({why}); it was left as it is: put back a copy of the data folder, "
        "or move it away to start an empty cluster"
    )


class Database:
    """Up to `compacted`, the table holds exactly the rows that were current then."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            _create(path)
        # Without the cache, the statement for each size of batch would be kept.
        self._db = sqlite3.connect(path, isolation_level=None, cached_statements=8)
        try:
            self._check_format()
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            self._db.executescript(f"PRAGMA journal_size_limit = {16 << 20}; PRAGMA secure_delete = FAST;")
            state = self._db.execute("SELECT revision_offset, compacted FROM state").fetchone()
            if state is None:
                raise damaged(path, "its state is missing")
        except BaseException:
            self._db.close()
            raise
        self.offset: int = state[0]
        self.compacted: int = state[1]

    def _check_format(self) -> None:
        if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise damaged(self.path, "it is empty, or not hushkube's")
        if (found := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise FatalError(
                f"the database {self.path} has format {found}, from a newer hushkube; this one reads format {FORMAT}"
            )

    def index(self) -> list[tuple[int, str, bool]]:
        """The id and key of each row in order, and whether it has a value."""
        return self._db.execute("SELECT id, key, value IS NOT NULL FROM log ORDER BY id").fetchall()

    def rows(self, after: int, through: int) -> list[tuple[int, str, bytes | None]]:
        query = "SELECT id, key, value FROM log WHERE id > ? AND id <= ? ORDER BY id"
        return self._db.execute(query, (after, through)).fetchall()

    def append(self, rows: Sequence[Row]) -> None:
        # One statement is one transaction, and gives up the interpreter's lock once, not once a row.
        statement = "INSERT INTO log VALUES " + ",".join(["(?,?,?,?)"] * len(rows))
        self._db.execute(statement, list(itertools.chain.from_iterable(rows)))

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

    def close(self) -> None:
        self._db.close()


def _create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one can only be a damaged one."""
    if path.with_name(f"{path.name}-wal").exists():
        raise damaged(path, "the file is missing, but its write-ahead log is there")
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(_SCHEMA)
        write_file(path, empty.serialize(), durable=True)
