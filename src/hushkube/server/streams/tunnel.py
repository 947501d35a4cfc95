"""Copying bytes between a client and a TCP port of a pod."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel
from hushkube.tasks import background


async def tunnel(node: Stream, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]) -> None:
    """Returns when the pod has finished writing. `read` gives nothing when the client has."""

    async def inward() -> None:
        with suppress(Closed):
            while data := await read():
                await node.send(bytes([Channel.STDIN]) + data)
            await node.send(bytes([Channel.CLOSE, Channel.STDIN]))

    async with background(inward()):
        with suppress(Closed):
            while (frame := await node.receive())[0] == Channel.STDOUT:
                await write(frame[1:])
