"""Lets aiohttp use connections that something else makes."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import aiohttp
from aiohttp.client_proto import ResponseHandler

if TYPE_CHECKING:
    from aiohttp.tracing import Trace


class DialingConnector(aiohttp.BaseConnector):
    """It gets each socket from `dial(host, port)`, and speaks TLS on it if the URL asks for that."""

    def __init__(self, dial: Callable[[str, int], Awaitable[socket.socket]]) -> None:
        super().__init__(limit=0)
        self._dial = dial

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        host = req.url.raw_host or ""
        connected = await self._dial(host, req.url.port or 443)
        tls = {"ssl": req.ssl, "server_hostname": req.server_hostname or host} if req.is_ssl() else {}
        protocol = ResponseHandler(loop)
        await loop.create_connection(lambda: protocol, sock=connected, **tls)  # type: ignore[call-overload]
        return protocol
