"""The process runtime's `RuntimeDriver`. What loads only on Linux is imported where it is used."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.node.status.machine import Machine, this_machine


async def refusal(settings: NodeSettings) -> FatalError | None:
    unguarded = "Or give `up` or `node` the flag --no-sandbox, which runs the pods' commands unguarded."
    return await sandbox_refusal(unguarded, sandbox=settings.sandbox)


async def sandbox_refusal(*alternatives: str, sandbox: bool) -> FatalError | None:
    """`alternatives` follow the cure, if it is the sandbox that this system refuses."""
    if sys.platform != "linux":
        return FatalError("real pods need Linux")
    from hushkube.node.runtimes.process import trial

    return await trial.refusal(*alternatives, sandbox=sandbox)


def warning(settings: NodeSettings) -> str | None:
    return None


@asynccontextmanager
async def open_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    from hushkube.node.runtimes.process.runtime import process_runtime

    machine = this_machine(settings)
    async with process_runtime(settings, uplink, machine.address) as runtime:
        yield machine.at(runtime.network.address), runtime


def may_have_pods(state: Path) -> bool:
    return any(state.glob("pods/*"))
