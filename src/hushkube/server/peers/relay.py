"""A stream to a node, by way of the server that holds the node's link.

The caller checks that server's certificate against the cluster's CA, and shows the admin's token. Its first frame is
an Open message. All further frames are those of the node's stream.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import msgspec

from hushkube.api.status import ApiError, BadRequest
from hushkube.base.env import Env
from hushkube.base.tasks import race
from hushkube.client.credentials import Credentials, server_url
from hushkube.link import messages as m
from hushkube.link.connection import Closed, Stream
from hushkube.link.sockets import StreamSocket
from hushkube.server.peers.members import Member

RELAY_PATH = f"{m.ROOT}/relay"
SERVER_NAME = "kubernetes.default.svc"
"""Every server's certificate has this name, whatever its address."""


class PeerRelay:
    """Opens a stream to a node through the other server that holds its link."""

    def __init__(self, root_ca: str, admin_token: str, env: Env) -> None:
        self._credentials = Credentials("", root_ca, admin_token, server_name=SERVER_NAME)
        self._env = env

    @asynccontextmanager
    async def dial(self, server: Member, opening: m.Open) -> AsyncIterator[Stream]:
        from hushkube.client.http import connect

        credentials = self._credentials._replace(server=server_url(server.host, server.port))
        async with (
            connect(credentials, self._env, "hushkube-relay") as client,
            client.transport.websocket(RELAY_PATH, m.MAX_FRAME_BYTES) as socket,
        ):
            stream = StreamSocket(socket)
            with suppress(Closed):  # which the caller's first read tells of
                await stream.send(msgspec.json.encode(opening))
            yield stream


async def serve_relay(caller: Stream, open_here: Callable[[m.Open], AbstractAsyncContextManager[Stream]]) -> None:
    with suppress(Closed):
        try:
            async with open_here(_decode_open(await caller.receive())) as node:
                await caller.send(bytes([m.Channel.READY]))
                await race(_copy(node, caller), _copy(caller, node))
        except ApiError as error:
            await caller.send(bytes([m.Channel.STATUS]) + msgspec.json.encode(error.status()))


def _decode_open(frame: bytes) -> m.Open:
    try:
        return msgspec.json.decode(frame, type=m.Open)
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"a relay must begin with an Open message: {error}") from None


async def _copy(source: Stream, sink: Stream) -> None:
    """Ends only with the source, since a sink that has closed may have left frames for the other direction."""
    with suppress(Closed):
        while True:
            frame = await source.receive()
            with suppress(Closed):
                await sink.send(frame)
