"""Calls to etcd, on one member until that one fails."""

from __future__ import annotations

import asyncio
import errno
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.status import TooLarge, Unavailable
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.http_errors import cause_of
from hushkube.base.trust import Trust
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.channel import Call, Channel, NotEtcd, NotGrpc, Refused, header_block
from hushkube.store.etcd.settings import EtcdSettings
from hushkube.store.log import Compacted, Full

if TYPE_CHECKING:
    from hushkube.store.etcd.gateway import Gateway

CALL_SECONDS = 2.0
"""After this long without an answer, the next member is asked. etcd elects a new leader in less."""
BULK_SECONDS = 30.0
"""The same for calls that read or write much."""
LOGIN_SECONDS = 5.0
"""The same for checking a password, which is slow by design."""
OUTAGE_SECONDS = 4.0
"""Once calls have failed for this long, etcd counts as lost, and each call gets a single try."""
PAUSE_SECONDS = 0.1
QUIET_SECONDS = 1.0
DENIED_SECONDS = 1.0
"""A password that etcd has refused is not offered again for this long."""

_BROKEN = (OSError, ValueError)
_NO_VALID_TOKEN = ("user name is empty", "invalid auth token", "revision in header is old", "auth store is old")


class NoAnswer(Exception):
    """One try has failed. If it was a write, that may have happened, or may yet."""


class Denied(Unavailable):
    """etcd does not let this server in. Nothing was written."""


class _NeedsLogin(Denied):
    pass


class _NeedsNoLogin(Denied):
    pass


@asynccontextmanager
async def open_client(settings: EtcdSettings, clock: Clock) -> AsyncIterator[EtcdClient]:
    client = EtcdClient(settings, clock)
    try:
        yield client
    finally:
        await client.close()


