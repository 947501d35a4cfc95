"""The end of a command, for a client that is slow to read it."""

import asyncio
import time
from contextlib import closing, nullcontext

from aiohttp.test_utils import RawTestServer

from hushkube.link.messages import Exec
from hushkube.link.pipe import pipe
from hushkube.streams import commands, upgrades
from hushkube.streams.connections import ByteStream
from hushkube.streams.frames import COMMAND_PROTOCOL, SUCCESS, status_frame
from hushkube.streams.spdy import Frames
from tests.rigs.limits import lowered

WEBSOCKET = f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}=="
SPDY = f"Upgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: {COMMAND_PROTOCOL}"


async def ended_command(request):
    near, far = pipe()
    await far.send(status_frame(SUCCESS))
    return await commands.serve_command(request, Exec("app", ["true"], stderr=False), nullcontext(near))


async def seconds_until_closed(server, upgrade):
    began = time.monotonic()
    (reader, writer) = await asyncio.open_connection(server.host, server.port)
    with closing(writer):
        writer.write(f"GET / HTTP/1.1\r\nHost: node\r\nConnection: Upgrade\r\n{upgrade}\r\n\r\n".encode())
        assert b" 101 " in await reader.readuntil(b"\r\n\r\n")
        frames = Frames(ByteStream(reader, writer))
        for number, channel in ((1, "error"), (3, "stdout")) if upgrade == SPDY else ():
            await frames.open(number, {"streamtype": channel})
        await asyncio.wait_for(reader.read(), 60)
    return time.monotonic() - began


async def test_the_connection_stays_until_the_client_closes_it_or_time_is_up(monkeypatch):
    for module in (commands, upgrades):
        lowered(monkeypatch, module, "LINGER_SECONDS", "The wait for a client to read the end of a command's output", 3)
    async with RawTestServer(ended_command) as server:
        waits = await asyncio.gather(*(seconds_until_closed(server, upgrade) for upgrade in (WEBSOCKET, SPDY)))
    assert min(waits) > 2.9
