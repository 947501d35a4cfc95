"""Lets an HTTP client reach pods, whose addresses only their nodes can reach."""

from __future__ import annotations

import asyncio
import ssl
from typing import TYPE_CHECKING

import aiohttp
from aiohttp.client_proto import ResponseHandler

if TYPE_CHECKING:
    from aiohttp.tracing import Trace

    from hushkube.registry.callout import PodDialer


class PodConnector(aiohttp.BaseConnector):
    """The host of a URL is `UID.NAME.NAMESPACE`, so a kept connection is never used for another pod."""

    def __init__(self, pods: PodDialer) -> None:
        super().__init__(limit=0)
        self._pods = pods

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        name, _, namespace = (req.url.raw_host or "").partition(".")[2].rpartition(".")
        assert isinstance(req.ssl, ssl.SSLContext)
        handle, loop = await self._pods.dial(namespace, name, req.url.port or 443), asyncio.get_running_loop()
        _, protocol = await loop.create_connection(
            lambda: ResponseHandler(loop), sock=handle, ssl=req.ssl, server_hostname=req.server_hostname
        )
        return protocol
