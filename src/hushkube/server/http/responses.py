"""Turning answers and errors into HTTP."""

from __future__ import annotations

import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar, cast

import msgspec
from aiohttp import web
from multidict import CIMultiDict

from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.server.http.answer import CACHE_CONTROL, Answer, Response
from hushkube.server.http.bodies import JSON, PROTOBUF, YAML
from hushkube.server.http.negotiation import status_media

PIECE_BYTES = 128 << 10
"""Long answers are made and sent in pieces of about this size, and the loop is free between them."""
BATCH_BYTES = 32 << 10
"""Smaller for a watch, since one user may have thousands, and each that is not read holds a few of these."""
GROUP_ITEMS = 8
"""So many objects are encoded in one call, at most. The size of one says little about that of the next."""
# A list within both of these is sent whole.
SHORT_LIST_ITEMS = 250
SHORT_LIST_BYTES = 1 << 20
GZIP_FROM_BYTES = 128 << 10
MAX_WHOLE_WARNINGS_BYTES = 4 << 10
MAX_WARNING_LENGTH = 512
"""Each warning is cut to this only if all of them together are over the bytes above."""

Line = TypeVar("Line", bytes, memoryview)
Turn = Callable[[], Awaitable[None]]


def respond(
    request: web.BaseRequest, body: object, code: int = 200, media: str = JSON, warnings: Iterable[str] = ()
) -> Answer:
    data = _encoded(body, media)
    if "pretty=true" in request.query_string and media not in (YAML, PROTOBUF):
        data = msgspec.json.format(data, indent=2)
    headers = _warning_headers(warnings) if warnings else []
    if len(data) >= GZIP_FROM_BYTES and _takes_gzip(request):
        data = zlib.compress(data, 1, wbits=31)
        headers.append(("Content-Encoding", "gzip"))
    return Answer(code, media, data, headers)


def _encoded(body: object, media: str) -> bytes:
    if media == PROTOBUF:
        from hushkube.api.codecs.protobuf_writer import encode_protobuf

        return encode_protobuf(cast(Object, body))
    data = msgspec.json.encode(body)
    return _as_yaml(data) if media == YAML else data


def headers_of(media: str, warnings: Iterable[str]) -> CIMultiDict[str]:
    """For an answer that streams."""
    return CIMultiDict([("Content-Type", media), ("Cache-Control", CACHE_CONTROL), *_warning_headers(warnings)])


def _warning_headers(warnings: Iterable[str]) -> list[tuple[str, str]]:
    return [("Warning", f'299 - "{_quoted(warning)}"') for warning in _fitted(list(warnings))]


def respond_error(request: web.BaseRequest, error: ApiError, warnings: Iterable[str] = ()) -> Answer:
    response = respond(request, error.status(), error.code, status_media(request.headers.get("Accept", "")), warnings)
    pause = (error.details or {}).get("retryAfterSeconds")
    if isinstance(pause, int):
        response.headers = [*response.headers, ("Retry-After", str(pause))]
    return response


def respond_text(text: str, code: int = 200) -> web.Response:
    return web.Response(text=text, status=code, headers={"X-Content-Type-Options": "nosniff"})


def batched(lines: Iterable[Line], at_least: int = BATCH_BYTES) -> Iterator[list[Line]]:
    """The lines in pieces. Each line is made only when its piece is asked for."""
    batch = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if size >= at_least:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class ListAnswer(NamedTuple):
    """A list that is encoded piece by piece. `field` names the array that follows `head`."""

    head: Object
    field: str
    objects: Sequence[Object]
    encode: Callable[[Sequence[Object]], bytes]
    """Gives the JSON array of some of the objects."""

    def pieces(self) -> Iterator[bytes]:
        """The items without brackets."""
        return map(b",".join, batched(self._groups(), PIECE_BYTES))

    def _groups(self) -> Iterator[memoryview]:
        """Groups begin at multiples of their size, so that like lists fall into the same ones."""
        first = 0
        are_small = False
        while first < len(self.objects):
            count = GROUP_ITEMS if are_small and not first % GROUP_ITEMS else 1
            group = self.encode(self.objects[first : first + count])
            yield memoryview(group)[1:-1]
            first += count
            are_small = len(group) * GROUP_ITEMS <= count * PIECE_BYTES


async def respond_list(
    request: web.BaseRequest, answer: ListAnswer, media: str, warnings: Iterable[str], turn: Turn
) -> Response:
    """`turn` is awaited between pieces."""
    if media == YAML and answer.objects:
        return await _stream_yaml(request, answer, warnings, turn)
    made: list[bytes] = []
    pieces = answer.pieces()
    size = 0
    while len(answer.objects) <= SHORT_LIST_ITEMS and size <= SHORT_LIST_BYTES:
        piece = next(pieces, None)
        if piece is None:
            items = msgspec.Raw(b"[%b]" % b",".join(made))
            return respond(request, {**answer.head, answer.field: items}, media=media, warnings=warnings)
        made.append(piece)
        size += len(piece)
        if size > PIECE_BYTES:
            await turn()
    response = web.StreamResponse(headers=headers_of(JSON, warnings))
    packer = zlib.compressobj(1, wbits=31) if _takes_gzip(request) else None
    if packer:
        response.headers["Content-Encoding"] = "gzip"
    await response.prepare(request)
    before = b'%b,"%b":[' % (msgspec.json.encode(answer.head)[:-1], answer.field.encode())
    for piece in chain(made, pieces):
        await _write_in_slices(response, packer.compress(before + piece) if packer else before + piece)
        before = b","
        await turn()
    await response.write_eof(packer.compress(b"]}") + packer.flush() if packer else b"]}")
    return response


async def _write_in_slices(response: web.StreamResponse, data: bytes) -> None:
    """A connection's TLS buffer grows to the largest write, and stays so for as long as the connection lasts."""
    for first in range(0, len(data), BATCH_BYTES):
        await response.write(memoryview(data)[first : first + BATCH_BYTES])


async def _stream_yaml(
    request: web.BaseRequest, answer: ListAnswer, warnings: Iterable[str], turn: Turn
) -> web.StreamResponse:
    """One object takes milliseconds to write as YAML, so each is a piece."""
    response = web.StreamResponse(headers=headers_of(YAML, warnings))
    await response.prepare(request)
    await response.write(_as_yaml(msgspec.json.encode(answer.head)) + f"{answer.field}:\n".encode())
    for obj in answer.objects:
        await response.write(_as_yaml(answer.encode([obj])))
        await turn()
    return response


def _as_yaml(data: bytes) -> bytes:
    return msgspec.yaml.encode(msgspec.json.decode(data))  # from JSON, or shared parts would become anchors


def _takes_gzip(request: web.BaseRequest) -> bool:
    return "gzip" in request.headers.get("Accept-Encoding", "")


def _fitted(warnings: list[str]) -> list[str]:
    if sum(len(warning.encode(errors="replace")) for warning in warnings) <= MAX_WHOLE_WARNINGS_BYTES:
        return warnings
    return [warning[:MAX_WARNING_LENGTH] for warning in warnings]


def _quoted(text: str) -> str:
    """Users' text inside a header's quoted string."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    return plain.replace("\\", "\\\\").replace('"', '\\"')
