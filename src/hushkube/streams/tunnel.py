"""Copying bytes between a client and a TCP port of a pod."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from hushkube.api.status import ApiError
from hushkube.base.tasks import background
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel
from hushkube.streams.connections import over_socket
from hushkube.streams.frames import failure_in


async def tunnel(node: Stream, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]) -> None:
    """Returns when the pod has finished writing. `read` gives nothing when the client has.

    A failure in place of the first byte is raised, since that is how a container runtime tells of a closed port.
    """

    async def inward() -> None:
        with suppress(Closed):
            while data := await read():
                await node.send(bytes([Channel.STDIN]) + data)
            await node.send(bytes([Channel.CLOSE, Channel.STDIN]))

    async with background(inward()):
        with suppress(Closed):
            frame = await node.receive()
            failure = failure_in(frame) if frame[0] == Channel.STATUS else None
            if failure:
                raise failure
            while frame[0] == Channel.STDOUT:
                await write(frame[1:])
                frame = await node.receive()


async def carry(node: Stream, far: socket.socket) -> None:
    """Make the other end of a socket pair behave as the pod's port, until either side closes."""
    async with over_socket(far) as end:
        with suppress(ApiError):  # the socket's user sees it close
            await tunnel(node, end.receive, end.send)


@asynccontextmanager
async def as_socket(node: Stream) -> AsyncIterator[socket.socket]:
    """The pod's port as a socket, which the caller must close."""
    near, far = socket.socketpair()
    async with background(carry(node, far)):
        yield near
