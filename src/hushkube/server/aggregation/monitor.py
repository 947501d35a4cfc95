"""Asking one extension server whether it answers, and what it serves."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import aiohttp
import msgspec

from hushkube.api.kinds import API_SERVICES, ENDPOINT_SLICES, ENDPOINTS, SERVICES
from hushkube.api.objects import EMPTY, Object, labels_of
from hushkube.api.status import Unavailable
from hushkube.api.wellknown import SERVICE_NAME_LABEL
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.client.credentials import Credentials
from hushkube.client.http import client_over
from hushkube.registry.extensions import Extension, Verdict
from hushkube.registry.registry import Registry
from hushkube.server.aggregation.availability import PASSED, service_fault, stored_verdict
from hushkube.server.aggregation.connections import ExtensionConnector, ExtensionDialer, identity_headers
from hushkube.store.collection import Event

CHECK_SECONDS = 30
"""No event tells that a server has stopped answering, or serves something new, so it is asked this often."""
FIRST_RETRY_SECONDS = 0.25
ANSWER_SECONDS = 5
MAX_DOCUMENT_BYTES = 32 << 20

_AGGREGATOR = User("system:kube-aggregator", (MASTERS, AUTHENTICATED))
_CONTROLLERS = User("system:kube-controller-manager", (MASTERS, AUTHENTICATED))

log = logging.getLogger(__name__)


class _Resource(msgspec.Struct, rename="camel"):
    name: str
    singular_name: str = ""
    namespaced: bool = False
    group: str = ""
    version: str = ""
    kind: str = ""
    verbs: list[str] | None = None
    short_names: list[str] | None = None
    categories: list[str] | None = None


class _ResourceList(msgspec.Struct):
    resources: list[_Resource] | None = None


class _V3Index(msgspec.Struct):
    paths: dict[str, dict[str, str]]


class _Answer(NamedTuple):
    code: int
    body: bytes
    etag: str


class Monitor:
    """Keeps an Extension up to date with its server."""

    def __init__(self, registry: Registry, extension: Extension) -> None:
        self._registry = registry
        self._extension = extension
        self._dialer = ExtensionDialer(registry, extension)
        self._due = asyncio.Event()
        self._v2_etag = ""

    async def run(self) -> None:
        env = self._registry.env
        extension = self._extension
        credentials = Credentials(self._dialer.origin, verify=False)  # the dialer does all of TLS
        async with (
            self._session(_AGGREGATOR) as session,
            client_over(lambda: self._session(_CONTROLLERS), credentials, env) as client,
        ):
            extension.client = client
            with self._listening():
                failures = 0
                while True:
                    self._due.clear()
                    verdict = await self._check(session)
                    failures = failures + 1 if verdict.reason == "FailedDiscoveryCheck" else 0
                    pause = env.backoff(failures, FIRST_RETRY_SECONDS, CHECK_SECONDS) if failures else CHECK_SECONDS
                    with suppress(TimeoutError):
                        async with env.clock.real.timeout(pause):
                            await self._due.wait()

    def _session(self, user: User) -> aiohttp.ClientSession:
        headers = [("Accept", "application/json"), *identity_headers(user)]
        connector = ExtensionConnector(self._dialer)
        return aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout(None))

    @contextmanager
    def _listening(self) -> Iterator[None]:
        """A check is due when the Service or its endpoints change, or the APIService does not say what was found."""

        def service_changed(event: Event) -> None:
            reference = self._extension.spec["service"]
            namespace, name = event.key
            owners = (name, labels_of(event.new or event.old or EMPTY).get(SERVICE_NAME_LABEL))
            if namespace == reference["namespace"] and reference["name"] in owners:
                self._due.set()

        def api_service_changed(event: Event) -> None:
            extension = self._extension
            if event.new is extension.api_service and extension.verdict != stored_verdict(extension.api_service):
                self._due.set()

        store = self._registry.store
        with ExitStack() as stack:
            stack.callback(store[API_SERVICES].listen(api_service_changed))
            for kind in (SERVICES, ENDPOINTS, ENDPOINT_SLICES):
                stack.callback(store[kind].listen(service_changed))
            yield

    async def _check(self, session: aiohttp.ClientSession) -> Verdict:
        extension = self._extension
        verdict = service_fault(self._registry.store, extension.spec["service"])
        resources = None
        if verdict is None:
            try:
                resources = await self._discover(session)
                verdict = PASSED
            except Unavailable as error:
                message = f"failing or missing response from {self._dialer.origin}{extension.root}: {error.message}"
                verdict = Verdict(False, "FailedDiscoveryCheck", message)
        self._registry.catalog.note_check(extension, verdict, resources)
        if verdict.available:
            try:
                await self._read_openapi(session)
            except (Unavailable, ValueError, RecursionError) as error:
                log.debug("cannot read the OpenAPI documents of %s: %s", extension.api_version, error)
        return verdict

    async def _discover(self, session: aiohttp.ClientSession) -> Sequence[Object] | None:
        """None for a server that answers, but not with a list of resources. Upstream calls that available too."""
        answer = await self._get(session, self._extension.root)
        if not 200 <= answer.code < 300:
            raise Unavailable(f"bad status: {answer.code}")
        try:
            listed = msgspec.json.decode(answer.body, type=_ResourceList)
        except (ValueError, RecursionError):
            return None
        return [*map(_entry, listed.resources or ())]

    async def _read_openapi(self, session: aiohttp.ClientSession) -> None:
        extension = self._extension
        v2 = await self._get(session, "/openapi/v2", {"If-None-Match": self._v2_etag} if self._v2_etag else EMPTY)
        if v2.code in (200, 404):
            extension.openapi_v2 = v2.body if v2.code == 200 else b""
            self._v2_etag = v2.etag
        v3 = await self._get(session, "/openapi/v3")
        paths = msgspec.json.decode(v3.body, type=_V3Index).paths if v3.code == 200 else {}
        url = paths.get(extension.root[1:], {}).get("serverRelativeURL", "")
        is_its_own = url.partition("?")[0] == f"/openapi/v3{extension.root}"
        extension.openapi_v3_url = url if is_its_own else ""

    async def _get(self, session: aiohttp.ClientSession, path: str, headers: Mapping[str, str] = EMPTY) -> _Answer:
        try:
            async with (
                self._registry.env.clock.real.timeout(ANSWER_SECONDS),
                session.get(self._dialer.origin + path, headers=headers, allow_redirects=False) as response,
            ):
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_DOCUMENT_BYTES:
                        raise Unavailable(f"its answer is over {MAX_DOCUMENT_BYTES} bytes")
                return _Answer(response.status, bytes(body), response.headers.get("Etag", ""))
        except TimeoutError:
            raise Unavailable(f"no answer within {ANSWER_SECONDS} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Unavailable(str(error) or type(error).__name__) from None


def _entry(resource: _Resource) -> Object:
    """With the fields that every entry of an APIResourceList has, and those of the others that are set."""
    given = {name: value for name, value in msgspec.to_builtins(resource).items() if value}
    return {"name": "", "singularName": "", "namespaced": False, "kind": "", "verbs": [], **given}
