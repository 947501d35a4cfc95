"""Starts a node agent or a hollow fleet, and stops it."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.agent.static_pods import StaticPods
from hushkube.node.context import sharing
from hushkube.node.fleet import hollow_fleet, hollow_node
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import FleetSettings, NodeSettings, Uplink
from hushkube.node.state.folder import STATE, state_folder
from hushkube.node.state.orphans import OrphanMarks
from hushkube.node.state.record import FORMAT, NodeRecord, load_record, save_record
from hushkube.node.status.machine import Machine, this_machine
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.choice import connect_nodes

__all__ = ["FleetSettings", "NodeSettings", "Uplink", "process_refusal", "run_fleet", "run_node", "way_out_advice"]

log = logging.getLogger(__name__)


async def run_node(settings: NodeSettings, uplink: Uplink, stop: asyncio.Event) -> None:
    """Run one node until `stop` is set, then stop its pods. Cancelling kills them. `keep_pods` prevents both."""
    earlier = load_record(settings.data_dir)
    with state_folder(settings.data_dir):
        marks = OrphanMarks(settings.data_dir)
        if earlier is None or not earlier.in_memory:
            marks.mark_all()  # until the server has shown that it has them
        if earlier is not None and earlier.runtime != settings.runtime:
            await _stop_earlier_pods(earlier, settings, uplink)
        _remember(settings, earlier)
        async with _runtime(settings, uplink) as (machine, runtime), sharing(uplink) as shared:
            agent = NodeAgent(machine, runtime, shared, Reporter(uplink.env))
            if settings.runtime != "hollow":
                agent.orphan_marks = marks
            uplink.agents[agent.name] = agent
            shared.on_close(agent.close)
            static_pods = StaticPods(settings.data_dir / "manifests", agent)
            runtime.on_trouble(agent.set_trouble)
            agent.recover()
            shared.serve(static_pods.run())
            port = None if settings.runtime == "hollow" else settings.port
            shared.serve(connect_nodes([agent], shared, settings.heartbeat, port))
            await stop.wait()
            if not settings.keep_pods:
                await agent.shut_down()


async def run_fleet(settings: FleetSettings, uplink: Uplink, stop: asyncio.Event) -> None:
    """Run hollow nodes until `stop` is set. Their pods stay as they are, for the next fleet to adopt."""
    async with hollow_fleet(settings, uplink):
        await stop.wait()


async def process_refusal(*, sandbox: bool) -> FatalError | None:
    """Why the process runtime cannot run on this system, with the cure. None if it can."""
    if sys.platform != "linux":
        return FatalError("real pods need Linux")
    from hushkube.node.runtimes.process import trial

    return await trial.refusal(sandbox=sandbox)


def way_out_advice() -> str | None:
    """What this system lacks for sandboxed pods to reach beyond the cluster, or None if it lacks nothing."""
    from hushkube.node.network.rootless.pasta import what_is_missing

    return what_is_missing()


def _remember(settings: NodeSettings, earlier: NodeRecord | None) -> None:
    record = NodeRecord(
        FORMAT,
        settings.runtime,
        settings.chosen_runtime or settings.runtime,
        settings.sandbox,
        str(settings.cri_socket) if settings.cri_socket else None,
        settings.in_memory,
    )
    if record != earlier:
        try:
            save_record(settings.data_dir, record)
        except OSError as error:
            raise FatalError(f"cannot write to {settings.data_dir / STATE}: {error.strerror}") from None


async def _stop_earlier_pods(earlier: NodeRecord, settings: NodeSettings, uplink: Uplink) -> None:
    """The new runtime cannot see what the earlier one has left running, so that one runs once more to stop it."""
    if not _may_have_pods(earlier.runtime, settings.data_dir / STATE):
        return
    log.warning("the runtime changes from %s to %s: its pods are stopped first", earlier.runtime, settings.runtime)
    socket = Path(earlier.cri_socket) if earlier.cri_socket else None
    old = replace(
        settings, runtime=earlier.runtime, sandbox=earlier.sandbox, cri_socket=socket, images=(), keep_pods=False
    )
    async with _runtime(old, uplink) as (machine, runtime), sharing(uplink) as shared:
        agent = NodeAgent(machine, runtime, shared, Reporter(uplink.env))
        shared.on_close(agent.close)
        runtime.on_trouble(agent.set_trouble)
        agent.recover()
        await agent.shut_down()


def _may_have_pods(runtime: str, state: Path) -> bool:
    if runtime == "containerd":
        return os.path.ismount(state / "containerd/netns")  # a clean stop unmounts it
    return runtime == "process" and any(state.glob("pods/*"))


def _runtime(settings: NodeSettings, uplink: Uplink) -> AbstractAsyncContextManager[tuple[Machine, Runtime]]:
    if settings.runtime == "hollow":
        return nullcontext(hollow_node(settings, uplink.env))
    return (_containerd_runtime if settings.runtime == "containerd" else _process_runtime)(settings, uplink)


@asynccontextmanager
async def _process_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    from hushkube.node.runtimes.process.runtime import process_runtime

    machine = this_machine(settings)
    async with process_runtime(settings, uplink, machine.address) as runtime:
        yield machine, runtime


@asynccontextmanager
async def _containerd_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    from hushkube.node.runtimes.cri.opening import containerd_runtime

    bound = ip_address(settings.bind)
    if bound.version == 4 and not (bound.is_loopback or bound.is_unspecified):
        settings = replace(settings, address=settings.address or settings.bind)  # other nodes reach it there
    machine = this_machine(settings)
    async with containerd_runtime(settings, uplink, machine.address) as runtime:
        version = runtime.containerd.version.runtime_version.removeprefix("v")
        info = {**machine.info, "containerRuntimeVersion": f"containerd://{version}"}
        yield replace(machine, info=info, labels={**machine.labels, **runtime.network.labels}), runtime
