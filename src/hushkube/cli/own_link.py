"""How the local nodes of one of several servers reach the cluster."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace

from hushkube.api.status import Unavailable
from hushkube.cli.agents import uplink_to
from hushkube.client.credentials import Credentials, server_url
from hushkube.cluster import ControlPlane
from hushkube.link.connection import AgentEnd, Dialer, Stream
from hushkube.link.messages import Item, Outcome
from hushkube.node.settings import Uplink

PATIENCE_SECONDS = 1.0
"""If this server takes longer to hear from etcd, the nodes do not wait for it."""


@asynccontextmanager
async def movable_uplink(plane: ControlPlane, credentials: Credentials) -> AsyncIterator[Uplink]:
    own = credentials.at([credentials.server, server_url(*plane.registry.settings.address)])
    async with uplink_to(own, "hushkube") as uplink:
        yield replace(uplink, dialer=_OwnServerFirst(plane, uplink.dialer))


class _OwnServerFirst:
    """Links through a pipe while this server works, which saves all encoding. Otherwise it dials like any node."""

    def __init__(self, plane: ControlPlane, remote: Dialer) -> None:
        self._plane = plane
        self._remote = remote

    async def offered(self) -> bool:
        return True

    @asynccontextmanager
    async def link(self) -> AsyncIterator[AgentEnd]:
        dialer = self._plane.node_dialer if await self._is_working() else self._remote
        async with dialer.link() as end:
            yield end

    def stream(self, stream_id: str) -> AbstractAsyncContextManager[Stream]:
        local = self._plane.node_dialer
        return (local if local.expects(stream_id) else self._remote).stream(stream_id)

    async def report(self, items: Sequence[Item]) -> Sequence[Outcome]:
        return await self._remote.report(items)

    async def _is_working(self) -> bool:
        if self._plane.hub.is_open:
            with suppress(Unavailable, TimeoutError):
                async with self._plane.registry.env.clock.real.timeout(PATIENCE_SECONDS):
                    await self._plane.registry.store.catch_up()
                return self._plane.hub.is_open
        return False
