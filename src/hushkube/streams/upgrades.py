"""Leaving HTTP for another protocol on the same connection."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import WSMsgType, web

from hushkube.api.status import BadRequest
from hushkube.base.tasks import race
from hushkube.link.connection import Closed, Stream
from hushkube.link.sockets import StreamSocket
from hushkube.streams.connections import ByteStream
from hushkube.streams.frames import LINGER_SECONDS


def upgrade_of(request: web.BaseRequest) -> str:
    """`websocket` or `spdy/3.1`."""
    protocol = request.headers.get("Upgrade", "").lower()
    if protocol not in ("websocket", "spdy/3.1"):
        raise BadRequest("Upgrade request required")
    return protocol


def new_websocket(request: web.BaseRequest, protocols: Sequence[str]) -> web.WebSocketResponse:
    """Checks the handshake, and does not answer it yet."""
    offered = {name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",")} - {""}
    if offered and offered.isdisjoint(protocols):
        raise BadRequest(f"none of the requested WebSocket protocols is supported; these are: {', '.join(protocols)}")
    socket = web.WebSocketResponse(protocols=protocols, compress=False, timeout=LINGER_SECONDS)
    if not socket.can_prepare(request).ok:
        raise BadRequest("the WebSocket handshake is not valid")
    return socket


def channels_of(socket: web.WebSocketResponse) -> Stream:
    return _Base64Socket(socket) if "base64" in (socket.ws_protocol or "") else StreamSocket(socket)


class _Base64Socket:
    """For browsers: text frames, in which the channel is a digit and the rest is base64."""

    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._frames = StreamSocket(socket)

    async def send(self, frame: bytes, /) -> None:
        try:
            await self._socket.send_frame(bytes([frame[0] + ord("0")]) + base64.b64encode(frame[1:]), WSMsgType.TEXT)
        except OSError as error:
            raise Closed from error

    async def receive(self) -> bytes:
        text = await self._frames.receive()
        try:
            return bytes([text[0] - ord("0")]) + base64.b64decode(text[1:])
        except ValueError as error:
            raise Closed from error


@asynccontextmanager
async def switched(request: web.BaseRequest, headers: Mapping[str, str]) -> AsyncIterator[ByteStream]:
    """Answer 101 and take the connection from aiohttp, which has no way to hand over one that is not a WebSocket."""
    transport = request.transport
    loop = asyncio.get_running_loop()
    if transport is None:
        raise ConnectionResetError
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport.set_protocol(protocol)
    protocol.connection_made(transport)
    lines = "".join(f"{name}: {value}\r\n" for name, value in {"Connection": "Upgrade", **headers}.items())
    transport.write(f"HTTP/1.1 101 Switching Protocols\r\n{lines}\r\n".encode("latin-1"))
    try:
        yield ByteStream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))
    finally:
        transport.close()
        loop.call_soon(request.protocol.connection_lost, None)


async def join_upgraded(request: web.BaseRequest, headers: Mapping[str, str], backend: ByteStream) -> None:
    """For a proxy whose backend has answered 101: pass that on, and then all bytes until either end closes."""
    async with switched(request, headers) as client:
        await race(_copy(client, backend), _copy(backend, client))


async def _copy(source: ByteStream, sink: ByteStream) -> None:
    with suppress(Closed):
        while True:
            await sink.send(await source.receive())
