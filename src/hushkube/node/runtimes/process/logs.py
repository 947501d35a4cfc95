"""Following a log that the keeper writes."""

from contextlib import aclosing
from pathlib import Path

from hushkube.node.keeper import requests
from hushkube.node.linux.keeper_client import KeeperClient, receive
from hushkube.node.runtimes.logs import Cursor, LogUpdates, by_channel
from hushkube.node.sandbox.protocol import Output


async def log_updates(keeper: KeeperClient, folder: Path) -> LogUpdates:
    async with keeper.ask(requests.FOLLOW, folder) as connection:
        while (await receive(connection)).data:
            yield True
    yield False


async def read_from(cursor: Cursor, keeper: KeeperClient, folder: Path) -> Output:
    """What a container writes from now on, each stream on its own channel."""
    async with aclosing(log_updates(keeper, folder)) as updates:
        async for _ in updates:
            while records := cursor.read():
                for piece in by_channel(records):
                    yield piece
