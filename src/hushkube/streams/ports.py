"""The server's end of `portforward`: SPDY, bare or inside a WebSocket, for kubectl, and WebSocket channels."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from hushkube.api.status import ApiError, BadRequest
from hushkube.base.tasks import race, task_group
from hushkube.link.connection import Closed, Stream
from hushkube.link.sockets import StreamSocket
from hushkube.streams.frames import PORT_PROTOCOL, PortOpener
from hushkube.streams.spdy import SpdySession, SpdyStream
from hushkube.streams.tunnel import tunnel
from hushkube.streams.upgrades import channels_of, new_websocket, switched, upgrade_of

_TUNNELLED = f"SPDY/3.1+{PORT_PROTOCOL}"
MAX_PORTS = 100  # each takes two channels, and a channel is one byte


async def serve_ports(request: web.BaseRequest, pod: str, ports: list[int], connect: PortOpener) -> web.StreamResponse:
    """`ports` are those of the query, which only WebSocket channels use."""
    if upgrade_of(request) != "websocket":
        async with switched(request, {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": PORT_PROTOCOL}) as connection:
            await _over_spdy(connect, pod, connection)
        return web.Response(status=101)
    socket = new_websocket(request, (_TUNNELLED, "v4.channel.k8s.io", "v4.base64.channel.k8s.io"))
    tunnelled = socket.can_prepare(request).protocol == _TUNNELLED
    if not tunnelled and not 0 < len(ports) <= MAX_PORTS:
        raise BadRequest(f"the parameter `ports` must name between 1 and {MAX_PORTS} ports")
    await socket.prepare(request)
    if tunnelled:
        await _over_spdy(connect, pod, StreamSocket(socket))
    else:
        await _over_channels(connect, pod, channels_of(socket), ports)
    return socket


def port_numbers(lists: Iterable[str]) -> list[int]:
    return [port_number(text) for listed in lists for text in listed.split(",")]


def port_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 5 or not 0 < int(text) < 65536:
        raise BadRequest(f"{text!r} is not a port: it must be a number from 1 to 65535")
    return int(text)


def _failure(pod: str, port: object, error: ApiError) -> bytes:
    return f"error forwarding port {port} to pod {pod}: {error.message}".encode()


async def _over_spdy(connect: PortOpener, pod: str, connection: Stream) -> None:
    """Each local connection is a pair of streams, `error` and `data`, with one request id."""
    halves: dict[str, dict[str, SpdyStream]] = {}
    running: set[asyncio.Task[None]] = set()

    async def forward(data: SpdyStream, errors: SpdyStream) -> None:
        with suppress(Closed):
            try:
                async with connect(port_number(data.headers.get("port", ""))) as node:
                    await race(tunnel(node, data.read, data.write), data.reset.wait())
            except ApiError as error:
                await errors.write(_failure(pod, data.headers.get("port"), error))
            await data.close()
            await errors.close()

    def on_stream(stream: SpdyStream) -> None:
        request_id = stream.headers.get("requestid", "")
        pair = halves.setdefault(request_id, {})
        pair[stream.headers.get("streamtype", "")] = stream
        if "data" in pair and "error" in pair:
            del halves[request_id]
            task = tasks.create_task(forward(pair["data"], pair["error"]))
            running.add(task)
            task.add_done_callback(running.discard)

    async with task_group() as tasks:
        await SpdySession(connection).run(on_stream)
        for task in running:
            task.cancel()


async def _over_channels(connect: PortOpener, pod: str, client: Stream, ports: list[int]) -> None:
    """Port number `n` has the data channel `2n` and the error channel `2n + 1`. Each starts by naming its port."""
    unread = {2 * index: asyncio.Queue[bytes](16) for index in range(len(ports))}

    async def inward() -> None:
        with suppress(Closed):
            while True:
                frame = await client.receive()
                if frame[0] in unread and frame[1:]:
                    await unread[frame[0]].put(frame[1:])

    async def forward(channel: int, port: int) -> None:
        with suppress(Closed):
            try:
                async with connect(port) as node:
                    await tunnel(node, unread[channel].get, lambda data: client.send(bytes([channel]) + data))
            except ApiError as error:
                await client.send(bytes([channel + 1]) + _failure(pod, port, error))
        ended = unread.pop(channel)
        while not ended.empty():  # `inward` may be waiting for room
            ended.get_nowait()

    async def outward() -> None:
        with suppress(Closed):
            for channel in range(2 * len(ports)):
                await client.send(bytes([channel]) + ports[channel // 2].to_bytes(2, "little"))
        async with task_group() as tasks:
            for index, port in enumerate(ports):
                tasks.create_task(forward(2 * index, port))

    await race(inward(), outward())
