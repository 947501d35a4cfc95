"""The load generator's client: uncompressed JSON over HTTP/1.1 and TLS. Any answer but a success ends the run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec

from hushkube.api.objects import Object
from hushkube.api.strategy import PatchType
from hushkube.client.kubeconfig import load_kubeconfig

CONNECTIONS = 32
PATIENCE_SECONDS = 900

T = TypeVar("T")


class Client:
    """Requests and watches, each on a connection of its own for as long as it lasts."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def fetch(self, method: str, path: str, body: object = None, **query: str) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        headers = {"Content-Type": PatchType.STRATEGIC.value if method == "PATCH" else "application/json"}
        async with self._session.request(method, path, data=data, headers=headers, params=query) as response:
            content = await response.read()
        assert response.ok, f"{method} {path}: {response.status} {content[:300]!r}"
        return content

    async def call(self, method: str, path: str, body: object = None, **query: str) -> Any:
        return msgspec.json.decode(await self.fetch(method, path, body, **query))

    @asynccontextmanager
    async def watching(self, path: str, handle: Callable[[str, Object], object]) -> AsyncIterator[None]:
        """During the block, `handle` gets the type and object of each change that follows its beginning."""
        revision = (await self.call("GET", path, limit="1"))["metadata"]["resourceVersion"]

        async def follow(response: aiohttp.ClientResponse, revision: str) -> None:
            while True:
                async with response:
                    async for line in response.content:
                        event = msgspec.json.decode(line)
                        assert event["type"] != "ERROR", event
                        revision = event["object"]["metadata"]["resourceVersion"]
                        handle(event["type"], event["object"])
                response = await self._open_watch(path, revision)  # upstream drops a watcher that is behind

        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(follow(await self._open_watch(path, revision), revision))
            yield
            following.cancel()

    async def _open_watch(self, path: str, revision: str) -> aiohttp.ClientResponse:
        return await self._session.get(
            path, params={"watch": "true", "resourceVersion": revision}, raise_for_status=True
        )


@asynccontextmanager
async def connected(kubeconfig: Path) -> AsyncIterator[Client]:
    credentials = load_kubeconfig(kubeconfig)
    async with aiohttp.ClientSession(
        credentials.server,
        headers=[*credentials.headers(), ("Accept", "application/json"), ("Accept-Encoding", "identity")],
        connector=aiohttp.TCPConnector(ssl=credentials.tls(), limit=0, keepalive_timeout=60),
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        yield Client(session)


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int = CONNECTIONS) -> None:
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(take_turns() for _ in range(at_once)))


async def eventually(condition: Callable[[], object], pause: float = 0.02) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(pause)
