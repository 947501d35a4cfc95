"""The `httpGet`, `tcpSocket` and `grpc` handlers of probes and hooks, over connections that a runtime makes."""

from __future__ import annotations

import asyncio
import os
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import cache
from urllib.parse import quote, urljoin, urlsplit

from hushkube import KUBERNETES_VERSION
from hushkube.api.objects import Object
from hushkube.api.status import Unavailable
from hushkube.node.runtimes.protocol import Result

Dial = Callable[[str, int], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]
"""Takes a host and a port. No host means the pod."""

USER_AGENT = f"kube-probe/{KUBERNETES_VERSION[1:].rpartition('.')[0]}"
MAX_PROBE_OUTPUT = 1024
MAX_REDIRECTS = 10
MAX_HEADER_LINES = 200

_STATUS_LINE = re.compile(rb"HTTP/\d\.\d (\d{3})")


async def check(handler: Object, container: Object, pod_ip: str, dial: Dial) -> Result:
    kind = next((kind for kind in ("httpGet", "tcpSocket", "grpc") if kind in handler), None)
    if kind is None:
        return Result(False, "it has no handler")
    action = handler[kind]
    named = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
    port, host = named.get(action["port"], action["port"]), action.get("host", "")
    if not isinstance(port, int):
        return Result(False, f'the container has no port named "{port}"')
    authority = f"[{host}]:{port}" if ":" in host else f"{host or pod_ip}:{port}"
    try:
        if kind == "httpGet":
            return await _http(action, authority, lambda port: dial(host, port))
        reader, writer = await dial(host, port)
        with closing(writer):
            if kind == "tcpSocket":
                return Result(True)
            from hushkube.node.runtimes.grpc_health import ask_health

            return await ask_health(reader, writer, authority, action.get("service") or "", USER_AGENT)
    except (OSError, ValueError) as error:
        plain = isinstance(error, ConnectionError) and error.errno
        return Result(False, f"{authority}: {os.strerror(plain).lower() if plain else error}")


def port_unreachable(port: int, error: OSError) -> Unavailable:
    return Unavailable(
        f"cannot connect to port {port} of the pod: {os.strerror(error.errno) if error.errno else error}"
    )


async def _http(
    action: Object,
    authority: str,
    dial: Callable[[int], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]],
) -> Result:
    """Redirects are followed on the same host. One that leaves it counts as success, as any 3xx does."""
    first = url = urlsplit(f"{action.get('scheme', 'HTTP').lower()}://{authority}/{action.get('path', '').lstrip('/')}")
    for _ in range(MAX_REDIRECTS):
        reader, writer = await dial(url.port or (443 if url.scheme == "https" else 80))
        with closing(writer):
            if url.scheme == "https":
                await writer.start_tls(_trusting())
            writer.write(_request(url.path + (url.query and f"?{url.query}"), url.netloc, action))
            code, location = await _response(reader)
        url = urlsplit(urljoin(url.geturl(), location))
        if not (300 <= code < 400 and location and url.hostname == first.hostname):
            return Result(200 <= code < 400, f"HTTP probe failed with statuscode: {code}")
    return Result(False, f"stopped after {MAX_REDIRECTS} redirects")


def _request(target: str, authority: str, action: Object) -> bytes:
    given = [(header["name"], header.get("value", "")) for header in action.get("httpHeaders", ())]
    usual = {"Host": authority, "User-Agent": USER_AGENT, "Accept": "*/*", "Connection": "close"}
    replaced = {name.lower() for name, _ in given}
    headers = [(name, value) for name, value in usual.items() if name.lower() not in replaced] + given
    if any(re.search(r"[\r\n\0]", name + value) for name, value in headers):
        raise ValueError("a header holds a line break")
    lines = [f"{name}: {value}" for name, value in headers if value]
    return "\r\n".join([f"GET {quote(target or '/', safe='%/?&=:+,;@!$*()')} HTTP/1.1", *lines, "", ""]).encode()


async def _response(reader: asyncio.StreamReader) -> tuple[int, str]:
    """The status code and the Location."""
    if not (status := _STATUS_LINE.match(await reader.readline())):
        raise ValueError("the answer is not HTTP")
    headers = {}
    for _ in range(MAX_HEADER_LINES):
        name, colon, value = (await reader.readline()).decode("latin-1").partition(":")
        if not colon:
            break
        headers[name.lower()] = value.strip()
    if headers.get("content-length", "0") != "0":
        await reader.read(1 << 16)  # many servers log an error if the connection is reset with their answer unread
    return int(status[1]), headers.get("location", "")


@cache
def _trusting() -> ssl.SSLContext:
    """A probe asks whether the pod answers, not who it is."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
