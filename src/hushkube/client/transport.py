"""Requests, watches and WebSockets to a cluster's current server, with every failure turned into an ApiError."""

from __future__ import annotations

import asyncio
import socket as sockets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import aiohttp
import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, TooManyRequests, Unavailable
from hushkube.base.env import Env
from hushkube.base.http_errors import cause_of
from hushkube.client.credentials import Credentials
from hushkube.client.pauses import MAX_PAUSES, asked_pause
from hushkube.client.servers import Servers

V = TypeVar("V")

REQUEST_SECONDS = 60
DIAL_SECONDS = 30
CLOSE_SECONDS = 10
# A client that knows of another server waits only so long for a WebSocket, and for an answer to begin.
SILENT_DIAL_SECONDS = 4
SILENT_SECONDS = 8
MAX_REQUESTS = 64
"""So many requests are under way at once, and further ones wait. Watches and WebSockets are not counted."""
KEEPALIVE_SECONDS = 30
"""The kernel probes a quiet watch's connection this often, so that no router forgets it, and a dead one ends."""

_Route = tuple[str, str]
"""A method and a path."""


class HttpTransport:
    """One client's connections, with retries after a 429 and failover between servers. It must be closed."""

    def __init__(self, new_session: Callable[[], aiohttp.ClientSession], credentials: Credentials, env: Env) -> None:
        self._clock = env.clock.real
        self.servers = Servers((credentials.server, *credentials.other_servers))
        self.tls = credentials.tls()
        """For new connections. It is replaced when the client's certificate has been renewed."""
        self._server_name = credentials.server_name or None
        self._slots = asyncio.Semaphore(MAX_REQUESTS)
        self._paused: dict[_Route, float] = {}  # until when; kept here, so that it also holds for a caller's own retry
        self._new_session = new_session
        self._session = new_session()
        self._generation = 0  # of `_session`
        self._socket_session = new_session()  # so that a WebSocket never gets a kept connection, which may be frozen

    async def close(self) -> None:
        await self._session.close()
        await self._socket_session.close()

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
        with _reaching(self.servers.current):
            return msgspec.json.decode(content)

    async def fetch(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        data: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        async def attempt(server: str) -> bytes:
            async with (
                self._slots,
                self._clock.timeout(REQUEST_SECONDS),
                await self._open(server, (method, path), query, data, content_type) as response,
            ):
                return await response.read()

        return (await self._with_retries((method, path), attempt))[1]

    async def watch(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[Object, None]:
        """The events of one watch request. An ERROR event is raised."""
        route = ("GET", path)
        options = {**query, "watch": "true"}
        server, response = await self._with_retries(route, lambda server: self._open(server, route, options))
        async with response:
            _keep_alive(response)
            with _reaching(server), self.servers.while_current(server, response.close):
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, filter(None, lines)):
                        if event["type"] == "ERROR":
                            raise ApiError.from_status(event["object"])
                        yield event

    @asynccontextmanager
    async def websocket(self, path: str, max_bytes: int) -> AsyncIterator[Any]:
        """Leaving the block waits until the server has read what was sent."""
        _, socket = await self._dial(path, max_bytes)
        close_seconds = 0
        try:
            yield socket
            close_seconds = CLOSE_SECONDS
        finally:
            await _close(socket, close_seconds)

    @asynccontextmanager
    async def websocket_to_current(self, path: str, max_bytes: int) -> AsyncIterator[Any]:
        """A WebSocket that stays with the current server.

        Its block gets a TimeoutError when the client moves on, and one from the block makes the client replace its
        connections and move on.
        """
        server, socket = await self._dial(path, max_bytes)
        generation = self.servers.generation
        try:
            async with asyncio.timeout(None) as scope:
                with self.servers.while_current(server, lambda: scope.reschedule(0)):
                    yield socket
        except TimeoutError:
            if not scope.expired():
                self.servers.went_silent(generation)
            self.servers.failed(server)
            raise
        finally:
            await _close(socket, 0)

    async def _with_retries(self, route: _Route, attempt: Callable[[str], Awaitable[V]]) -> tuple[str, V]:
        """Only a read is tried on the next server: a write may have happened."""
        pauses = 0
        failures = 0
        while True:
            while route in self._paused and (left := self._paused[route] - self._clock.monotonic()) > 0:
                await self._clock.sleep(left)
            server = self.servers.current
            try:
                with _reaching(server):
                    return server, await attempt(server)
            except TooManyRequests:
                pauses += 1
                if route not in self._paused or pauses > MAX_PAUSES:
                    raise
            except Unavailable:
                self.servers.failed(server)
                failures += 1
                if route[0] != "GET" or failures >= len(self.servers.known):
                    raise

    async def _open(
        self,
        server: str,
        route: _Route,
        query: Mapping[str, str] | None,
        data: bytes | None = None,
        content_type: str = "application/json",
    ) -> aiohttp.ClientResponse:
        await self._replace_connections()
        async with self._clock.timeout(SILENT_SECONDS if len(self.servers.known) > 1 else REQUEST_SECONDS):
            response = await self._session.request(
                route[0],
                server + route[1],
                params=query,
                data=data,
                headers={"Content-Type": content_type},
                ssl=self.tls,
                server_hostname=self._server_name,
            )
            if response.ok:
                return response
            async with response:
                self._note_pause(route, response.status, response.headers)
                raise ApiError.from_response(response.status, await response.read())

    async def _replace_connections(self) -> None:
        """After a silence, this closes the idle ones, and fails the requests that still wait on others."""
        if self._generation != self.servers.generation:
            self._generation = self.servers.generation
            stale = self._session
            self._session = self._new_session()
            await stale.close()

    async def _dial(self, path: str, max_bytes: int) -> tuple[str, Any]:
        async def attempt(server: str) -> Any:
            try:
                async with self._clock.timeout(SILENT_DIAL_SECONDS if len(self.servers.known) > 1 else DIAL_SECONDS):
                    return await self._socket_session.ws_connect(
                        server + path,
                        autoping=False,
                        max_msg_size=max_bytes,
                        ssl=self.tls,
                        server_hostname=self._server_name,
                    )
            except aiohttp.WSServerHandshakeError as error:
                self._note_pause(("GET", path), error.status, error.headers or {})
                status = {"code": error.status, "message": f"the server answered {error.status}"}
                raise ApiError.from_status(status) from None

        return await self._with_retries(("GET", path), attempt)

    def _note_pause(self, route: _Route, code: int, headers: Mapping[str, str]) -> None:
        """After a 503, another server is better than a pause."""
        if code < 429 or (code == 503 and len(self.servers.known) > 1):
            return
        seconds = asked_pause(headers.get("Retry-After"))
        if seconds is None:
            return
        until = max(self._clock.monotonic() + seconds, self._paused.get(route, 0))
        self._paused[route] = until

        def forget() -> None:
            if self._paused.get(route) == until:
                del self._paused[route]

        self._clock.call_later(until - self._clock.monotonic() + 1, forget)


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    if response.connection is None or response.connection.transport is None:
        return
    with suppress(OSError, AttributeError):  # it has closed already, or the system lacks an option
        handle = response.connection.transport.get_extra_info("socket")
        handle.setsockopt(sockets.SOL_SOCKET, sockets.SO_KEEPALIVE, 1)
        handle.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPINTVL, KEEPALIVE_SECONDS)
        handle.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPCNT, 2)
        handle.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_KEEPIDLE, KEEPALIVE_SECONDS)


async def _close(socket: Any, close_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(close_seconds):  # a close that is cut short drops the connection
            await socket.close()


@contextmanager
def _reaching(server: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
        raise Unavailable(f"cannot reach {server}: {cause_of(error)}") from None
