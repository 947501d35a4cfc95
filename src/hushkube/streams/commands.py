"""The server's end of `exec` and `attach`, over a WebSocket or SPDY."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from hushkube.api.status import BadRequest, Unavailable
from hushkube.base.tasks import background, race
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel, Exec
from hushkube.streams.frames import COMMAND_PROTOCOL, LINGER_SECONDS, SPDY_TYPES, Opening, status_frame
from hushkube.streams.spdy import SpdySession, SpdyStream
from hushkube.streams.upgrades import channels_of, new_websocket, switched, upgrade_of

_WITH_STATUS = ("v5.channel.k8s.io", COMMAND_PROTOCOL, "v4.base64.channel.k8s.io")
_PROTOCOLS = (*_WITH_STATUS, "channel.k8s.io", "base64.channel.k8s.io")


async def serve_command(request: web.BaseRequest, wanted: Exec, opening: Opening) -> web.StreamResponse:
    if upgrade_of(request) == "websocket":
        socket = new_websocket(request, _PROTOCOLS)
        async with opening as node:
            await socket.prepare(request)
            await _over_websocket(socket, node, wanted)
        return socket
    if COMMAND_PROTOCOL not in ",".join(request.headers.getall("X-Stream-Protocol-Version", ())):
        raise BadRequest(f"over SPDY, the client must offer {COMMAND_PROTOCOL}")
    headers = {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": COMMAND_PROTOCOL}
    async with opening as node, switched(request, headers) as connection:
        client = _SpdyChannels(SpdySession(connection), wanted)
        await race(client.session.run(client.add), client.relay(node))
    return web.Response(status=101)


async def _output(node: Stream) -> bytes:
    """The node's next frame. If it goes away, the client is told so and not left to think that all went well."""
    try:
        return await node.receive()
    except Closed:
        return status_frame(Unavailable("the node broke off the stream").status())


def _first_output(wanted: Exec) -> Channel:
    if wanted.stdout:
        return Channel.STDOUT
    return Channel.STDERR if wanted.stderr else Channel.STATUS


async def _over_websocket(socket: web.WebSocketResponse, node: Stream, wanted: Exec) -> None:
    client = channels_of(socket)

    async def inward() -> None:
        with suppress(Closed):
            while True:
                frame = await client.receive()
                if frame[0] in (Channel.STDIN, Channel.RESIZE, Channel.CLOSE):
                    with suppress(Closed):  # the command has ended, and its last output is still to be passed on
                        await node.send(frame)

    async def outward() -> None:
        with suppress(Closed):
            # Clients wait for an empty frame, which says that the stream is up.
            await client.send(bytes([_first_output(wanted)]))
            while (frame := await _output(node))[0] != Channel.STATUS:
                if frame[0] in (Channel.STDOUT, Channel.STDERR):
                    await client.send(frame)
            if socket.ws_protocol in _WITH_STATUS:
                await client.send(frame)
                return
            message = msgspec.json.decode(frame[1:]).get("message")
            if message:  # older protocols have only a failure's text
                await client.send(frame[:1] + message.encode())

    await race(inward(), outward())


class _SpdyChannels:
    """Over SPDY, the client opens a stream for each channel."""

    def __init__(self, session: SpdySession, wanted: Exec) -> None:
        self.session = session
        self._expected = 1 + wanted.stdin + wanted.stdout + wanted.stderr + wanted.tty
        self._streams: dict[int, SpdyStream] = {}
        self._complete = asyncio.Event()

    def add(self, stream: SpdyStream) -> None:
        channel = SPDY_TYPES.get(stream.headers.get("streamtype", ""))
        if channel is not None:
            self._streams[channel] = stream
        if len(self._streams) >= self._expected:
            self._complete.set()

    async def relay(self, node: Stream) -> None:
        await self._complete.wait()
        inputs = (
            self._inward(node, channel) for channel in (Channel.STDIN, Channel.RESIZE) if channel in self._streams
        )
        async with background(*inputs):
            with suppress(Closed):
                frame = b""
                while frame[:1] != bytes([Channel.STATUS]):
                    frame = await _output(node)
                    if frame[0] in self._streams:
                        await self._streams[frame[0]].write(frame[1:])
                for stream in self._streams.values():
                    await stream.close()
        await asyncio.sleep(LINGER_SECONDS)

    async def _inward(self, node: Stream, channel: int) -> None:
        with suppress(Closed):
            while data := await self._streams[channel].read():
                for piece in data.splitlines() if channel == Channel.RESIZE else (data,):
                    await node.send(bytes([channel]) + piece)
            await node.send(bytes([Channel.CLOSE, channel]))
