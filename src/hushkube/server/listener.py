"""The listening socket, and the pace at which connections are taken from it."""

from __future__ import annotations

import asyncio
import errno
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, cast

from aiohttp import web

from hushkube.base.errors import FatalError
from hushkube.base.gc import Trimmer
from hushkube.base.tasks import background
from hushkube.server.app import App
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.connection import HttpConnection, UnauthenticatedConnections

BACKLOG = 8192
ACCEPTS_PER_TURN = 2
"""A handshake costs milliseconds, so thousands of nodes that come back at once are let in between other work."""
HANDSHAKE_SECONDS = 10
_TCP_OPTIONS = {
    "TCP_DEFER_ACCEPT": 1,  # a connection is taken once it has said hello, so that pacing it paces the handshake
    "TCP_NOTSENT_LOWAT": 256 << 10,  # or megabytes would be encoded and encrypted for a client that does not read
}
"""Those that the system has are set on the listener, and its connections inherit them."""

log = logging.getLogger(__name__)


def bind(address: str, port: int) -> socket.socket:
    """Connections wait in the backlog until `serving` begins."""
    try:
        family = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((address, port), family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise FatalError(
                f"port {port} on {address} is already in use: stop what uses it, or choose another --port"
            ) from None
        raise FatalError(f"cannot listen on {address}, port {port}: {error}") from None


@asynccontextmanager
async def serving(app: App, listener: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
    server = web.Server(cast(Any, app.handle), request_factory=ApiRequest, handler_cancellation=True)
    try:
        async with background(_accept(server, listener, tls)):
            yield
    finally:
        server.pre_shutdown()
        await server.shutdown(timeout=0.05)


async def _accept(server: web.Server, listener: socket.socket, tls: ssl.SSLContext) -> None:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    unauthenticated = UnauthenticatedConnections()
    trimmer = Trimmer()

    async def shake_hands(accepted: socket.socket) -> None:
        connection = HttpConnection(server, unauthenticated)
        unauthenticated.add(connection, accepted)
        trimmer.trim()
        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.connect_accepted_socket(
                lambda: connection, accepted, ssl=tls, ssl_handshake_timeout=HANDSHAKE_SECONDS
            )
        except OSError as error:  # a client that leaves, or that does not speak TLS
            unauthenticated.discard(connection)
            if isinstance(error, ssl.SSLCertVerificationError):
                _report_refusal(error.verify_message, int(loop.time() // 60))

    listener.setblocking(False)
    for name, value in _TCP_OPTIONS.items():
        with suppress(AttributeError, OSError):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    async with asyncio.TaskGroup() as handshakes:
        while True:
            loop.add_reader(listener, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(listener)
            readable.clear()
            try:
                for _ in range(ACCEPTS_PER_TURN):
                    handshakes.create_task(shake_hands(listener.accept()[0]))
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:
                log.warning("cannot take a connection: %s", error)
                await asyncio.sleep(1)


@lru_cache(maxsize=16)
def _report_refusal(why: str, minute: int) -> None:
    """The client sees only a closed connection. The cache lets each reason be logged once a minute."""
    log.warning("refused a client's certificate, which this cluster's CA did not sign for a client: %s", why)
