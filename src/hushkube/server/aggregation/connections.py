"""Connections to an extension server, as the front proxy."""

from __future__ import annotations

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote

import aiohttp
from aiohttp.client_proto import ResponseHandler

from hushkube.api.kinds import PODS, SERVICES
from hushkube.api.status import ApiError
from hushkube.auth.identity import User
from hushkube.base.trust import Trust
from hushkube.client.credentials import load_own_certificate
from hushkube.registry import front_proxy
from hushkube.registry.backends import backends_of
from hushkube.registry.extensions import Extension
from hushkube.registry.registry import Registry
from hushkube.streams.connections import ByteStream, unverified_tls

if TYPE_CHECKING:
    from aiohttp.tracing import Trace

T = TypeVar("T")

DIAL_SECONDS = 4


def identity_headers(user: User) -> Iterator[tuple[str, str]]:
    yield front_proxy.USER_HEADER, user.name
    if user.uid:
        yield front_proxy.UID_HEADER, user.uid
    for group in user.groups:
        yield front_proxy.GROUP_HEADER, group
    for key, values in user.extra.items():
        for value in values:
            yield front_proxy.EXTRA_PREFIX + quote(key, safe=""), value


class ExtensionDialer:
    """Opens TLS connections to the Service of an APIService, as that is at the time. Raises OSError."""

    def __init__(self, registry: Registry, extension: Extension) -> None:
        self._registry = registry
        self._extension = extension

    @property
    def server_name(self) -> str:
        """What the server's certificate must name."""
        service = self._extension.spec["service"]
        return f"{service['name']}.{service['namespace']}.svc"

    @property
    def origin(self) -> str:
        return f"https://{self.server_name}:{self._extension.spec['service']['port']}"

    @asynccontextmanager
    async def stream(self) -> AsyncIterator[ByteStream]:
        reader, writer = await self.connect(asyncio.open_connection)
        with closing(writer):
            yield ByteStream(reader, writer)

    async def connect(self, opener: Callable[..., Awaitable[T]]) -> T:
        """`opener` takes the keywords of `loop.create_connection`."""

        async def attempt(tls: ssl.SSLContext) -> T:
            return await opener(**await self._locate(), ssl=tls, server_hostname=self.server_name)

        spec = self._extension.spec
        own = front_proxy.client_pem(self._registry.settings)
        try:
            trust = _trust(spec.get("caBundle", ""), own, verify=not spec.get("insecureSkipTLSVerify"))
        except (ValueError, ssl.SSLError) as error:
            raise ConnectionError(f"unable to load root certificates from its caBundle: {error}") from None
        try:
            async with self._registry.env.clock.real.timeout(DIAL_SECONDS):
                return await trust.connect(attempt)
        except TimeoutError:
            raise ConnectionError(f"no connection within {DIAL_SECONDS} s") from None
        except (ApiError, UnicodeError) as error:
            raise ConnectionError(str(error)) from None

    async def _locate(self) -> dict[str, Any]:
        """A host and a port, or a socket that a pod's node carries."""
        store = self._registry.store
        reference = self._extension.spec["service"]
        namespace = reference["namespace"]
        service = store[SERVICES].get(namespace, reference["name"])
        if service is not None and service["spec"]["type"] == "ExternalName":
            return {"host": service["spec"]["externalName"], "port": reference["port"]}
        backend = self._registry.env.random.choice(backends_of(store, namespace, reference["name"], reference["port"]))
        pod = store[PODS].get(namespace, backend.pod or "")
        pods = self._registry.webhook_client.pod_dialer
        if pod is not None and pods is not None and pods.reaches(pod):
            return {"sock": await pods.dial(namespace, pod["metadata"]["name"], backend.port)}
        return {"host": backend.address, "port": backend.port}


class ExtensionConnector(aiohttp.BaseConnector):
    """Lets aiohttp use a dialer. No connection is kept, so none outlives a change of the Service or of the CA."""

    def __init__(self, dialer: ExtensionDialer) -> None:
        super().__init__(limit=0, force_close=True)
        self._dialer = dialer

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        try:
            _, protocol = await self._dialer.connect(partial(loop.create_connection, partial(ResponseHandler, loop)))
        except OSError as error:
            raise aiohttp.ClientConnectionError(str(error) or type(error).__name__) from None
        return cast(ResponseHandler, protocol)


@lru_cache(maxsize=64)
def _trust(bundle: str, own_pem: str, *, verify: bool) -> Trust:
    trust = Trust(base64.b64decode(bundle) if bundle and verify else None)
    if not verify:
        trust.contexts = [unverified_tls()]
    if own_pem:
        for context in trust.contexts:
            load_own_certificate(context, own_pem)
    return trust
