"""The containerd runtime's `RuntimeDriver`. It loads without the libraries of the extra."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.node.runtimes.cri.needs import archive_fault, lacks
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.node.status.machine import Machine, this_machine


async def refusal(settings: NodeSettings) -> FatalError | None:
    lacking = lacks(settings)
    if lacking:
        return FatalError(f"the containerd runtime needs {'; and '.join(lacking)}")
    if settings.cri_socket and not settings.cri_socket.is_socket():
        return FatalError(f"--cri-socket {settings.cri_socket} is not a socket: start that containerd first")
    for archive in settings.images:
        fault = archive_fault(archive)
        if fault:
            return FatalError(f"cannot import {archive}: {fault}")
    return None


def warning(settings: NodeSettings) -> None:
    return None


@asynccontextmanager
async def open_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    from hushkube.node.runtimes.cri.opening import containerd_runtime

    bound = ip_address(settings.bind)
    if bound.version == 4 and not (bound.is_loopback or bound.is_unspecified):
        settings = replace(settings, address=settings.address or settings.bind)  # other nodes reach it there
    machine = this_machine(settings)
    async with containerd_runtime(settings, uplink, machine.address) as runtime:
        version = runtime.containerd.version.runtime_version.removeprefix("v")
        info = {**machine.info, "containerRuntimeVersion": f"containerd://{version}"}
        yield replace(machine, info=info, labels={**machine.labels, **runtime.network.labels}), runtime


def may_have_pods(state: Path) -> bool:
    return os.path.ismount(state / "containerd/netns")  # a clean stop unmounts it
