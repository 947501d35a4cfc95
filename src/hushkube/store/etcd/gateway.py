"""Calls to etcd's JSON gateway, on one member until that one fails."""

from __future__ import annotations

import errno
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import msgspec

from hushkube.api.status import InternalError, TooLarge, Unavailable
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.http_errors import cause_of
from hushkube.base.trust import Trust
from hushkube.store.etcd.messages import EtcdEvent, Failure, Reply, Request, WatchLine
from hushkube.store.etcd.settings import EtcdSettings
from hushkube.store.log import Compacted

CALL_SECONDS = 2.0
"""After this long without an answer, the next member is asked. etcd elects a new leader in less."""
BULK_SECONDS = 30.0
"""The same for calls that read or write much."""
OUTAGE_SECONDS = 4.0
"""Once calls have failed for this long, etcd counts as lost, and each call gets a single try."""
PAUSE_SECONDS = 0.1
QUIET_SECONDS = 1.0

_REPLY = msgspec.json.Decoder(Reply, strict=False)
_LINE = msgspec.json.Decoder(WatchLine, strict=False)
_BROKEN = (aiohttp.ClientError, OSError, msgspec.DecodeError)


class NoAnswer(Exception):
    """One try has failed. If it was a write, that may have happened, or may yet."""


class _NoGateway(NoAnswer):
    pass


class Full(InternalError):
    """etcd has run out of space. The write that took the last of it is refused, and happens all the same."""


@asynccontextmanager
async def open_gateway(settings: EtcdSettings, clock: Clock) -> AsyncIterator[Gateway]:
    connector = aiohttp.TCPConnector(limit=0)
    timeout = aiohttp.ClientTimeout()
    cookies = aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, cookie_jar=cookies) as session:
        yield Gateway(session, settings, clock)


