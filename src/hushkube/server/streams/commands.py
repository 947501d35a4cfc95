"""`exec` and `attach`, over a WebSocket or SPDY."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from hushkube.api.status import BadRequest, Unavailable
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel, Exec
from hushkube.server.exchange import Exchange
from hushkube.server.streams.pods import admit, container_of, pod_of
from hushkube.server.streams.spdy import SpdySession, SpdyStream
from hushkube.server.streams.upgrades import channels_of, new_websocket, switched, upgrade_of
from hushkube.tasks import background, race

_V4 = "v4.channel.k8s.io"
_WITH_STATUS = ("v5.channel.k8s.io", _V4, "v4.base64.channel.k8s.io")
_PROTOCOLS = (*_WITH_STATUS, "channel.k8s.io", "base64.channel.k8s.io")
_SPDY_TYPES = {
    "stdin": Channel.STDIN,
    "stdout": Channel.STDOUT,
    "stderr": Channel.STDERR,
    "error": Channel.STATUS,
    "resize": Channel.RESIZE,
}


async def run_command(exchange: Exchange) -> web.StreamResponse:
    request, pod = exchange.request, await pod_of(exchange)
    wanted = _request(exchange, container_of(exchange, pod))
    options = {name: value for name, value in msgspec.structs.asdict(wanted).items() if value}
    await admit(exchange, "PodExecOptions" if wanted.command else "PodAttachOptions", options)
    if upgrade_of(request) == "websocket":
        socket = new_websocket(request, _PROTOCOLS)
        async with exchange.hub.open_stream(pod, wanted) as node:
            await socket.prepare(request)
            await _over_websocket(socket, node, wanted)
        return socket
    if _V4 not in ",".join(request.headers.getall("X-Stream-Protocol-Version", ())):
        raise BadRequest(f"over SPDY, the client must offer {_V4}")
    headers = {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": _V4}
    async with exchange.hub.open_stream(pod, wanted) as node, switched(request, headers) as connection:
        client = _SpdyChannels(SpdySession(connection), wanted)
        await race(client.session.run(client.add), client.relay(node))
    return web.Response(status=101)


def _request(exchange: Exchange, container: str) -> Exec:
    query, attaching = exchange.query, exchange.call.subresource == "attach"
    stdin, stdout, stderr, tty = map(query.flag, ("stdin", "stdout", "stderr", "tty"))
    if not (stdin or stdout or stderr):
        raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
    if not attaching and not query.all("command"):
        raise BadRequest("you must specify at least one command for the container")
    return Exec(container, [] if attaching else query.all("command"), stdin, stdout, stderr and not tty, tty)


async def _output(node: Stream) -> bytes:
    """The node's next frame. If it goes away, the client is told so and not left to think that all went well."""
    try:
        return await node.receive()
    except Closed:
        return bytes([Channel.STATUS]) + msgspec.json.encode(Unavailable("the node broke off the stream").status())


async def _over_websocket(socket: web.WebSocketResponse, node: Stream, wanted: Exec) -> None:
    client = channels_of(socket)

    async def inward() -> None:
        with suppress(Closed):
            while True:
                if (frame := await client.receive())[0] in (Channel.STDIN, Channel.RESIZE, Channel.CLOSE):
                    with suppress(Closed):  # the command has ended, and its last output is still to be passed on
                        await node.send(frame)

    async def outward() -> None:
        with suppress(Closed):
            # Clients wait for an empty frame, which says that the stream is up.
            await client.send(
                bytes([Channel.STDOUT if wanted.stdout else Channel.STDERR if wanted.stderr else Channel.STATUS])
            )
            while (frame := await _output(node))[0] != Channel.STATUS:
                if frame[0] in (Channel.STDOUT, Channel.STDERR):
                    await client.send(frame)
            if socket.ws_protocol in _WITH_STATUS:
                await client.send(frame)
            elif message := msgspec.json.decode(frame[1:]).get("message"):  # older protocols have only a failure's text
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
        if (channel := _SPDY_TYPES.get(stream.headers.get("streamtype", ""))) is not None:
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
                    if (frame := await _output(node))[0] in self._streams:
                        await self._streams[frame[0]].write(frame[1:])
                for stream in self._streams.values():
                    await stream.close()
        await asyncio.sleep(2)  # the client closes first, once it has read everything

    async def _inward(self, node: Stream, channel: int) -> None:
        with suppress(Closed):
            while data := await self._streams[channel].read():
                for piece in data.splitlines() if channel == Channel.RESIZE else (data,):
                    await node.send(bytes([channel]) + piece)
            await node.send(bytes([Channel.CLOSE, channel]))
