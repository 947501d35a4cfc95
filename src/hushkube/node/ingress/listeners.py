"""The two ports of the Ingress, and the bounds on the connections that they take."""

from __future__ import annotations

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial
from http import HTTPStatus
from typing import cast

from aiohttp import web

from hushkube.base.clock import Clock
from hushkube.base.tasks import task_group
from hushkube.node.ingress.refusals import Refusal
from hushkube.node.network.sockets import StreamListener, Traffic

MAX_CONNECTIONS = 2048
MAX_HEADER_BYTES = 16 << 10
MAX_HEADERS = 128
HEAD_SECONDS = 10.0
"""For a TLS handshake, and again for the head of a request."""
IDLE_SECONDS = 75.0
STALL_SECONDS = 60.0

Answer = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

log = logging.getLogger(__name__)
_protocol_log = logging.getLogger(f"{__name__}.protocol")
_protocol_log.disabled = True  # only ever a client's broken HTTP, which it would quote, with any secret in it


def bind_first(address: str, ports: Sequence[int]) -> socket.socket:
    """Listen at the first of the ports that can be had. Raises the OSError of the last."""
    *earlier, last = ports
    for port in earlier:
        with suppress(OSError):
            return _bind(address, port)
    return _bind(address, last)


def _bind(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)
    listener.setblocking(False)
    return drop_when_stalled(listener)


def drop_when_stalled(handle: socket.socket) -> socket.socket:
    """Have the kernel end a connection, or those of a listener, once the peer has taken nothing for too long."""
    with suppress(AttributeError):  # only Linux has it, and only there do pods answer
        handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(STALL_SECONDS * 1000))
    return handle


@asynccontextmanager
async def listening(
    plain: socket.socket, secure: socket.socket, tls: ssl.SSLContext, answer: Answer, clock: Clock
) -> AsyncIterator[None]:
    """Serve on both sockets, which are closed with all their connections when the block ends."""
    server = web.Server(partial(_handle, answer), handler_cancellation=True)
    seats = asyncio.Semaphore(MAX_CONNECTIONS)

    async def serve(context: ssl.SSLContext | None, accepted: socket.socket, client: str) -> None:
        with suppress(OSError):  # a client that leaves, or that does not speak TLS
            if not seats.locked():
                async with seats:
                    await _Connection(server).serve(socket.socket(fileno=accepted.detach()), context)
            elif context is None:
                accepted.send(_as_bytes(Refusal(503, f"it has {MAX_CONNECTIONS} connections already")))
                accepted.recv(MAX_HEADER_BYTES)  # unread bytes would turn the close into a reset

    try:
        async with task_group() as tasks:
            with ExitStack() as held:
                traffic = held.enter_context(closing(Traffic(tasks, clock)))
                held.enter_context(closing(StreamListener(plain, traffic, partial(serve, None))))
                held.enter_context(closing(StreamListener(secure, traffic, partial(serve, tls))))
                yield
    finally:
        server.pre_shutdown()
        await server.shutdown(timeout=0.05)


async def _handle(answer: Answer, request: web.BaseRequest) -> web.StreamResponse:
    connection = cast(_Connection, request.protocol)
    connection.begin_request(request)
    try:
        return await answer(request)
    except Exception:
        log.exception("the Ingress failed on a request")
        raise
    finally:
        connection.end_request()


class _Connection(web.RequestHandler):
    """aiohttp's protocol, which also tells a client that is too slow with the head of a request."""

    __slots__ = ("_head_timer", "_lost", "_request")

    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=IDLE_SECONDS,
            access_log=None,  # type: ignore[arg-type]
            logger=_protocol_log,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
            auto_decompress=False,
        )
        self._head_timer: asyncio.TimerHandle | None = None
        self._request: web.BaseRequest | None = None  # while it is being answered
        self._lost = asyncio.Event()

    async def serve(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Until the connection has ended. Raises OSError if it never begins."""
        limit = HEAD_SECONDS if tls else None
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(lambda: self, accepted, ssl=tls, ssl_handshake_timeout=limit)
        await self._lost.wait()

    def begin_request(self, request: web.BaseRequest) -> None:
        self._request = request
        self._stop_timer()
        self._check_body()

    def end_request(self) -> None:
        self._request = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._expect_head()

    def data_received(self, data: bytes) -> None:
        if data and self._request is None:
            self._expect_head()
        super().data_received(data)
        self._check_body()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_timer()
        self._lost.set()
        super().connection_lost(exc)

    def _check_body(self) -> None:
        """aiohttp queues a fault in a body as if it were the next request, and leaves the body's reader waiting."""
        if self._request is not None and self._messages and not self._request.content.is_eof():
            self._request.content.set_exception(web.RequestPayloadError("a chunk is malformed"))

    def _expect_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = asyncio.get_running_loop().call_later(HEAD_SECONDS, self._time_out)

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None

    def _time_out(self) -> None:
        if self.transport is not None and not self.transport.is_closing():
            self.transport.write(_as_bytes(Refusal(408, f"no whole request came within {HEAD_SECONDS:g} s")))
        self.force_close()


def _as_bytes(refusal: Refusal) -> bytes:
    """For a connection that has no request to which aiohttp could answer."""
    status = f"HTTP/1.1 {refusal.code} {HTTPStatus(refusal.code).phrase}"
    lines = status, "Connection: close", "Content-Type: text/plain", f"Content-Length: {len(refusal.text)}"
    return "\r\n".join((*lines, "", refusal.text)).encode()
