"""Passes one request on to its backend, and the answer back. Neither body is read faster than it is taken."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from string import punctuation
from urllib.parse import quote

import h11
from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from hushkube.base.tasks import background
from hushkube.link.connection import Closed
from hushkube.node.ingress.backends import BackendDialer
from hushkube.node.ingress.refusals import Refusal
from hushkube.node.ingress.routes import Route, Routes
from hushkube.streams.connections import ONE_HOP_HEADERS, ByteStream, Head, HttpExchange, over_socket, unverified_tls
from hushkube.streams.upgrades import join_upgraded

BODY_SECONDS = 30.0
"""The longest pause in a request's body, whether the client or the backend causes it."""
ANSWER_SECONDS = 60.0
"""From the end of the request to the head of the answer. The answer's body may take as long as it likes."""

_SET_HERE = {"host", "content-length", "forwarded", "proxy", "x-real-ip"}
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_Headers = list[tuple[bytes, bytes]]


class Forwarder:
    """Answers the requests of all connections."""

    def __init__(self, routes: Routes, dialer: BackendDialer, tls_port: int) -> None:
        self._routes = routes
        self._dialer = dialer
        self._tls_port = tls_port
        self._backend_tls = unverified_tls()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            response = await self._forward(request)
        except Refusal as refusal:
            if request.writer.output_size and request.transport is not None:
                request.transport.abort()  # an answer has begun: it must break off, and not look complete
            response = refusal.response()
        if not request.content.is_eof():
            response.force_close()
        return response

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "CONNECT" or not request.rel_url.raw_path.startswith("/"):
            raise Refusal(400, "only a path can be asked for")
        host = _host_of(request)
        route = self._routes.find(host, request.rel_url.raw_path)
        head = _head_for_backend(request, route)
        if route is None:
            raise Refusal(404, "no Ingress has a rule for this host and path")
        if not request.secure and self._must_be_secure(host, route):
            authority = host if self._tls_port == 443 else f"{host}:{self._tls_port}"
            location = quote(f"https://{authority}{request.rel_url.raw_path_qs}", punctuation, errors="surrogateescape")
            return web.Response(status=308, headers={"Location": location})
        tls = self._backend_tls if route.options.backend_has_tls else None
        try:
            async with over_socket(await self._dialer.dial(route), tls) as backend:
                return await _exchange(request, head, backend)
        except TimeoutError:
            raise Refusal(504, f"the backend did not answer within {ANSWER_SECONDS:g} s") from None
        except (Closed, OSError, h11.ProtocolError):
            expected = "HTTP/1 over TLS" if tls else "plain HTTP/1"
            raise Refusal(502, f"the backend closed the connection, or did not answer in {expected}") from None

    def _must_be_secure(self, host: str, route: Route) -> bool:
        options = route.options
        return options.redirects_all or (options.redirects_hosts_with_tls and bool(self._routes.secrets_for(host)))


class _Relayed(web.StreamResponse):
    """Has no type or server's name that the backend has not given, where aiohttp would add its own."""

    async def _prepare_headers(self) -> None:
        absent = [name for name in ("Content-Type", "Server") if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.pop(name, None)


async def _exchange(request: web.BaseRequest, head: h11.Request, backend: ByteStream) -> web.StreamResponse:
    """The body is sent while the answer is read, since a backend may answer early, or as it reads."""
    exchange = HttpExchange(backend)
    await exchange.send(head)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    has_answered = False

    async def send_rest(deadline: asyncio.Timeout) -> None:
        with suppress(Closed, ConnectionError):  # the backend's answer tells more, and a client that has left ends all
            await _send_body(request, exchange)
        if not has_answered:
            deadline.reschedule(asyncio.get_running_loop().time() + ANSWER_SECONDS)

    async with asyncio.timeout(None) as deadline, background(send_rest(deadline)):
        answer = await exchange.head()
        has_answered = True
        deadline.reschedule(None)
        if any(map(_CONTROL_CHARACTER.search, (answer.reason, *(value for _, value in answer.headers)))):
            raise Refusal(502, "the head of the backend's answer has a control character")
        if answer.status_code == 101:
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in _of_answer(answer)}
            await join_upgraded(request, {"Upgrade": "websocket", **headers}, backend)
            return web.Response(status=101)
        texts = [(name.decode(), value.decode(errors="replace")) for name, value in _of_answer(answer)]
        response = _Relayed(status=answer.status_code, reason=answer.reason.decode(errors="replace"), headers=texts)
        await response.prepare(request)
        while data := await exchange.read():
            await response.write(data)
        return response


