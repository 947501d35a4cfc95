"""The server's side of SPDY/3.1, as far as Kubernetes clients use it: named streams of bytes, with no windows."""

from __future__ import annotations

import asyncio
import struct
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hushkube.link.connection import Closed, Stream

SYN_STREAM, SYN_REPLY, RST_STREAM, PING, GOAWAY = 1, 2, 3, 6, 7
FIN = 1
MAX_STREAMS, MAX_FRAME_BYTES, MAX_HEADER_BYTES = 4096, 1 << 20, 16 << 10
"""A client that goes past one of these loses its connection."""
UNREAD_FRAMES = 16
"""While a stream has this many, nothing more is read from the connection."""

_DICTIONARY = (Path(__file__).parent / "spdy_dictionary.bin").read_bytes()  # fixed by the protocol, for its headers


class SpdyStream:
    def __init__(self, session: SpdySession, number: int, headers: Mapping[str, str]) -> None:
        self._session, self.number, self.headers = session, number, headers
        self._unread: asyncio.Queue[bytes] = asyncio.Queue(UNREAD_FRAMES)
        self.reset = asyncio.Event()

    async def read(self) -> bytes:
        """Empty once the client has finished writing."""
        return await self._unread.get()

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_FRAME_BYTES):
            await self._session.send(self.number, 0, data[start : start + MAX_FRAME_BYTES])

    async def close(self) -> None:
        if self._session.streams.pop(self.number, None):
            while not self._unread.empty():  # the session may be waiting for room
                self._unread.get_nowait()
            await self._session.send(self.number, FIN, b"")

    async def deliver(self, data: bytes) -> None:
        await self._unread.put(data)


class SpdySession:
    def __init__(self, connection: Stream) -> None:
        self.streams: dict[int, SpdyStream] = {}
        self._connection, self._buffer = connection, bytearray()
        self._inflate, self._deflate = zlib.decompressobj(zdict=_DICTIONARY), zlib.compressobj(zdict=_DICTIONARY)

    async def run(self, on_stream: Callable[[SpdyStream], object]) -> None:
        """Read until the client leaves or breaks the protocol."""
        with suppress(Closed, struct.error, zlib.error, UnicodeDecodeError):
            while len(self.streams) <= MAX_STREAMS:
                word, rest = struct.unpack(">II", await self._take(8))
                flags, length = rest >> 24, rest & 0xFFFFFF
                if length > MAX_FRAME_BYTES:
                    return
                payload = await self._take(length)
                if not word >> 31:
                    await self._on_data(word, flags, payload)
                elif (kind := word & 0xFFFF) == GOAWAY:
                    return
                elif kind == SYN_STREAM:
                    on_stream(await self._open(flags, payload))
                elif kind == RST_STREAM and (stream := self.streams.get(struct.unpack_from(">I", payload)[0])):
                    stream.reset.set()
                elif kind == PING:
                    await self.send(word, 0, payload)

    async def send(self, word: int, flags: int, payload: bytes) -> None:
        """`word` is a stream's number, or a control frame's version and type."""
        await self._connection.send(struct.pack(">II", word, flags << 24 | len(payload)) + payload)

    async def _take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            self._buffer += await self._connection.receive()
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    async def _on_data(self, number: int, flags: int, payload: bytes) -> None:
        if payload and number in self.streams:
            await self.streams[number].deliver(payload)
        if flags & FIN and number in self.streams:
            await self.streams[number].deliver(b"")

    async def _open(self, flags: int, payload: bytes) -> SpdyStream:
        (number,) = struct.unpack_from(">I", payload)
        headers = _headers(self._inflate.decompress(payload[10:], MAX_HEADER_BYTES))
        stream = self.streams[number] = SpdyStream(self, number, headers)
        no_headers = self._deflate.compress(bytes(4)) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        await self.send(0x80030000 | SYN_REPLY, 0, payload[:4] + no_headers)
        await self._on_data(number, flags, b"")
        return stream


def _headers(block: bytes) -> dict[str, str]:
    texts, position = [], 4
    while position < len(block):
        (length,) = struct.unpack_from(">I", block, position)
        texts.append(block[position + 4 : position + 4 + length].decode())
        position += 4 + length
    return {name.lower(): value for name, value in zip(texts[::2], texts[1::2], strict=False)}
