"""A socket as a Connection, and the client's side of HTTP/1.1 on one."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import h11

from hushkube.link.connection import Closed

CHUNK = 64 << 10
ONE_HOP_HEADERS = frozenset(("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"))

Head = h11.Response | h11.InformationalResponse


class ByteStream:
    """A Connection on a socket. Its frames are whatever bytes have come."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unread = b""

    async def send(self, frame: bytes, /) -> None:
        try:
            self._writer.write(frame)
            await self._writer.drain()
        except (OSError, RuntimeError) as error:  # uvloop raises RuntimeError for a closed transport
            raise Closed from error

    async def receive(self) -> bytes:
        data = self._unread
        self._unread = b""
        try:
            data = data or await self._reader.read(CHUNK)
            if data:
                return data
        except OSError as error:
            raise Closed from error
        raise Closed

    def put_back(self, data: bytes) -> None:
        self._unread = data + self._unread


def unverified_tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


@asynccontextmanager
async def over_socket(connected: socket.socket, tls: ssl.SSLContext | None = None) -> AsyncIterator[ByteStream]:
    reader, writer = await asyncio.open_connection(sock=connected, ssl=tls, server_hostname="" if tls else None)
    with closing(writer):
        yield ByteStream(reader, writer)


class HttpExchange:
    """One request and its answer. Raises Closed and h11.ProtocolError."""

    def __init__(self, connection: ByteStream) -> None:
        self._connection = connection
        self._http = h11.Connection(h11.CLIENT)

    async def send(self, *events: h11.Event) -> None:
        await self._connection.send(b"".join(self._http.send(event) or b"" for event in events))

    async def head(self) -> Head:
        """After a 101, the connection goes on with the other protocol's first byte."""
        while isinstance(head := await self._event(), Head):
            if head.status_code == 101:
                self._connection.put_back(self._http.trailing_data[0])
            if head.status_code == 101 or head.status_code >= 200:
                return head
        raise Closed

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end. What follows that end is never read."""
        if self._http.their_state is not h11.SEND_BODY:
            return b""
        event = await self._event()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def _event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            try:
                self._http.receive_data(await self._connection.receive())
            except Closed:
                self._http.receive_data(b"")
        return event
