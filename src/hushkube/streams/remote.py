"""A command that a container runtime runs, as a node's `Session`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from hushkube.api.status import Unavailable
from hushkube.base.tasks import background
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel, Exec
from hushkube.streams.dialling import dial_command
from hushkube.streams.frames import failure_in, status_frame


@asynccontextmanager
async def remote_session(url: str, wanted: Exec) -> AsyncIterator[RemoteSession]:
    async with dial_command(url, wanted) as stream:
        session = RemoteSession(stream)
        async with background(session.send_signals()):
            yield session


class RemoteSession:
    """An exec or attach session on a container runtime's stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._status = b""
        self._signals: dict[Channel, bytes] = {}  # only the latest size counts
        self._signalled = asyncio.Event()

    async def output(self) -> AsyncGenerator[tuple[Channel, bytes]]:
        try:
            while not self._status:
                frame = await self._stream.receive()
                if frame[0] == Channel.STATUS:
                    self._status = frame
                else:
                    yield Channel(frame[0]), frame[1:]
        except Closed:
            self._status = status_frame(Unavailable("the container runtime broke off the stream").status())

    async def write(self, data: bytes) -> None:
        with suppress(Closed):  # the command has ended, and its last output is still to be read
            await self._stream.send(bytes([Channel.STDIN]) + data)

    def close_input(self) -> None:
        self._signal(Channel.CLOSE, bytes([Channel.STDIN]))

    def resize(self, width: int, height: int) -> None:
        self._signal(Channel.RESIZE, msgspec.json.encode({"Width": width, "Height": height}) + b"\n")

    async def wait(self) -> int:
        """Drops the output that has not been read. Raises ApiError if the command could not be run."""
        async for _ in self.output():
            pass
        failure = failure_in(self._status)
        if failure is None:
            return 0
        for cause in (failure.details or {}).get("causes", ()):
            if cause.get("reason") == "ExitCode":
                return int(cause["message"])
        raise failure

    async def send_signals(self) -> None:
        with suppress(Closed):
            while await self._signalled.wait():
                self._signalled.clear()
                while self._signals:
                    channel, payload = self._signals.popitem()
                    await self._stream.send(bytes([channel]) + payload)

    def _signal(self, channel: Channel, payload: bytes) -> None:
        self._signals[channel] = payload
        self._signalled.set()