class Gateway:
    """A client of etcd's v3 JSON API, which fails over from member to member."""

    def __init__(self, session: aiohttp.ClientSession, settings: EtcdSettings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.revision = 0
        """The highest of etcd's revisions that any answer has shown."""
        self._session = session
        self._failovers = 0
        self._failing_since: float | None = None
        self._trust = _trust(settings) if settings.uses_tls else None

    async def call(self, method: str, request: Request, seconds: float = CALL_SECONDS) -> Reply:
        """For what can safely happen twice. Raises Unavailable once etcd counts as lost."""
        while True:
            try:
                return await self.try_once(method, request, seconds)
            except NoAnswer as error:
                if self.clock.monotonic() - (self._failing_since or 0) >= OUTAGE_SECONDS:
                    raise Unavailable(f"etcd cannot be reached: {error}", {"retryAfterSeconds": 1}) from None
            await self.clock.sleep(PAUSE_SECONDS)

    async def try_once(self, method: str, request: Request, seconds: float = CALL_SECONDS) -> Reply:
        failovers = self._failovers
        try:
            async with self.clock.timeout(seconds), await self._post(f"kv/{method}", request) as response:
                content = await response.read()
            if not response.ok:
                raise _refusal(response.status, content)
            reply = _REPLY.decode(content)
        except (*_BROKEN, NoAnswer) as error:
            raise self._fail_over(failovers, error) from None
        self._failing_since = None
        self.revision = max(self.revision, reply.header.revision)
        return reply

    async def watch(self, keys: Request, start: int) -> AsyncGenerator[list[EtcdEvent], None]:
        """The events from a revision on, and an empty list after each quiet period. Raises NoAnswer or Compacted."""
        request: Request = {"create_request": {**keys, "start_revision": start, "fragment": True}}
        failovers = self._failovers
        try:
            async with self.clock.timeout(CALL_SECONDS):
                response = await self._post("watch", request)
            async with response:
                async for line in self._lines(response):
                    if not line and self._failovers != failovers:
                        break  # calls have failed on this member, so its silence means nothing
                    yield _events(line, start) if line else []
        except _BROKEN as error:
            raise NoAnswer(str(error)) from None
        raise NoAnswer("the watch was closed")

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        begun: list[bytes] = []
        while not response.content.at_eof():
            try:
                async with self.clock.timeout(QUIET_SECONDS):
                    *ends, rest = (await response.content.readany()).split(b"\n")
            except TimeoutError:
                yield b""
                continue
            for end in ends:
                yield b"".join([*begun, end])
                begun = []
            begun.append(rest)

    def _fail_over(self, failovers: int, error: Exception) -> NoAnswer:
        """Of the calls that fail on one member, only the first moves on to the next."""
        if self._failing_since is None:
            self._failing_since = self.clock.monotonic()
        self._failovers = max(self._failovers, failovers + 1)
        advice = "" if self.revision else _advice(self.settings, error)
        return NoAnswer(f"{self._endpoint(failovers)}: {cause_of(error).rstrip('.')}{advice and '. '}{advice}")

    def _endpoint(self, failovers: int) -> str:
        return self.settings.endpoints[failovers % len(self.settings.endpoints)]

    async def _post(self, path: str, request: Request) -> aiohttp.ClientResponse:
        url = f"{'https' if self.settings.uses_tls else 'http'}://{self._endpoint(self._failovers)}/v3/{path}"
        data = msgspec.json.encode(request)

        async def post(tls: ssl.SSLContext | bool) -> aiohttp.ClientResponse:
            return await self._session.post(url, data=data, allow_redirects=False, ssl=tls)

        return await (post(False) if self._trust is None else self._trust.connect(post))


def _events(line: bytes, start: int) -> list[EtcdEvent]:
    watched = _LINE.decode(line).result
    if watched is not None and watched.compact_revision:
        raise Compacted(start)
    if watched is None or watched.canceled:
        raise NoAnswer(line[:200].decode(errors="replace"))
    return watched.events


def _refusal(status: int, content: bytes) -> Exception:
    """Several causes share a gRPC code, so they are told apart by their words, as etcd's own client does."""
    try:
        message = msgspec.json.decode(content, type=Failure).message
    except msgspec.DecodeError:
        message = content[:200].decode(errors="replace").strip()
    if "has been compacted" in message:
        return Compacted(message)
    if "database space exceeded" in message:
        return Full("etcd is out of space (NOSPACE): compact and defragment it, then disarm its alarm")
    if "request is too large" in message or "larger than max" in message:
        return TooLarge("the object is larger than etcd takes: see its --max-request-bytes")
    if status == 404:
        return _NoGateway("it has no v3 JSON gateway")
    return NoAnswer(f"it answered {status}: {message}")


def _advice(settings: EtcdSettings, error: Exception) -> str:
    """For an etcd that has never answered. A refused handshake mostly shows only as a connection that was closed."""
    if isinstance(error, _NoGateway):
        return "Give the client port of etcd 3.4 or later, with enable-grpc-gateway on"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "Check --etcd-cafile, and give an address that the certificate names"
    if isinstance(error, TimeoutError) or (isinstance(error, OSError) and error.errno == errno.ECONNREFUSED):
        return "Check the address, and that most of etcd's members are running"
    if not settings.uses_tls:
        return "If it uses TLS, give --etcd-cafile"
    if settings.cert_file is None:
        return "If it asks for a client certificate, give --etcd-certfile and --etcd-keyfile"
    return "Check that it uses TLS and trusts --etcd-certfile, and that its own certificate allows clientAuth too"


def _trust(settings: EtcdSettings) -> Trust:
    try:
        trust = Trust(None if settings.ca_file is None else Path(settings.ca_file).read_bytes())
    except (OSError, ValueError) as error:
        raise FatalError(f"cannot use {settings.ca_file} as etcd's CA: {error}") from None
    try:
        if settings.cert_file is not None:
            for context in trust.contexts:
                context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = f"{settings.cert_file} and {settings.key_file}"
        raise FatalError(f"cannot use {files} as a certificate and its key: {error}") from None
    return trust
