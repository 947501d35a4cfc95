"""Starts a node agent or a hollow fleet, and stops it."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from ipaddress import ip_address

from hushkube.errors import FatalError
from hushkube.node.agent import NodeAgent
from hushkube.node.fleet import hollow_fleet, hollow_node
from hushkube.node.machine import Machine, this_machine
from hushkube.node.reporter import Reporter
from hushkube.node.runtimes.protocol import Runtime
from hushkube.node.settings import FleetSettings, NodeSettings, Uplink
from hushkube.node.shared import sharing
from hushkube.node.state import state_folder
from hushkube.node.static import StaticPods
from hushkube.node.transports.choice import connect_nodes

__all__ = ["FleetSettings", "NodeSettings", "Uplink", "process_refusal", "run_fleet", "run_node", "way_out_advice"]


async def run_node(settings: NodeSettings, uplink: Uplink, stop: asyncio.Event) -> None:
    """Run one node until `stop` is set, then stop its pods. Cancelling kills them. `keep_pods` prevents both."""
    with state_folder(settings.data_dir):
        async with _runtime(settings, uplink) as (machine, runtime), sharing(uplink) as shared:
            agent = NodeAgent(machine, runtime, shared, Reporter(uplink.env))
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
    from hushkube.node.network.outside import what_is_missing

    return what_is_missing()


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

    if (bound := ip_address(settings.bind)).version == 4 and not (bound.is_loopback or bound.is_unspecified):
        settings = replace(settings, address=settings.address or settings.bind)  # other nodes reach it there
    machine = this_machine(settings)
    async with containerd_runtime(settings, uplink, machine.address) as runtime:
        version = runtime.containerd.version.runtime_version.removeprefix("v")
        info = {**machine.info, "containerRuntimeVersion": f"containerd://{version}"}
        yield replace(machine, info=info, labels={**machine.labels, **runtime.network.labels}), runtime
