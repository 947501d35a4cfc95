"""One user who does all that a server should not mind: floods it with lists, stops reading, and says nothing."""

import asyncio
import socket
from collections import Counter
from contextlib import ExitStack, asynccontextmanager
from urllib.parse import urlsplit

import aiohttp

from hushkube.base.tasks import background

PODS = "/api/v1/pods"
READS_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
_PER_POD = b'"containerStatuses":['


@asynccontextmanager
async def flood(api, token, *, pods, listers, deaf_watchers, half_open):
    """Gives the count of each outcome of the lists so far. They ignore Retry-After."""

    async def list_pods():
        async with http.get(PODS) as reply:
            found = 0
            tail = b""
            async for chunk in reply.content.iter_any():
                found += (chunk := tail + chunk).count(_PER_POD)
                tail = chunk[1 - len(_PER_POD) :]
        if reply.status == 429 and reply.headers.get("Retry-After", "").isdecimal():
            return "refused"
        return "whole" if (reply.status, found) == (200, pods) else f"{reply.status} with {found} pods"

    async def keep_listing():
        while True:
            outcomes[outcome := await list_pods()] += 1
            await asyncio.sleep(0.1 if outcome == "refused" else 0)

    def opened(said, *, tls):
        handle = sockets.enter_context(socket.create_connection((url.hostname, url.port)))
        if tls:
            handle = sockets.enter_context(api.tls.wrap_socket(handle, server_hostname=url.hostname))
        handle.sendall(said)

    def open_all():
        watch = f"GET {PODS}?watch=1 HTTP/1.1\r\nHost: flood\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
        for _ in range(deaf_watchers):
            opened(watch, tls=True)
        for number in range(half_open):
            opened(watch[:30] if number % 2 else b"\x16\x03", tls=number % 2)

    url = urlsplit(api.credentials.server)
    outcomes = Counter()
    headers = {"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"}
    connector = aiohttp.TCPConnector(ssl=api.tls, limit=0)
    with ExitStack() as sockets:
        async with (
            aiohttp.ClientSession(api.credentials.server, headers=headers, connector=connector) as http,
            background(*(keep_listing() for _ in range(listers))),
        ):
            await asyncio.to_thread(open_all)
            yield outcomes
