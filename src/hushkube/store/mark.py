"""A small file beside the database that says how far it had got.

SQLite takes a write-ahead log that is damaged or missing for one that was never written, and opens as an older
database or an empty one. The mark tells the two apart. It is written after each commit and not synced, so it may be
behind the database but is never ahead of a sound one.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

_DIGITS = 20


class RevisionMark:
    """Reads and writes the revision that the database is known to have reached."""

    def __init__(self, database: Path) -> None:
        self.path = database.with_name(f"{database.name}-mark")
        self._descriptor: int | None = None

    def read(self) -> int:
        """The revision, or 0 if none is known."""
        with suppress(FileNotFoundError):
            text = self.path.read_bytes().strip()
            if len(text) == _DIGITS and text.isdigit():
                return int(text)
        return 0

    def write(self, revision: int) -> None:
        with suppress(OSError):  # the change itself is stored
            if self._descriptor is None:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._descriptor, b"%0*d\n" % (_DIGITS, revision), 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
