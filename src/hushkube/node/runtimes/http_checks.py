"""The `httpGet` of a probe or a hook, judged as the kubelet judges it."""

from __future__ import annotations

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import cache
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urljoin, urlsplit

import h11

from hushkube import KUBERNETES_VERSION
from hushkube.api.objects import Object
from hushkube.node.sandbox.protocol import HandlerResult

DialPort = Callable[[int], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]

_MINOR_VERSION = KUBERNETES_VERSION[1:].rpartition(".")[0]
PROBE_AGENT = f"kube-probe/{_MINOR_VERSION}"
HOOK_AGENT = f"kube-lifecycle/{_MINOR_VERSION}"
MAX_REQUESTS = 10
MAX_HEAD_BYTES = 1 << 20
MAX_BODY_BYTES = 10 << 10
"""The rest of a longer body is not waited for."""

_REDIRECTS = (301, 302, 303, 307, 308)
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "trailer")
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
"""What the versions of OpenSSL say of an answer in plain text."""


class _Answer(NamedTuple):
    code: int
    location: str
    body: bytes
    body_fault: str
    """Why the body could not be read to its end or to the limit."""


async def http_probe(action: Object, authority: str, dial: DialPort, seconds: float) -> HandlerResult:
    """It keeps its own time, since a late head is a failure and a late body an error. Raises OSError or ValueError."""
    deadline = asyncio.get_running_loop().time() + seconds
    try:
        answer = await _get(_url(action, authority), _headers(action, PROBE_AGENT), dial, deadline)
    except TimeoutError:
        return HandlerResult(False, f"timed out after {seconds}s")
    if answer.body_fault:
        return HandlerResult(False, f"cannot read the body of the answer: {answer.body_fault}", errored=True)
    if not 200 <= answer.code < 400:
        return HandlerResult(False, f"HTTP probe failed with statuscode: {answer.code}")
    if answer.code >= 300:
        body = answer.body.decode(errors="replace")
        return HandlerResult(True, warning=f"Probe terminated redirects, Response body: {body}")
    return HandlerResult(True)


async def http_hook(action: Object, authority: str, dial: DialPort) -> HandlerResult:
    """Any answer is a success. Raises OSError or ValueError."""
    url = _url(action, authority)
    headers = _headers(action, HOOK_AGENT)
    try:
        await _get(url, headers, dial, None)
    except ssl.SSLError as error:
        if error.reason not in _NOT_TLS:
            raise
        without_secrets = [(name, value) for name, value in headers if name.lower() != "authorization"]
        await _get(url._replace(scheme="http"), without_secrets, dial, None)
        fallback = f"request to HTTPS lifecycle hook {authority} got HTTP response, retry with HTTP succeeded"
        return HandlerResult(True, warning=fallback)
    return HandlerResult(True)


def _url(action: Object, authority: str) -> SplitResult:
    return urlsplit(f"{action.get('scheme', 'HTTP').lower()}://{authority}/{action.get('path', '').lstrip('/')}")


def _headers(action: Object, user_agent: str) -> list[tuple[str, str]]:
    """A header that is given replaces the usual one, and an empty one removes it."""
    given = [(header["name"], header.get("value", "")) for header in action.get("httpHeaders", ())]
    if any(re.search(r"[\r\n\0]", name + value) for name, value in given):
        raise ValueError("a header holds a line break")
    usual = {"User-Agent": user_agent, "Accept": "*/*", "Connection": "close"}
    replaced = {name.lower() for name, _ in given}
    headers = [(name, value) for name, value in usual.items() if name.lower() not in replaced] + given
    return [(name, value.strip()) for name, value in headers if value and name.lower() not in _FRAMING_HEADERS]


async def _get(url: SplitResult, headers: list[tuple[str, str]], dial: DialPort, deadline: float | None) -> _Answer:
    """Redirects are followed on the same host. One that leaves it is the answer."""
    for _ in range(MAX_REQUESTS):
        try:
            answer = await _exchange(url, headers, dial, deadline)
        except h11.ProtocolError as error:
            raise ValueError(f"the exchange is not HTTP: {error}") from None
        following = urlsplit(urljoin(url.geturl(), answer.location))
        if answer.code not in _REDIRECTS or not answer.location or following.hostname != url.hostname:
            return answer
        url = following
    raise ValueError(f"stopped after {MAX_REQUESTS} redirects")


async def _exchange(
    url: SplitResult, headers: list[tuple[str, str]], dial: DialPort, deadline: float | None
) -> _Answer:
    connection = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
    async with asyncio.timeout_at(deadline):
        reader, writer = await dial(url.port or (443 if url.scheme == "https" else 80))
    with closing(writer):
        async with asyncio.timeout_at(deadline):
            if url.scheme == "https":
                await writer.start_tls(_trusting())
            writer.write(connection.send(_request(url, headers)))
            head = await _next_event(connection, reader)
            while not isinstance(head, h11.Response):  # an interim answer, such as 103 Early Hints
                head = await _next_event(connection, reader)
        location = dict(head.headers).get(b"location", b"").decode("latin-1")
        try:
            async with asyncio.timeout_at(deadline):
                body = await _body(connection, reader)
        except (OSError, h11.ProtocolError) as error:
            return _Answer(head.status_code, location, b"", str(error) or "timed out")
        return _Answer(head.status_code, location, body, "")


def _request(url: SplitResult, headers: list[tuple[str, str]]) -> h11.Request:
    target = (url.path or "/") + (url.query and f"?{url.query}")
    host = next((value for name, value in headers if name.lower() == "host"), url.netloc)
    others = [(name.encode(), value.encode()) for name, value in headers if name.lower() != "host"]
    return h11.Request(
        method="GET", target=quote(target, safe="%/?&=:+,;@!$*()"), headers=[(b"Host", host.encode()), *others]
    )


async def _body(connection: h11.Connection, reader: asyncio.StreamReader) -> bytes:
    body = b""
    while len(body) < MAX_BODY_BYTES:
        event = await _next_event(connection, reader)
        if not isinstance(event, h11.Data):
            break
        body += event.data
    return body[:MAX_BODY_BYTES]


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        data = await reader.read(1 << 16)
        if not data and connection.their_state is h11.SEND_RESPONSE:
            raise ValueError("the connection was closed with no answer")
        connection.receive_data(data)
    return event


@cache
def _trusting() -> ssl.SSLContext:
    """A probe asks whether the pod answers, not who it is."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
