"""Calls to etcd's JSON gateway, for an address that does not speak gRPC. Earlier releases used it for all."""

from __future__ import annotations

import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import aiohttp

from hushkube.base.clock import Clock
from hushkube.base.http_errors import cause_of
from hushkube.base.trust import Trust
from hushkube.store.etcd import json_form
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.channel import NotEtcd, Refused


class Gateway:
    """Its calls raise Refused, OSError or ValueError, as those over gRPC do."""

    def __init__(self, trust: Trust | None, clock: Clock) -> None:
        self._trust = trust
        self._clock = clock
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def exchange(self, endpoint: str, request: m.Request, token: str, seconds: float) -> m.Reply:
        with _as_os_errors():
            async with self._clock.timeout(seconds), await self._post(endpoint, request, token) as response:
                return json_form.read_reply(await response.read())

    async def watch(
        self, endpoint: str, request: m.Request, token: str, seconds: float, quiet_seconds: float
    ) -> AsyncGenerator[m.Watched | None, None]:
        """Each message, and None after each quiet period."""
        with _as_os_errors():
            async with self._clock.timeout(seconds):
                response = await self._post(endpoint, request, token)
            async with response:
                begun: list[bytes] = []
                while not response.content.at_eof():
                    try:
                        async with self._clock.timeout(quiet_seconds):
                            *ends, rest = (await response.content.readany()).split(b"\n")
                    except TimeoutError:
                        yield None
                        continue
                    for end in ends:
                        yield json_form.read_watched(b"".join([*begun, end]))
                        begun = []
                    begun.append(rest)
                if any(begun):  # an error comes without the end of its line
                    yield json_form.read_watched(b"".join(begun))
        raise ConnectionError("it has ended the watch")

    async def _post(self, endpoint: str, request: m.Request, token: str) -> aiohttp.ClientResponse:
        path, body = json_form.write_request(request)
        url = f"{'http' if self._trust is None else 'https'}://{endpoint}{path}"
        headers = {"Grpc-Metadata-hasleader": "true"}
        if token:
            headers["Authorization"] = token

        async def post(tls: ssl.SSLContext | bool) -> aiohttp.ClientResponse:
            return await self._session.post(url, data=body, headers=headers, allow_redirects=False, ssl=tls)

        response = await (post(False) if self._trust is None else self._trust.connect(post))
        if response.status == 200:
            return response
        async with response:
            raise _refusal(response.status, await response.read())


def _refusal(status: int, body: bytes) -> Exception:
    if status == 404:
        return NotEtcd("it speaks neither gRPC nor etcd's JSON")
    try:
        return Refused(json_form.read_failure(body))
    except ValueError:
        return NotEtcd(f"it does not speak gRPC, and answers etcd's JSON with {status}")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        cause = error.__cause__
        raise cause if isinstance(cause, OSError) else ConnectionError(cause_of(error)) from None
