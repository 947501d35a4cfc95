"""The client's end of logs, exec, attach and port-forward, against a kubelet or a container runtime."""

from __future__ import annotations

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager
from urllib.parse import urlsplit

import h11

from hushkube.api.status import ApiError, InternalError, Unavailable
from hushkube.link.connection import Closed, Stream
from hushkube.link.messages import Channel, Exec
from hushkube.streams.connections import ByteStream, HttpExchange
from hushkube.streams.frames import COMMAND_PROTOCOL, PORT_PROTOCOL, SPDY_TYPES, SUCCESS, status_frame
from hushkube.streams.spdy import Accepted, Data, Frames, Reset

DIAL_SECONDS = 15
"""For the connection, and again for the answer."""


@asynccontextmanager
async def dial(url: str, tls: ssl.SSLContext | None) -> AsyncIterator[ByteStream]:
    parts = urlsplit(url)
    secure = url.startswith("https:")
    with _reaching(url):
        async with asyncio.timeout(DIAL_SECONDS):
            reader, writer = await asyncio.open_connection(
                parts.hostname, parts.port or (443 if secure else 80), ssl=(tls or True) if secure else None
            )
    with closing(writer):
        yield ByteStream(reader, writer)


@asynccontextmanager
async def dial_log(url: str, tls: ssl.SSLContext | None = None) -> AsyncIterator[Stream]:
    async with dial(url, tls) as connection:
        with _reaching(url):  # with no time limit, since a kubelet holds back its headers until the log has a line
            exchange = await _ask(connection, "GET", url, {}, 200)
        yield _Log(exchange)


async def download(url: str, tls: ssl.SSLContext | None, limit: int) -> bytes:
    """The body of the answer to a GET, which may have at most `limit` bytes."""
    body = bytearray()
    async with dial(url, tls) as connection:
        with _reaching(url):
            exchange = await _ask(connection, "GET", url, {}, 200)
            while data := await exchange.read():
                body += data
                if len(body) > limit:
                    raise InternalError(f"{urlsplit(url).netloc} answered with more than {limit} bytes")
    return bytes(body)


@asynccontextmanager
async def dial_command(url: str, wanted: Exec, tls: ssl.SSLContext | None = None) -> AsyncIterator[Stream]:
    """`url` runs or attaches to a command. Of `wanted`, only the choice of channels counts."""
    used = {
        "error": True,
        "stdin": wanted.stdin,
        "stdout": wanted.stdout,
        "stderr": wanted.stderr and not wanted.tty,
        "resize": wanted.tty,
    }
    async with dial(url, tls) as connection:
        channels = _Channels(connection)
        streams = {SPDY_TYPES[name]: {"streamtype": name} for name in used if used[name]}
        await channels.open(url, COMMAND_PROTOCOL, streams)
        yield channels


@asynccontextmanager
async def dial_port(url: str, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[Stream]:
    """One connection to a port. If nothing listens there, the first frame is a failure."""
    named = {"port": str(port), "requestid": "0"}
    async with dial(url, tls) as connection:
        channels = _PortChannels(connection)
        streams = {Channel.STATUS: {**named, "streamtype": "error"}, Channel.STDOUT: {**named, "streamtype": "data"}}
        await channels.open(url, PORT_PROTOCOL, streams)
        yield channels


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, Closed, h11.ProtocolError) as error:
        why = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else "it closed the connection")
        raise Unavailable(f"error dialing backend {urlsplit(url).netloc}: {why}") from None


async def _ask(connection: ByteStream, method: str, url: str, headers: Mapping[str, str], code: int) -> HttpExchange:
    parts = urlsplit(url)
    exchange = HttpExchange(connection)
    target = parts.path + (f"?{parts.query}" if parts.query else "")
    fields = [("Host", parts.netloc), ("Content-Length", "0"), *headers.items()]
    await exchange.send(h11.Request(method=method, target=target, headers=fields), h11.EndOfMessage())
    answered = (await exchange.head()).status_code
    if answered == code:
        return exchange
    text = (await exchange.read()).decode(errors="replace").strip()
    if answered in (400, 404):
        raise ApiError.from_status({"code": answered, "message": text})
    raise InternalError(f"{parts.netloc} answered {answered}: {text}")  # a 401 there is not about our own client


class _Log:
    def __init__(self, exchange: HttpExchange) -> None:
        self._exchange = exchange

    async def send(self, frame: bytes, /) -> None:
        raise Closed

    async def receive(self) -> bytes:
        try:
            data = await self._exchange.read()
        except h11.ProtocolError as error:
            raise Closed from error
        return bytes([Channel.STDOUT]) + data if data else status_frame(SUCCESS)


class _Channels:
    """One SPDY stream for each channel. Frames are read in the order in which they came, so the status is the last."""

    def __init__(self, connection: ByteStream) -> None:
        self._connection = connection
        self._frames = Frames(connection)
        self._numbers: dict[int, int] = {}  # by channel, of the streams that can be written
        self._channels: dict[int, Channel] = {}
        self._early: deque[Data] = deque(maxlen=64)  # a peer writes nothing before it has accepted its last stream

    async def open(self, url: str, protocol: str, streams: Mapping[Channel, Mapping[str, str]]) -> None:
        upgrade = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": protocol}
        with _reaching(url):
            async with asyncio.timeout(DIAL_SECONDS):
                await _ask(self._connection, "POST", url, upgrade, 101)
                for index, (channel, headers) in enumerate(streams.items()):
                    number = 2 * index + 1  # a client's streams have odd numbers
                    self._numbers[channel] = number
                    self._channels[number] = channel
                    await self._frames.open(number, headers)
                    await self._until_accepted()

    async def send(self, frame: bytes, /) -> None:
        if frame[0] == Channel.CLOSE:
            if len(frame) > 1 and frame[1] in self._numbers:
                await self._frames.finish(self._numbers.pop(frame[1]))
        elif frame[0] in self._numbers:
            await self._frames.write(self._numbers[frame[0]], frame[1:])

    async def receive(self) -> bytes:
        while True:
            match self._early.popleft() if self._early else await self._frames.receive():
                case Data(number, payload, last) if number in self._channels:
                    if self._channels[number] == Channel.STATUS and (payload or last):
                        return self._status(payload)
                    if payload:
                        return bytes([self._channels[number]]) + payload

    def _status(self, payload: bytes) -> bytes:
        return bytes([Channel.STATUS]) + payload if payload else status_frame(SUCCESS)

    async def _until_accepted(self) -> None:
        while not isinstance(event := await self._frames.receive(), Accepted):
            if isinstance(event, Reset):
                raise Closed("it refused a stream")
            if isinstance(event, Data):
                self._early.append(event)


class _PortChannels(_Channels):
    """One stream carries both directions, and a failure comes as bare text."""

    async def open(self, url: str, protocol: str, streams: Mapping[Channel, Mapping[str, str]]) -> None:
        await super().open(url, protocol, streams)
        self._numbers = {Channel.STDIN: self._numbers[Channel.STDOUT]}

    def _status(self, payload: bytes) -> bytes:
        return status_frame(Unavailable(payload.decode(errors="replace")).status() if payload else SUCCESS)