async def _send_body(request: web.BaseRequest, exchange: HttpExchange) -> None:
    while not request.content.at_eof():
        try:
            async with asyncio.timeout(BODY_SECONDS):
                data = await request.content.readany()
        except TimeoutError:
            raise Refusal(408, f"the request's body paused for {BODY_SECONDS:g} s") from None
        except (HttpProcessingError, web.RequestPayloadError):
            raise Refusal(400, "the request's body is malformed") from None
        if not data:  # as a chunk, it would end the body
            continue
        try:
            async with asyncio.timeout(BODY_SECONDS):
                await exchange.send(h11.Data(data))
        except TimeoutError:
            raise Refusal(504, f"the backend read none of the request's body for {BODY_SECONDS:g} s") from None
    await exchange.send(h11.EndOfMessage())


def _host_of(request: web.BaseRequest) -> str:
    authority = request.headers.get("Host", "")
    return authority if authority.endswith("]") else authority.rsplit(":", 1)[0]


def _target_for_backend(request: web.BaseRequest, route: Route | None) -> str:
    """The client's query follows that of a rewritten path, unless that ends with a question mark."""
    if route is None or route.target is None:
        return request.rel_url.raw_path_qs
    if not route.target.startswith("/"):
        raise Refusal(500, "the Ingress's rewrite-target gives no path for this request")
    query = request.rel_url.raw_query_string
    if route.target.endswith("?") or not query:
        return route.target.removesuffix("?")
    return f"{route.target}{'&' if '?' in route.target else '?'}{query}"


def _head_for_backend(request: web.BaseRequest, route: Route | None) -> h11.Request:
    """What a client says of earlier proxies is dropped, since the backend would believe it."""
    target = _target_for_backend(request, route)
    host = request.headers.get("Host", "")
    address = request.transport.get_extra_info("sockname") if request.transport else ("", 0)
    own = {
        "X-Real-IP": request.remote or "",
        "X-Forwarded-For": request.remote or "",
        "X-Forwarded-Host": host,
        "X-Forwarded-Port": str(address[1]),
        "X-Forwarded-Proto": request.scheme,
        "Connection": "close",
    }
    if "Transfer-Encoding" in request.headers:
        if request.headers["Transfer-Encoding"].lower() != "chunked":
            raise Refusal(501, "the only Transfer-Encoding that can be passed on is chunked")
        own["Transfer-Encoding"] = "chunked"
    elif request.content_length is not None:
        own["Content-Length"] = str(request.content_length)
    if request.headers.get("Upgrade", "").lower() == "websocket":
        own |= {"Connection": "Upgrade", "Upgrade": "websocket"}
    kept = [(name, value) for name, value in _end_to_end(request.raw_headers) if not _is_set_here(name)]
    headers = [(b"Host", _raw(host)), *kept, *((name.encode(), _raw(value)) for name, value in own.items())]
    try:
        return h11.Request(method=request.method, target=_raw(target), headers=headers)
    except h11.ProtocolError:
        raise Refusal(400, "the request's URL or one of its headers has a character that is not allowed") from None


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_set_here(name: bytes) -> bool:
    lower = name.decode("latin-1").lower().replace("_", "-")  # CGI and WSGI cannot tell the two apart
    return lower in _SET_HERE or lower.startswith("x-forwarded-")


def _of_answer(answer: Head) -> _Headers:
    is_chunked = any(name == b"transfer-encoding" for name, _ in answer.headers)
    headers = _end_to_end(answer.headers.raw_items())
    return [(name, value) for name, value in headers if not (is_chunked and name.lower() == b"content-length")]


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    """Without those that concern only one connection, which its Connection header may add to."""
    listed = list(headers)
    named = b",".join(value for name, value in listed if name.lower() == b"connection").decode("latin-1")
    dropped = ONE_HOP_HEADERS | {name.strip().lower() for name in named.split(",")}
    return [(name, value) for name, value in listed if name.decode("latin-1").lower() not in dropped]
