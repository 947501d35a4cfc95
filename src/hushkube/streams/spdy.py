"""SPDY/3.1, as far as Kubernetes uses it: named streams of bytes, with no windows."""

from __future__ import annotations

import asyncio
import struct
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hushkube.link.connection import Closed, Stream

# A peer that goes past one of these loses its connection.
MAX_STREAMS = 4096
MAX_FRAME_BYTES = 1 << 20
MAX_HEADER_BYTES = 16 << 10

UNREAD_BYTES = 1 << 20
"""While a connection's streams have so much between them, nothing more is read from it."""
_FRAME_COST = 64

# The first word of a control frame: the control bit, version 3 and the type.
_SYN_STREAM = 0x80030001
_SYN_REPLY = 0x80030002
_RST_STREAM = 0x80030003
_PING = 0x80030006
_GOAWAY = 0x80030007

_FIN = 1
_DICTIONARY = (Path(__file__).parent / "spdy_dictionary.bin").read_bytes()  # fixed by the protocol, for its headers


class Opened(NamedTuple):
    """The peer has opened a stream (SYN_STREAM). With `last`, it will write nothing on it."""

    number: int
    headers: Mapping[str, str]
    last: bool


class Accepted(NamedTuple):
    """The peer has accepted a stream that we opened (SYN_REPLY)."""

    number: int


class Data(NamedTuple):
    """Bytes on a stream. With `last`, the peer will write no more on it."""

    number: int
    payload: bytes
    last: bool


class Reset(NamedTuple):
    """The peer has aborted a stream (RST_STREAM)."""

    number: int


class Frames:
    """The framing, for either end. A peer that says goodbye or breaks the protocol counts as Closed."""

    def __init__(self, connection: Stream) -> None:
        self._connection = connection
        self._buffer = bytearray()
        self._inflate = zlib.decompressobj(zdict=_DICTIONARY)
        self._deflate = zlib.compressobj(zdict=_DICTIONARY)

    async def receive(self) -> Opened | Accepted | Data | Reset:
        """Safe to cancel."""
        while True:
            word, flags, payload = await self._next()
            if word == _PING:
                await self._send(word, 0, payload)
                continue
            try:
                event = self._event(word, bool(flags & _FIN), payload)
                if event is not None:
                    return event
            except (struct.error, zlib.error, UnicodeDecodeError) as error:
                raise Closed from error

    async def open(self, number: int, headers: Mapping[str, str]) -> None:
        await self._send(_SYN_STREAM, 0, struct.pack(">IIH", number, 0, 0) + self._block(headers))

    async def accept(self, number: int) -> None:
        await self._send(_SYN_REPLY, 0, struct.pack(">I", number) + self._block({}))

    async def write(self, number: int, data: bytes) -> None:
        for start in range(0, len(data), MAX_FRAME_BYTES):
            await self._send(number, 0, data[start : start + MAX_FRAME_BYTES])

    async def finish(self, number: int) -> None:
        await self._send(number, _FIN, b"")

    async def _send(self, word: int, flags: int, payload: bytes) -> None:
        """`word` is a stream's number, or a control frame's version and type."""
        await self._connection.send(struct.pack(">II", word, flags << 24 | len(payload)) + payload)

    async def _next(self) -> tuple[int, int, bytes]:
        await self._fill(8)
        word, rest = struct.unpack_from(">II", self._buffer)
        length = rest & 0xFFFFFF
        if length > MAX_FRAME_BYTES or word == _GOAWAY:
            raise Closed
        await self._fill(8 + length)
        payload = bytes(self._buffer[8 : 8 + length])
        del self._buffer[: 8 + length]
        return word, rest >> 24, payload

    async def _fill(self, count: int) -> None:
        while len(self._buffer) < count:
            self._buffer += await self._connection.receive()

    def _event(self, word: int, last: bool, payload: bytes) -> Opened | Accepted | Data | Reset | None:
        if not word >> 31:
            return Data(word, payload, last)
        if word not in (_SYN_STREAM, _SYN_REPLY, _RST_STREAM):
            return None
        (number,) = struct.unpack_from(">I", payload)
        if word == _SYN_STREAM:
            block = self._inflate.decompress(payload[10:], MAX_HEADER_BYTES + 1)
            if len(block) > MAX_HEADER_BYTES:
                raise Closed
            return Opened(number, _headers(block), last)
        return Accepted(number) if word == _SYN_REPLY else Reset(number)

    def _block(self, headers: Mapping[str, str]) -> bytes:
        texts = (text.encode() for pair in headers.items() for text in pair)
        block = struct.pack(">I", len(headers)) + b"".join(struct.pack(">I", len(text)) + text for text in texts)
        return self._deflate.compress(block) + self._deflate.flush(zlib.Z_SYNC_FLUSH)


def _headers(block: bytes) -> dict[str, str]:
    texts = []
    position = 4
    while position < len(block):
        (length,) = struct.unpack_from(">I", block, position)
        texts.append(block[position + 4 : position + 4 + length].decode())
        position += 4 + length
    return {name.lower(): value for name, value in zip(texts[::2], texts[1::2], strict=False)}


class SpdyStream:
    """The server's end of one stream of a session."""

    def __init__(self, session: SpdySession, number: int, headers: Mapping[str, str]) -> None:
        self._session = session
        self.number = number
        self.headers = headers
        self._unread: asyncio.Queue[bytes] = asyncio.Queue()  # bounded by the session
        self.reset = asyncio.Event()

    async def read(self) -> bytes:
        """Empty once the client has finished writing."""
        data = await self._unread.get()
        self._session.count(data, -1)
        return data

    async def write(self, data: bytes) -> None:
        await self._session.frames.write(self.number, data)

    async def close(self) -> None:
        if self._session.streams.pop(self.number, None):
            while not self._unread.empty():
                self._session.count(self._unread.get_nowait(), -1)
            await self._session.frames.finish(self.number)

    def deliver(self, data: bytes) -> None:
        self._session.count(data, +1)
        self._unread.put_nowait(data)


class SpdySession:
    """The server's end: it accepts every stream that the client opens."""

    def __init__(self, connection: Stream) -> None:
        self.streams: dict[int, SpdyStream] = {}
        self.frames = Frames(connection)
        self._unread_bytes = 0
        self._room = asyncio.Event()

    async def run(self, on_stream: Callable[[SpdyStream], object]) -> None:
        """Read until the client leaves or breaks the protocol."""
        with suppress(Closed):
            while True:
                await self._until_room()
                match await self.frames.receive():
                    case Data(number, payload, last) if number in self.streams:
                        self._deliver(self.streams[number], payload, last)
                    case Opened(number, headers, last):
                        if number in self.streams or len(self.streams) >= MAX_STREAMS:
                            return
                        stream = SpdyStream(self, number, headers)
                        self.streams[number] = stream
                        await self.frames.accept(number)
                        self._deliver(stream, b"", last)
                        on_stream(stream)
                    case Reset(number) if number in self.streams:
                        self.streams[number].reset.set()

    def count(self, data: bytes, sign: int) -> None:
        self._unread_bytes += sign * (len(data) + _FRAME_COST)
        self._room.set()

    async def _until_room(self) -> None:
        while self._unread_bytes >= UNREAD_BYTES:
            self._room.clear()
            await self._room.wait()

    def _deliver(self, stream: SpdyStream, payload: bytes, last: bool) -> None:
        if payload:
            stream.deliver(payload)
        if last:
            stream.deliver(b"")
