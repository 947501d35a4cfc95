"""An answer whose body is ready, sent with its head in one write."""

from __future__ import annotations

import time
from collections.abc import Sequence
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from aiohttp import HttpVersion11, web

from hushkube.server.http.api_request import ApiRequest

Headers = Sequence[tuple[str, str]]

CACHE_CONTROL = "no-cache, private"
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Answer:
    """It has what aiohttp's server calls on a response. aiohttp's own would be a third of the cost of a GET."""

    __slots__ = ("body", "headers", "keep_alive", "media", "status")

    def __init__(self, status: int, media: str, body: bytes, headers: Headers = ()) -> None:
        self.status = status
        self.media = media
        self.body = body
        self.headers = headers
        self.keep_alive = False

    async def prepare(self, request: ApiRequest) -> None:
        connection = request.protocol
        transport = connection.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError("the client has left")
        self.keep_alive = request.keep_alive
        headers = self.headers
        if not self.keep_alive:
            headers = (*headers, ("Connection", "close"))
        elif request.version != HttpVersion11:
            headers = (*headers, ("Connection", "keep-alive"))
        usual = _usual_head(self.status, self.media, request.priority_headers, int(time.time()))
        own = f"{_lines(headers) if headers else ''}Audit-Id: {request.audit_id}\r\nContent-Length: {len(self.body)}"
        transport.write(b"%b%b\r\n\r\n%b" % (usual, own.encode(), b"" if request.method == "HEAD" else self.body))
        if connection.writing_paused:
            await request.writer.drain()

    async def write_eof(self) -> None:
        """`prepare` has sent it all."""


Response = Answer | web.StreamResponse


@lru_cache(maxsize=32)
def _usual_head(status: int, media: str, priority_headers: Headers, second: int) -> bytes:
    date = formatdate(second, usegmt=True)
    headers = ("Content-Type", media), ("Cache-Control", CACHE_CONTROL), ("Date", date), *priority_headers
    return f"HTTP/1.1 {status} {_PHRASES.get(status, '')}\r\n{_lines(headers)}".encode()


def _lines(headers: Headers) -> str:
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("a header's value must be printable")
    return "".join(f"{name}: {value}\r\n" for name, value in headers)
