"""The `httpGet`, `tcpSocket` and `grpc` handlers of probes and hooks, over connections that a runtime makes."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial

from hushkube.api.objects import Object
from hushkube.api.status import Unavailable
from hushkube.node.runtimes.http_checks import PROBE_AGENT, http_hook, http_probe
from hushkube.node.sandbox.protocol import HOOKS, NETWORK_ACTIONS, HandlerResult, Purpose

Dial = Callable[[str, int], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]
"""Takes a host and a port. No host means the pod."""

MAX_PROBE_OUTPUT = 1024


async def check(handler: Object, purpose: Purpose, pod_ip: str, dial: Dial) -> HandlerResult:
    kind = next(kind for kind in NETWORK_ACTIONS if kind in handler)
    action = handler[kind]
    host = action.get("host", "")
    port = action["port"]
    authority = f"[{host}]:{port}" if ":" in host else f"{host or pod_ip}:{port}"
    try:
        if purpose in HOOKS:
            return await http_hook(action, authority, partial(dial, host))
        if kind == "httpGet":
            return await http_probe(action, authority, partial(dial, host), handler.get("timeoutSeconds", 1))
        reader, writer = await dial(host, port)
        with closing(writer):
            if kind == "tcpSocket":
                return HandlerResult(True)
            from hushkube.node.runtimes.grpc_health import ask_health

            return await ask_health(reader, writer, authority, action.get("service") or "", PROBE_AGENT)
    except (OSError, ValueError) as error:
        plain = isinstance(error, ConnectionError) and error.errno
        return HandlerResult(False, f"{authority}: {os.strerror(plain).lower() if plain else error}")


def port_unreachable(port: int, error: OSError) -> Unavailable:
    return Unavailable(
        f"cannot connect to port {port} of the pod: {os.strerror(error.errno) if error.errno else error}"
    )
