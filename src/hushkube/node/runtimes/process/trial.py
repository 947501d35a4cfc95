"""Finds out whether this system allows the sandbox, by building one."""

import sys
import tempfile
from pathlib import Path

from hushkube.clock import Clock
from hushkube.node.keeper import requests
from hushkube.node.keeper.requests import Command, Confinement, as_file
from hushkube.node.runtimes.process.keeper_client import KeeperClient, handshake
from hushkube.tasks import background


async def try_sandbox() -> str | None:
    if sys.platform != "linux":
        return "the process runtime needs Linux"
    with tempfile.TemporaryDirectory(prefix="hushkube-") as name:
        folder = Path(name)
        keeper = KeeperClient(folder, Clock(), list)
        command = Command(["/bin/sh"], {}, "/", confinement=Confinement([], [], "trial", 0, 0))
        try:
            async with background(keeper.run()):
                return await _refusal(keeper, folder, command)
        finally:
            await keeper.close(wait=True)


async def _refusal(keeper: KeeperClient, folder: Path, command: Command) -> str | None:
    try:
        with as_file(command) as file:
            async with keeper.ask(requests.START, folder, [file]) as connection:
                await handshake(connection)  # and no more, so the command never begins
    except OSError as error:
        return str(error)
    return None
