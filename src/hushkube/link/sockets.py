"""A link or a stream on a WebSocket, for either end. The socket must not answer pings by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from aiohttp import ClientError, WSMessage, WSMsgType

from hushkube.link.codec import encode_frames
from hushkube.link.connection import Closed
from hushkube.link.messages import Message, Ping, Pong

M = TypeVar("M", bound=Message)

Socket = Any
"""aiohttp's client and server sockets have the same methods and no common type."""

_DATA = (WSMsgType.TEXT, WSMsgType.BINARY)
_CONTROL: dict[type[Message], WSMsgType] = {Ping: WSMsgType.PING, Pong: WSMsgType.PONG}
_OPEN = (*_CONTROL.values(), *_DATA)


async def _send(socket: Socket, data: bytes, opcode: WSMsgType) -> None:
    if socket.closed:
        raise Closed
    try:
        await socket.send_frame(data, opcode)
    except (ClientError, OSError) as error:
        raise Closed from error


async def _receive(socket: Socket) -> WSMessage:
    try:
        message: WSMessage = await socket.receive()
    except (ClientError, OSError) as error:
        raise Closed from error
    if message.type not in _OPEN:
        raise Closed
    return message


def _bytes(message: WSMessage) -> bytes:
    return message.data.encode() if isinstance(message.data, str) else bytes(message.data)


class LinkSocket(Generic[M]):
    """One end of a link on a WebSocket. `beat` is the message that the other end's pings or pongs stand for."""

    def __init__(self, socket: Socket, decode: Callable[[bytes], Sequence[M]], beat: M) -> None:
        self._socket = socket
        self._decode = decode
        self._beat = beat
        self._expected = _CONTROL[type(beat)]

    async def send(self, frame: Sequence[Message], /) -> None:
        others = []
        for message in frame:
            opcode = _CONTROL.get(type(message))
            if opcode is None:
                others.append(message)
            else:
                await _send(self._socket, b"", opcode)
        for data in encode_frames(others) if others else ():
            await _send(self._socket, data, WSMsgType.TEXT)

    async def receive(self) -> Sequence[M]:
        while (message := await _receive(self._socket)).type not in _DATA:
            if message.type == self._expected:
                return (self._beat,)
            if message.type == WSMsgType.PING:
                await _send(self._socket, _bytes(message), WSMsgType.PONG)
        try:
            return self._decode(_bytes(message))
        except ValueError as error:
            raise Closed(f"a frame cannot be read: {error}") from None


class StreamSocket:
    """A Stream on a WebSocket, with one binary message for each frame."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    async def send(self, frame: bytes, /) -> None:
        await _send(self._socket, frame, WSMsgType.BINARY)

    async def receive(self) -> bytes:
        while (message := await _receive(self._socket)).type not in _DATA or not message.data:
            if message.type == WSMsgType.PING:
                await _send(self._socket, _bytes(message), WSMsgType.PONG)
        return _bytes(message)
