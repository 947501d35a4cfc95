"""Requests, watches and WebSockets to one server, with every failure turned into an ApiError."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import aiohttp
import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, Unavailable
from hushkube.client.kubeconfig import Credentials
from hushkube.env import Env

REQUEST_SECONDS, DIAL_SECONDS, CLOSE_SECONDS = 60, 30, 10
MAX_REQUESTS = 64
"""So many requests are under way at once, and further ones wait. Watches and WebSockets are not counted."""
MAX_PAUSES = 5
"""How often a request is sent again after a 429 that says when to."""


class Wire:
    def __init__(self, session: aiohttp.ClientSession, credentials: Credentials, env: Env) -> None:
        self._session, self._server, self._clock = session, credentials.server, env.clock.real
        self._server_name = credentials.server_name or None
        self._slots = asyncio.Semaphore(MAX_REQUESTS)

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: object = None,
        content_type: str = "application/json",
    ) -> Any:
        content = await self.fetch(
            method, path, query, None if body is None else msgspec.json.encode(body), content_type
        )
        with self._reaching():
            return msgspec.json.decode(content)

    async def fetch(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        data: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        for pauses in range(MAX_PAUSES + 1):
            with self._reaching():
                async with (
                    self._slots,
                    self._clock.timeout(REQUEST_SECONDS),
                    self._open(method, path, query, data, content_type) as response,
                ):
                    content = await response.read()
            if response.ok:
                return bytes(content)
            pause = response.headers.get("Retry-After", "")
            if response.status != 429 or not pause.isdecimal() or pauses == MAX_PAUSES:
                break
            await self._clock.sleep(min(int(pause), REQUEST_SECONDS))
        raise ApiError.from_response(response.status, content)

    async def watch(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[Object, None]:
        """The events of one watch request. An ERROR event is raised."""
        with self._reaching():
            async with self._open("GET", path, {**query, "watch": "true"}, None, "application/json") as response:
                if not response.ok:
                    raise ApiError.from_response(response.status, await response.read())
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, filter(None, lines)):
                        if event["type"] == "ERROR":
                            raise ApiError.from_status(event["object"])
                        yield event

    @asynccontextmanager
    async def websocket(self, path: str, max_bytes: int, *, orderly: bool) -> AsyncIterator[Any]:
        """With `orderly`, leaving the block waits until the server has read what was sent."""
        with self._reaching():
            async with self._clock.timeout(DIAL_SECONDS):
                socket = await self._session.ws_connect(
                    self._server + path, autoping=False, max_msg_size=max_bytes, server_hostname=self._server_name
                )
        patience = 0.0
        try:
            yield socket
            patience = CLOSE_SECONDS if orderly else 0
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):  # a close that is cut short drops the connection
                    await socket.close()

    def _open(
        self, method: str, path: str, query: Mapping[str, str] | None, data: bytes | None, content_type: str
    ) -> Any:
        headers, url = {"Content-Type": content_type}, self._server + path
        return self._session.request(
            method, url, params=query, data=data, headers=headers, server_hostname=self._server_name
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError.from_status(
                {"code": error.status, "message": f"the server answered {error.status}"}
            ) from None
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            raise Unavailable(f"cannot reach {self._server}: {str(error) or 'no answer in time'}") from None
