"""One client's connection, and the bounds on those that say nothing or read nothing."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from aiohttp import web

MAX_HEADER_BYTES = 64 << 10
MAX_UNAUTHENTICATED = 2048
IDLE_SECONDS = 120.0
"""For the head of the next request. Longer than the 90 s after which Go's clients give up a connection themselves."""
STALL_SECONDS = 60.0
WRITE_BUFFER_BYTES = 32 << 10

_protocol_log = logging.getLogger("hushkube.server.protocol")
_protocol_log.disabled = True  # only ever a client's broken HTTP, which it would quote, with any secret in it


class UnauthenticatedConnections:
    """The connections on which no known user has spoken yet. Past the bound, the oldest makes room."""

    def __init__(self) -> None:
        self._sockets: dict[HttpConnection, socket.socket] = {}

    def add(self, connection: HttpConnection, accepted: socket.socket) -> None:
        self._sockets[connection] = accepted
        if len(self._sockets) > MAX_UNAUTHENTICATED:
            with suppress(OSError):  # whatever reads it finds it ended, even in the middle of a handshake
                self._sockets.pop(next(iter(self._sockets))).shutdown(socket.SHUT_RDWR)

    def discard(self, connection: HttpConnection) -> None:
        self._sockets.pop(connection, None)


class HttpConnection(web.RequestHandler):
    """aiohttp's protocol, with limits on headers and on how long a client may leave an answer unread."""

    __slots__ = ("_stall", "_unauthenticated", "certificate", "may_stall")

    def __init__(self, server: web.Server, unauthenticated: UnauthenticatedConnections) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=IDLE_SECONDS,
            access_log=None,  # type: ignore[arg-type]
            logger=_protocol_log,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        self._unauthenticated = unauthenticated
        self._stall: asyncio.TimerHandle | None = None
        self.may_stall = False
        """Set for a stream whose reader may be a person, and whose source waits for it."""
        self.certificate: Mapping[str, Any] | None = None
        """The client's, which TLS has verified against the cluster's CA."""

    def mark_authenticated(self) -> None:
        self._unauthenticated.discard(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).set_write_buffer_limits(WRITE_BUFFER_BYTES)
        self.certificate = transport.get_extra_info("peercert")
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._unauthenticated.discard(self)
        self._end_stall()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        if self.transport is not None and not self.may_stall:
            self._stall = asyncio.get_running_loop().call_later(STALL_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        self._end_stall()
        super().resume_writing()

    def _end_stall(self) -> None:
        if self._stall is not None:
            self._stall.cancel()
            self._stall = None
