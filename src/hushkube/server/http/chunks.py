"""Writing to a chunked answer with no task. A turn's first line goes out at once, and the others together after it."""

from __future__ import annotations

import asyncio

from hushkube.server.http.connection import HttpConnection
from hushkube.server.http.responses import BATCH_BYTES


class Flusher:
    """Sends what the server's chunk writers hold, at the end of the turn."""

    def __init__(self) -> None:
        self.used: set[ChunkWriter] = set()
        """In this turn."""

    def begin_turn(self) -> None:
        asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        used = self.used
        self.used = set()
        for writer in used:
            if writer.held:
                writer.flush()


class ChunkWriter:
    """Goes straight to the connection. Whoever else writes to the answer must call `flush` first."""

    def __init__(self, connection: HttpConnection, flusher: Flusher) -> None:
        self.held = bytearray()
        self._connection = connection
        self._flusher = flusher

    def offer(self, line: bytes) -> bool:
        """False if the client is behind."""
        if self._connection.writing_paused:
            return False
        used = self._flusher.used
        if self in used:
            self.held += line
            if len(self.held) >= BATCH_BYTES:
                self.flush()
            return True
        if not used:
            self._flusher.begin_turn()
        used.add(self)
        self._write(line)
        return True

    def flush(self) -> None:
        if self.held:
            self._write(bytes(self.held))
            self.held.clear()

    def _write(self, data: bytes) -> None:
        transport = self._connection.transport
        if transport is not None and not transport.is_closing():
            transport.write(b"%x\r\n%b\r\n" % (len(data), data))
