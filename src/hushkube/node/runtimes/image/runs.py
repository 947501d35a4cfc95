"""The files by which the agent and the keeper tell each other about the run of an image, and that run's limits."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from hushkube.base.clock import Clock
from hushkube.base.files import write_file
from hushkube.node.keeper import requests
from hushkube.node.keeper.images import memory
from hushkube.node.keeper.relay import STREAMS
from hushkube.node.keeper.requests import OOM_FILE, UID_FILE, WATCH_FILE, Command
from hushkube.node.linux.keeper_client import KeeperClient, expect
from hushkube.node.runtimes.image import cgroups
from hushkube.node.runtimes.image.cgroups import Limits
from hushkube.node.runtimes.process.runs import RunRecord
from hushkube.node.sandbox.protocol import RESIZE_ERROR, Blocked

SCRATCH = "container"
"""The folder, in that of a run, for what the container writes."""
_COMMAND = "command"


async def have_watched(keeper: KeeperClient, folder: Path, record: RunRecord, limits: Limits) -> None:
    """The keeper watches the memory too, unless a cgroup limits it. Raises OSError."""
    limit = 0 if cgroups.limits_memory(_cgroups_of(record)) else limits.memory
    write_file(folder / WATCH_FILE, b"%d %d %d\n" % (record.shim.pid, record.command.pid, limit))
    async with keeper.ask(requests.WATCH, folder) as connection:
        await expect(connection, requests.MADE)


async def resize(keeper: KeeperClient, folder: Path, container: str, limits: Limits) -> None:
    """A limit below what a container uses would get it killed, so that waits until it uses less. Raises Blocked."""
    record = RunRecord.load(folder)
    if record is None:
        return
    own = _cgroups_of(record)
    used = cgroups.memory_used(own) if cgroups.limits_memory(own) else memory.used(record.command.pid)
    if 0 < limits.memory < used:
        why = f'attempting to set container "{container}" memory limit ({limits.memory}) below current usage ({used})'
        raise Blocked(RESIZE_ERROR, f"cannot decrease memory limits: {why}", retry=True)
    try:
        cgroups.set_limits(own, limits)
        await have_watched(keeper, folder, record, limits)
    except OSError as error:
        if not record.command.ends_within(0):
            raise Blocked(RESIZE_ERROR, f"cannot resize {container}: {error}", retry=True) from None


def wind_up(folder: Path, clock: Clock) -> None:
    """After a run's end: note what its cgroups know, and remove them."""
    record = RunRecord.load(folder)
    if record is not None and record.image is not None:
        if cgroups.has_killed_for_memory(record.image.cgroups):
            with suppress(OSError):
                (folder / OOM_FILE).touch()
        cgroups.release(record.image.cgroups, clock)


def has_exit_code(folder: Path) -> bool:
    with suppress(OSError):
        return bool((folder / "exit").read_bytes().rstrip(b"\0"))
    return False


def keep_command(folder: Path, command: Command) -> None:
    """For `second_start`, perhaps by a later agent."""
    write_file(folder / _COMMAND, command.encode())


def wants_other_uid(folder: Path) -> bool:
    return (folder / UID_FILE).exists()


def second_start(folder: Path) -> Command:
    """Ready the folder for a start as the uid that its container has asked for. Raises OSError or ValueError."""
    uid = int((folder / UID_FILE).read_bytes())
    with (folder / _COMMAND).open("rb") as file:
        command = Command.from_file(file.fileno())
    assert command.privileges is not None
    for name in STREAMS:
        with suppress(FileNotFoundError):  # it has a terminal
            os.unlink(folder / name)
    return command._replace(privileges=command.privileges._replace(user=str(uid), group="", was_root=True))


def _cgroups_of(record: RunRecord) -> list[str]:
    return record.image.cgroups if record.image else []
