"""Connections through the `proxy-url` of a kubeconfig."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import python_socks
import python_socks.async_.asyncio
import python_socks.sync


def dial(proxy_url: str, host: str, port: int, seconds: float | None) -> socket.socket:
    with _naming_the_proxy():
        connected: socket.socket = python_socks.sync.Proxy.from_url(proxy_url).connect(host, port, seconds)
    connected.settimeout(seconds)
    return connected


async def dial_async(proxy_url: str, host: str, port: int) -> socket.socket:
    with _naming_the_proxy():
        connected: socket.socket = await python_socks.async_.asyncio.Proxy.from_url(proxy_url).connect(host, port)
    return connected


@contextmanager
def _naming_the_proxy() -> Iterator[None]:
    try:
        yield
    except (python_socks.ProxyError, python_socks.ProxyConnectionError, python_socks.ProxyTimeoutError) as error:
        raise ConnectionError(f"the kubeconfig's proxy failed: {error}") from None
