"""Dialling the server's end over the network."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from hushkube.api.status import Forbidden, NotFound
from hushkube.client.http import HttpClient
from hushkube.link.codec import decode_down
from hushkube.link.connection import AgentEnd, Stream
from hushkube.link.messages import (
    LINK_PATH,
    MAX_FRAME_BYTES,
    REPORT_PATH,
    ROOT,
    STREAM_PATH,
    Answer,
    Down,
    Item,
    Outcome,
    Ping,
    Report,
)
from hushkube.link.sockets import LinkSocket, StreamSocket


class WebSocketDialer:
    """The Dialer of an agent that reaches its server over HTTP."""

    def __init__(self, client: HttpClient) -> None:
        self._transport = client.transport

    async def offered(self) -> bool:
        try:
            await self._transport.request("GET", ROOT)
        except NotFound:
            return False
        return True

    @asynccontextmanager
    async def link(self) -> AsyncIterator[AgentEnd]:
        async with AsyncExitStack() as stack:
            try:
                socket = await stack.enter_async_context(
                    self._transport.websocket_to_current(LINK_PATH, MAX_FRAME_BYTES)
                )
            except Forbidden:  # the text of a refused handshake does not reach us
                raise Forbidden("a link is only for a node, or a user who may watch all Secrets", {}) from None
            yield LinkSocket[Down](socket, decode_down, Ping())

    @asynccontextmanager
    async def stream(self, stream_id: str) -> AsyncIterator[Stream]:
        async with self._transport.websocket(f"{STREAM_PATH}/{stream_id}", MAX_FRAME_BYTES) as socket:
            yield StreamSocket(socket)

    async def report(self, items: Sequence[Item]) -> Sequence[Outcome]:
        answer = await self._transport.request("POST", REPORT_PATH, body=Report(1, list(items)))
        return msgspec.convert(answer, Answer).outcomes
