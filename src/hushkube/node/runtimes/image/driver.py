"""The image runtime's `RuntimeDriver`. What loads only on Linux is imported where it is used."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.node.runtimes.process import driver as process
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.node.status.machine import Machine, this_machine


async def refusal(settings: NodeSettings) -> FatalError | None:
    for archive in settings.images:
        if not archive.is_file():
            return FatalError(f"cannot import {archive}: there is no such file")
    return await process.sandbox_refusal(sandbox=True)


def warning(settings: NodeSettings) -> str | None:
    from hushkube.node.keeper import id_maps
    from hushkube.node.runtimes.image.abilities import users

    ids = users(id_maps.available())
    return f"{ids.state}. {ids.cure}" if ids.cure else None


@asynccontextmanager
async def open_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    from hushkube.node.runtimes.image.runtime import image_runtime

    machine = this_machine(settings)
    async with image_runtime(settings, uplink, machine.address) as runtime:
        version = f"{machine.info['containerRuntimeVersion']}+uids.{runtime.maps.mode}"
        described = replace(machine, info={**machine.info, "containerRuntimeVersion": version})
        yield described.at(runtime.network.address), runtime


def may_have_pods(state: Path) -> bool:
    return process.may_have_pods(state)
