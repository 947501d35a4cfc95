"""The server's end of a log."""

import base64
from collections.abc import Awaitable, Callable

from aiohttp import web

from hushkube.api.status import Unavailable
from hushkube.base.tasks import race
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel
from hushkube.streams.frames import Opening
from hushkube.streams.upgrades import new_websocket

_BASE64 = "base64.binary.k8s.io"
_PROTOCOLS = ("binary.k8s.io", _BASE64)


async def serve_log(request: web.BaseRequest, opening: Opening) -> web.StreamResponse:
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return await _over_websocket(request, opening)
    async with opening as stream:
        response = web.StreamResponse(headers={"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff"})
        await response.prepare(request)
        await _copy(stream, response.write)
    return response


async def _over_websocket(request: web.BaseRequest, opening: Opening) -> web.StreamResponse:
    """Unlike those of exec, the messages have no channel."""
    socket = new_websocket(request, _PROTOCOLS)

    async def send(data: bytes) -> None:
        if socket.ws_protocol == _BASE64:
            await socket.send_str(base64.b64encode(data).decode())
        else:
            await socket.send_bytes(data)

    async def until_closed() -> None:
        async for _ in socket:
            pass

    async with opening as stream:
        await socket.prepare(request)
        await race(_copy(stream, send), until_closed())
    return socket


async def _copy(stream: Stream, send: Callable[[bytes], Awaitable[None]]) -> None:
    try:
        while (frame := await stream.receive())[0] != Channel.STATUS:
            if frame[0] in (Channel.STDOUT, Channel.STDERR):
                await send(frame[1:])
    except Closed:
        raise Unavailable("the node broke off the log") from None
