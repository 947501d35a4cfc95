"""Writing to a chunked answer with no task: all the lines of one turn of the loop go out together."""

from __future__ import annotations

import asyncio

from hushkube.server.http.connection import HttpConnection
from hushkube.server.http.responses import BATCH_BYTES


class Flusher:
    """Sends what the server's chunk writers hold, at the end of the turn."""

    def __init__(self) -> None:
        self._due: list[ChunkWriter] = []

    def add(self, writer: ChunkWriter) -> None:
        if not self._due:
            asyncio.get_running_loop().call_soon(self._flush)
        self._due.append(writer)

    def _flush(self) -> None:
        due = self._due
        self._due = []
        for writer in due:
            writer.flush()


class ChunkWriter:
    """Goes straight to the connection. Whoever else writes to the answer must call `flush` first."""

    def __init__(self, connection: HttpConnection, flusher: Flusher) -> None:
        self._connection = connection
        self._flusher = flusher
        self._lines: list[bytes] = []
        self._size = 0

    def offer(self, line: bytes) -> bool:
        """False if the client is behind."""
        if not self._lines:
            if self._connection.writing_paused:
                return False
            self._flusher.add(self)
        self._lines.append(line)
        self._size += len(line)
        if self._size >= BATCH_BYTES:
            self.flush()
        return True

    def flush(self) -> None:
        if not self._lines:
            return
        chunk = b"%x\r\n%b\r\n" % (self._size, b"".join(self._lines))
        self._lines.clear()
        self._size = 0
        transport = self._connection.transport
        if transport is not None and not transport.is_closing():
            transport.write(chunk)
