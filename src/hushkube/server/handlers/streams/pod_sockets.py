"""A pod's port as a socket of this process, carried over a stream from the pod's node."""

from __future__ import annotations

import asyncio
import socket

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object
from hushkube.api.status import ApiError
from hushkube.link.messages import Connect
from hushkube.server.link.hub import Hub

_Dial = tuple[Object, int, asyncio.Future[socket.socket]]


class PodSockets:
    """Lets the server call a webhook in a pod whose address only the pod's node can reach."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._dials: asyncio.Queue[_Dial] = asyncio.Queue(1024)  # past that, callers wait

    async def run(self) -> None:
        """Owns the tunnels, since a connection is kept for longer than the request that opened it."""
        async with asyncio.TaskGroup() as tunnels:
            while True:
                tunnels.create_task(self._carry(*await self._dials.get()))

    def reaches(self, pod: Object) -> bool:
        return self._hub.reaches(pod["spec"].get("nodeName", ""))

    async def dial(self, namespace: str, name: str, port: int) -> socket.socket:
        opened: asyncio.Future[socket.socket] = asyncio.get_running_loop().create_future()
        await self._dials.put((await self._hub.registry.reads.get(PODS, namespace, name), port, opened))
        return await opened

    async def _carry(self, pod: Object, port: int, opened: asyncio.Future[socket.socket]) -> None:
        from hushkube.server.handlers.streams.nodes import open_stream
        from hushkube.streams.tunnel import carry

        try:
            async with open_stream(self._hub, pod, Connect(port)) as node:
                if not opened.done():
                    near, far = socket.socketpair()
                    opened.set_result(near)
                    await carry(node, far)
        except (ApiError, OSError) as error:
            if not opened.done():
                opened.set_exception(error)
