"""Finds out whether this system allows the sandbox, by building one."""

import os
import tempfile
from pathlib import Path

from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.node.keeper import requests, syscalls
from hushkube.node.keeper.requests import Command, Confinement, as_file
from hushkube.node.linux.keeper_client import KeeperClient, handshake
from hushkube.node.runtimes.process.cures import sandbox_cure


async def refusal(*alternatives: str, sandbox: bool) -> FatalError | None:
    """Why pods cannot run as processes here, with the cure. None if they can."""
    try:
        os.close(syscalls.pidfd_open(os.getpid()))
    except OSError as error:
        return FatalError(str(error.strerror), "Real pods need Linux 5.3 or later, with that call allowed by seccomp.")
    why = await _try_sandbox() if sandbox else None
    if why is None:
        return None
    return FatalError(f"this system refuses the pods' sandbox: {why}", sandbox_cure(), *alternatives)


async def _try_sandbox() -> str | None:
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
