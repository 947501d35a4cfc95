"""Turning answers and errors into HTTP."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Callable, Iterable, Sequence

import msgspec
from aiohttp import web
from multidict import CIMultiDict

from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.server.bodies import JSON, YAML

LIST_CHUNK = 250
"""A longer list is sent in pieces of this many items, and the loop is free between them."""
GZIP_FROM_BYTES = 128 << 10
MAX_WARNING_LENGTH = 512


def respond(
    request: web.BaseRequest, body: object, code: int = 200, media: str = JSON, warnings: Iterable[str] = ()
) -> web.Response:
    data = msgspec.json.encode(body)
    if media == YAML:
        data = _as_yaml(data)
    elif "pretty=true" in request.query_string:
        data = msgspec.json.format(data, indent=2)
    headers = headers_of(media, warnings)
    if len(data) >= GZIP_FROM_BYTES and _takes_gzip(request):
        data, headers["Content-Encoding"] = zlib.compress(data, 1, wbits=31), "gzip"
    return web.Response(body=data, status=code, headers=headers)


def headers_of(media: str, warnings: Iterable[str]) -> CIMultiDict[str]:
    headers = CIMultiDict({"Content-Type": media, "Cache-Control": "no-cache, private"})
    for warning in warnings:
        headers.add("Warning", f'299 - "{_quoted(warning)}"')
    return headers


def respond_error(request: web.BaseRequest, error: ApiError, warnings: Iterable[str] = ()) -> web.Response:
    response = respond(request, error.status(), error.code, warnings=warnings)
    if isinstance(pause := (error.details or {}).get("retryAfterSeconds"), int):
        response.headers["Retry-After"] = str(pause)
    return response


def respond_text(text: str, code: int = 200) -> web.Response:
    return web.Response(text=text, status=code, headers={"X-Content-Type-Options": "nosniff"})


async def respond_list(
    request: web.BaseRequest,
    head: Object,
    field: str,
    objects: Sequence[Object],
    encode: Callable[[Sequence[Object]], bytes],
    media: str,
    warnings: Iterable[str],
) -> web.StreamResponse:
    """`encode` gives the JSON array of some of the objects."""
    if media == YAML and objects:
        pieces = (encode(objects[first : first + LIST_CHUNK]) for first in range(0, len(objects), LIST_CHUNK))
        opening = _as_yaml(msgspec.json.encode(head)) + f"{field}:\n".encode()
        return await _stream_yaml(request, opening, pieces, warnings)
    if len(objects) <= LIST_CHUNK:
        return respond(request, {**head, field: msgspec.Raw(encode(objects))}, media=media, warnings=warnings)
    response = web.StreamResponse(headers=headers_of(JSON, warnings))
    packer = zlib.compressobj(1, wbits=31) if _takes_gzip(request) else None
    if packer:
        response.headers["Content-Encoding"] = "gzip"
    await response.prepare(request)
    opening = b'%b,"%b":[' % (msgspec.json.encode(head)[:-1], field.encode())
    for first in range(0, len(objects), LIST_CHUNK):
        items = memoryview(encode(objects[first : first + LIST_CHUNK]))[1:-1]
        piece = b"".join((b"," if first else opening, items))
        await response.write(packer.compress(piece) if packer else piece)
        await asyncio.sleep(0)
    await response.write_eof(packer.compress(b"]}") + packer.flush() if packer else b"]}")
    return response


async def _stream_yaml(
    request: web.BaseRequest, opening: bytes, pieces: Iterable[bytes], warnings: Iterable[str]
) -> web.StreamResponse:
    """One object takes milliseconds to write as YAML, so the loop is free after each."""
    response = web.StreamResponse(headers=headers_of(YAML, warnings))
    await response.prepare(request)
    await response.write(opening)
    for piece in pieces:
        for item in msgspec.json.decode(piece):
            await response.write(msgspec.yaml.encode([item]))
            await asyncio.sleep(0)
    return response


def _as_yaml(data: bytes) -> bytes:
    return msgspec.yaml.encode(msgspec.json.decode(data))  # from JSON, or shared parts would become anchors


def _takes_gzip(request: web.BaseRequest) -> bool:
    return "gzip" in request.headers.get("Accept-Encoding", "")


def _quoted(text: str) -> str:
    """Users' text inside a header's quoted string."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text[:MAX_WARNING_LENGTH])
    return plain.replace("\\", "\\\\").replace('"', '\\"')
