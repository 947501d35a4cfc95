"""Reading a request's body: JSON, YAML or protobuf, within a limit."""

from __future__ import annotations

import asyncio

from aiohttp import web

from hushkube.api.codecs.json import decode_json
from hushkube.api.codecs.yaml import decode_yaml
from hushkube.api.status import BadRequest, Timeout, TooLarge, UnsupportedMediaType
from hushkube.api.strategy import PatchType
from hushkube.server.http.api_request import ApiRequest

LARGE_BODY_BYTES = 128 << 10
MAX_BODY_BYTES = 3 << 20
BODY_SECONDS = 60.0
JSON = "application/json"
YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"


async def read_body(request: ApiRequest) -> bytes:
    try:
        return await _read_body(request)
    except TimeoutError:
        raise Timeout(f"Timeout: the body did not arrive within {BODY_SECONDS:g} s") from None
    except web.RequestPayloadError as error:
        raise BadRequest(f"the body cannot be read: {error}") from None


async def _read_body(request: ApiRequest) -> bytes:
    if request.content.is_eof():
        data = request.content.read_nowait()
        _check_size(request, 0, len(data))
        return data
    known = _check_size(request, 0, request.content_length or 0)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks = []
    size = 0
    async with asyncio.timeout(BODY_SECONDS):
        while chunk := await request.content.readany():
            chunks.append(chunk)
            size += len(chunk)
            if size > known:  # it is chunked or compressed
                known = _check_size(request, known, size)
    return b"".join(chunks)


def _check_size(request: ApiRequest, checked: int, size: int) -> int:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"Request entity too large: limit is {MAX_BODY_BYTES}")
    if checked <= LARGE_BODY_BYTES < size and request.on_large_body is not None:
        request.releases.append(request.on_large_body())
    return size


def media_type(request: web.BaseRequest) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower() or JSON


def decode_object(data: bytes, media: str) -> object:
    if media == JSON:
        return decode_json(data)
    if media == YAML:
        return decode_yaml(data)
    if media == PROTOBUF:
        from hushkube.api.codecs.protobuf import decode_protobuf

        return decode_protobuf(data)
    raise _unknown_format(JSON, YAML, PROTOBUF)


def patch_type(media: str) -> PatchType:
    try:
        return PatchType(media)
    except ValueError:
        raise _unknown_format(*PatchType) from None


def decode_patch(data: bytes, how: PatchType) -> object:
    if how != PatchType.APPLY:
        return decode_json(data)
    try:
        return decode_json(data)  # what nearly every client sends, and far quicker to read
    except BadRequest:
        return decode_yaml(data)


def _unknown_format(*accepted: str) -> UnsupportedMediaType:
    return UnsupportedMediaType(
        f"the body of the request was in an unknown format - accepted media types include: {', '.join(accepted)}"
    )