class EtcdClient:
    """A client of etcd's v3 API, which fails over from member to member and logs in whenever etcd asks.

    It speaks gRPC. An address that does not is asked in JSON, until that fails too.
    """

    def __init__(self, settings: EtcdSettings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.revision = 0
        """The highest of etcd's revisions that any answer has shown."""
        self._channel: Channel | None = None
        self._connecting = asyncio.Lock()
        self._failovers = 0
        self._failing_since: float | None = None
        self._trust = _trust(settings, "h2")
        self._gateway: Gateway | None = None
        self._without_grpc: set[str] = set()
        self._token = ""
        self._logging_in = asyncio.Lock()
        self._denial = ""
        self._denied_until = 0.0
        self._headers: dict[tuple[str, str], bytes] = {}  # by method and token

    async def close(self) -> None:
        if self._channel is not None:
            self._channel.close(ConnectionError("the client was closed"))
        if self._gateway is not None:
            await self._gateway.close()

    async def call(self, request: m.Request, seconds: float = CALL_SECONDS) -> m.Reply:
        """For what can safely happen twice. Raises Unavailable once etcd counts as lost."""
        while True:
            try:
                return await self.try_once(request, seconds)
            except NoAnswer as error:
                if self.clock.monotonic() - (self._failing_since or 0) >= OUTAGE_SECONDS:
                    raise Unavailable(f"etcd cannot be reached: {error}", {"retryAfterSeconds": 1}) from None
            await self.clock.sleep(PAUSE_SECONDS)

    async def try_once(self, request: m.Request, seconds: float = CALL_SECONDS) -> m.Reply:
        token = self._token
        try:
            return await self._exchange(request, token, seconds)
        except _NeedsLogin:
            if self.settings.user is None:
                raise
        await self._log_in(self.settings.user, token)
        return await self._exchange(request, self._token, seconds)

    async def watch(self, key: bytes, end: bytes, start: int) -> AsyncGenerator[list[m.EtcdEvent], None]:
        """The events from a revision on, and an empty list after each quiet period. Raises NoAnswer or Compacted."""
        failovers = self._failovers
        watch = self._watch_in_json if self._endpoint(failovers) in self._without_grpc else self._watch_in_grpc
        try:
            async with aclosing(watch(m.watch(key, end, start), start)) as batches:
                async for events in batches:
                    yield events
                    if self._failovers != failovers:
                        break  # calls have failed on this member, so its silence would mean nothing
        except (*_BROKEN, Refused) as error:
            raise self._fail_over(failovers, error) from None
        raise NoAnswer("its member has been given up")

    def move_on(self) -> None:
        """To a new connection, and to the next member if there are several."""
        self._failovers += 1
        if self._channel is not None:
            self._channel.retire()

    async def _watch_in_grpc(self, request: m.Request, start: int) -> AsyncGenerator[list[m.EtcdEvent], None]:
        channel = await self._connect(CALL_SECONDS)
        call = channel.start(self._headers_for(request.method, self._token), request.body, is_unary=False)
        try:
            while True:
                events = [event for message in call.take() for event in _events(m.read_watched(message), start)]
                if events:
                    yield events
                elif call.has_ended:
                    raise call.error or ConnectionError("it has ended the watch")
                elif not await self._arrives(channel, call, QUIET_SECONDS):
                    yield []
        finally:
            channel.end(call)

    async def _watch_in_json(self, request: m.Request, start: int) -> AsyncGenerator[list[m.EtcdEvent], None]:
        endpoint = self._endpoint(self._failovers)
        watch = self._open_gateway().watch(endpoint, request, self._token, CALL_SECONDS, QUIET_SECONDS)
        async with aclosing(watch) as messages:
            async for watched in messages:
                if watched is None:
                    yield []
                elif events := _events(watched, start):
                    yield events

    async def _exchange(self, request: m.Request, token: str, seconds: float) -> m.Reply:
        failovers = self._failovers
        endpoint = self._endpoint(failovers)
        try:
            if endpoint in self._without_grpc:
                reply = await self._open_gateway().exchange(endpoint, request, token, seconds)
            else:
                reply = await self._exchange_in_grpc(request, token, seconds)
        except Refused as error:
            raise _refusal(self.settings, str(error), bool(token)) or self._fail_over(failovers, error) from None
        except _BROKEN as error:
            raise self._fail_over(failovers, error) from None
        self._failing_since = None
        self.revision = max(self.revision, reply.revision)
        return reply

    async def _exchange_in_grpc(self, request: m.Request, token: str, seconds: float) -> m.Reply:
        channel = self._channel
        if channel is None or not channel.is_usable:
            channel = await self._connect(seconds)
        call = channel.start(self._headers_for(request.method, token), request.body, is_unary=True)
        timer = self.clock.call_later(seconds, lambda: channel.end(call, TimeoutError()))
        try:
            while not call.has_ended:
                await channel.arrival(call)
        finally:
            timer.cancel()
            channel.end(call)
        if call.error is not None:
            raise call.error
        [answer] = call.take()
        return m.read_reply(request.method, answer)

    def _open_gateway(self) -> Gateway:
        if self._gateway is None:
            from hushkube.store.etcd.gateway import Gateway

            self._gateway = Gateway(_trust(self.settings, "http/1.1"), self.clock)
        return self._gateway

    async def _arrives(self, channel: Channel, call: Call, seconds: float) -> bool:
        timer = self.clock.call_later(seconds, lambda: call.wake(TimeoutError()))
        try:
            await channel.arrival(call)
        except TimeoutError:
            return False
        finally:
            timer.cancel()
        return True

    async def _log_in(self, user: str, refused_token: str) -> None:
        """Of the calls that find a token refused, only the first asks for another."""
        failovers = self._failovers
        async with self._logging_in:
            if self._token != refused_token:
                return
            if self._failovers != failovers:
                raise NoAnswer(f"{self._endpoint(failovers)}: no answer to a login")
            if self.clock.monotonic() < self._denied_until:
                raise Denied(self._denial)
            try:
                password = self.settings.read_password()
            except OSError as error:
                raise Denied(f"cannot read etcd's password from {error.filename}: {error.strerror}") from None
            try:
                self._token = (await self._exchange(m.authenticate(user, password), "", LOGIN_SECONDS)).token
            except _NeedsNoLogin:
                self._token = ""
            except Denied as error:
                self._denial = error.message
                self._denied_until = self.clock.monotonic() + DENIED_SECONDS
                raise
            self._headers.clear()

    def _headers_for(self, method: str, token: str) -> bytes:
        if (method, token) not in self._headers:
            headers = {
                ":method": "POST",
                ":scheme": "https" if self.settings.uses_tls else "http",
                ":path": f"/etcdserverpb.{method}",
                ":authority": self._endpoint(self._failovers),
                "content-type": "application/grpc",
                "te": "trailers",
                "hasleader": "true",  # a member that is cut off from its leader then refuses calls and ends watches
            }
            self._headers[method, token] = header_block({**headers, "token": token} if token else headers)
        return self._headers[method, token]

    async def _connect(self, seconds: float) -> Channel:
        failovers = self._failovers
        host, _, port = self._endpoint(failovers).rpartition(":")

        async def dial(tls: ssl.SSLContext | None) -> Channel:
            loop = asyncio.get_running_loop()
            return (await loop.create_connection(Channel, host.strip("[]"), int(port), ssl=tls))[1]

        async with self.clock.timeout(seconds), self._connecting:
            if self._failovers == failovers and (self._channel is None or not self._channel.is_usable):
                self._channel = await (dial(None) if self._trust is None else self._trust.connect(dial))
                self._headers.clear()
                if self._failovers != failovers:
                    self._channel.retire()
        if self._channel is None or not self._channel.is_usable:
            raise ConnectionError("it has closed the connection")
        return self._channel

    def _fail_over(self, failovers: int, error: Exception) -> NoAnswer:
        """Of the calls that fail on one member, only the first moves on to the next."""
        if self._failing_since is None:
            self._failing_since = self.clock.monotonic()
        if isinstance(error, ssl.SSLError) and "no application protocol" in str(error):  # it has refused HTTP/2
            error = NotGrpc()
        if self._failovers == failovers:
            self.move_on()
            if isinstance(error, NotGrpc):
                self._without_grpc.add(self._endpoint(failovers))
            else:
                self._without_grpc.discard(self._endpoint(failovers))
        advice = "" if self.revision else _advice(self.settings, error)
        return NoAnswer(f"{self._endpoint(failovers)}: {cause_of(error).rstrip('.')}{advice and '. '}{advice}")

    def _endpoint(self, failovers: int) -> str:
        return self.settings.endpoints[failovers % len(self.settings.endpoints)]


def _events(watched: m.Watched, start: int) -> list[m.EtcdEvent]:
    if watched.compact_revision:
        raise Compacted(start)
    if watched.is_cancelled:
        raise Refused(watched.reason or "it has cancelled the watch")
    return watched.events


def _refusal(settings: EtcdSettings, message: str, has_token: bool) -> Exception | None:
    """None if another member may do better. Causes share gRPC codes, so their words tell them apart."""
    if "has been compacted" in message:
        return Compacted(message)
    if "database space exceeded" in message:
        return Full("etcd is out of space (NOSPACE): compact and defragment it, then disarm its alarm")
    if "request is too large" in message or "larger than max" in message:
        return TooLarge("the object is larger than etcd takes: see its --max-request-bytes")
    if "authentication failed" in message:
        return Denied(f"etcd has no user {settings.user!r}, or the password is wrong")
    if "authentication is not enabled" in message:
        return _NeedsNoLogin(message)
    if "permission denied" in message:
        who = "the client certificate's user" if settings.user is None else f"the user {settings.user!r}"
        cure = f"give it a role with `etcdctl role grant-permission ROLE --prefix readwrite /{settings.name}/`"
        return (Denied if has_token else _NeedsLogin)(f"etcd denies {who} permission: {cure}")
    if any(words in message for words in _NO_VALID_TOKEN):
        if settings.user is None:
            return _NeedsLogin("etcd asks for a user: give --etcd-user and --etcd-password-file")
        return _NeedsLogin(f"etcd does not take the token that it gave to {settings.user!r}: {message}")
    return None


def _advice(settings: EtcdSettings, error: Exception) -> str:
    """For an etcd that has never answered. A refused handshake mostly shows only as a connection that was closed."""
    if isinstance(error, NotEtcd):
        return "Give the port on which etcd 3.4 or later serves etcdctl"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "Check --etcd-cafile, and give an address that the certificate names"
    if isinstance(error, TimeoutError | Refused) or (isinstance(error, OSError) and error.errno == errno.ECONNREFUSED):
        return "Check the address, and that most of etcd's members are running"
    if not settings.uses_tls:
        return "If it uses TLS, give --etcd-cafile"
    if settings.cert_file is None:
        return "If it asks for a client certificate, give --etcd-certfile and --etcd-keyfile"
    return "Check that it uses TLS and trusts --etcd-certfile"


def _trust(settings: EtcdSettings, protocol: str) -> Trust | None:
    if not settings.uses_tls:
        return None
    try:
        trust = Trust(None if settings.ca_file is None else Path(settings.ca_file).read_bytes())
    except (OSError, ValueError) as error:
        raise FatalError(f"cannot use {settings.ca_file} as etcd's CA: {error}") from None
    try:
        for context in trust.contexts:
            context.set_alpn_protocols([protocol])
            if settings.cert_file is not None:
                context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = f"{settings.cert_file} and {settings.key_file}"
        raise FatalError(f"cannot use {files} as a certificate and its key: {error}") from None
    return trust
