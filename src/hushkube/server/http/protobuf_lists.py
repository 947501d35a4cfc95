"""A list for a client that accepts nothing but protobuf."""

from __future__ import annotations

from collections.abc import Iterable

from aiohttp import web

from hushkube.api.codecs.protobuf_writer import envelope_head, list_pieces
from hushkube.api.objects import Object
from hushkube.server.http.bodies import PROTOBUF
from hushkube.server.http.responses import Turn, batched, headers_of


async def respond_protobuf_list(
    request: web.BaseRequest, head: Object, items: Iterable[Object], warnings: Iterable[str], turn: Turn
) -> web.StreamResponse:
    """The envelope begins with the size of the list, so all of it is encoded before any is sent."""
    pieces: list[bytes] = []
    for batch in batched(list_pieces(head, items)):
        if pieces:
            await turn()
        pieces.append(b"".join(batch))
    size = sum(map(len, pieces))
    before = envelope_head(head, size)
    response = web.StreamResponse(headers=headers_of(PROTOBUF, warnings))
    response.content_length = len(before) + size
    await response.prepare(request)
    for piece in (before, *pieces):
        await response.write(piece)
    return response
