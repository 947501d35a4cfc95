"""Starts a node agent or a hollow fleet, and stops it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from hushkube.api.wellknown import REAL_PODS_LABEL
from hushkube.base.errors import FatalError
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.agent.static_pods import StaticPods
from hushkube.node.context import node_context
from hushkube.node.runtimes.hollow.driver import fleet_machines, runtime_beside
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.runtimes.record import FORMAT, NodeRecord, load_record, save_record
from hushkube.node.runtimes.table import RUNTIMES
from hushkube.node.settings import FleetSettings, NodeSettings, Uplink
from hushkube.node.simulated.agent import FleetAgent, follow_rules
from hushkube.node.state.folder import STATE, state_folder
from hushkube.node.state.orphans import OrphanMarks
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.choice import connect_nodes

__all__ = ["FleetSettings", "NodeSettings", "OnAgent", "Uplink", "hollow_fleet", "run_fleet", "run_node"]

NODES_PER_TURN = 200
"""How many nodes of a fleet are made before the event loop's other work gets a turn."""

OnAgent = Callable[[NodeAgent], object]
"""Called with each agent before it connects. A test cluster uses it to find the containers that it makes fail."""

log = logging.getLogger(__name__)


async def run_node(
    settings: NodeSettings, uplink: Uplink, stop: asyncio.Event, on_agent: OnAgent | None = None
) -> None:
    """Run one node until `stop` is set, then stop its pods. Cancelling kills them. `keep_pods` prevents both."""
    earlier = load_record(settings.data_dir)
    with state_folder(settings.data_dir):
        marks = OrphanMarks(settings.data_dir)
        if earlier is None or not earlier.in_memory:
            marks.mark_all()  # until the server has shown that it has them
        if earlier is not None and earlier.runtime != settings.runtime and _may_have_pods(earlier, settings):
            change = f"from {earlier.runtime} to {settings.runtime}"
            log.warning("the runtime changes %s: its pods are stopped first", change)
            await _stop_earlier_pods(earlier, settings, uplink)
        _remember(settings, earlier)
        async with _open_agent(settings, uplink) as agent:
            port = None
            if not RUNTIMES[settings.runtime].simulated:
                agent.orphan_marks = marks
                port = settings.port
            if on_agent is not None:
                on_agent(agent)
            static_pods = StaticPods(settings.data_dir / "manifests", agent)
            agent.watch_for_pressure(settings.eviction)
            agent.recover()
            agent.context.serve(static_pods.run())
            agent.context.serve(connect_nodes([agent], agent.context, settings.heartbeat, port))
            await stop.wait()
            if not settings.keep_pods:
                await agent.shut_down()


async def stop_left_pods(settings: NodeSettings, uplink: Uplink) -> None:
    """Stop what a node that is not running has left behind, as after SIGKILL. No file is removed."""
    earlier = load_record(settings.data_dir)
    if earlier is not None and _may_have_pods(earlier, settings):
        with state_folder(settings.data_dir):
            await _stop_earlier_pods(earlier, settings, uplink)


async def run_fleet(
    settings: FleetSettings, uplink: Uplink, stop: asyncio.Event, on_agent: OnAgent | None = None
) -> None:
    """Run hollow nodes until `stop` is set. Their pods stay as they are, for the next fleet to adopt."""
    async with hollow_fleet(settings, uplink) as nodes:
        if on_agent is not None:
            for agent in nodes.values():
                on_agent(agent)
        await stop.wait()


@asynccontextmanager
async def hollow_fleet(settings: FleetSettings, uplink: Uplink) -> AsyncIterator[Mapping[str, NodeAgent]]:
    """Real agents on the hollow runtime, by name. They connect in the background."""
    async with node_context(uplink, normal_events=settings.normal_events) as context:
        nodes: dict[str, NodeAgent] = {}
        rules = RuleBook()
        follow_rules(rules, context, nodes.values())
        common_reporter = Reporter(uplink.env)
        for index, (machine, runtime) in enumerate(fleet_machines(settings, uplink.env.clock, rules)):
            reporter = Reporter(uplink.env) if settings.link_per_node else common_reporter
            agent = FleetAgent(machine, runtime, context, reporter)
            context.on_close(agent.close)
            nodes[agent.name] = agent
            if index % NODES_PER_TURN == 0:
                await asyncio.sleep(0)
        if nodes:
            context.serve(connect_nodes(list(nodes.values()), context, settings.heartbeat))
        if settings.devices:
            from hushkube.node.runtimes.hollow.device_publisher import fleet_publisher

            context.serve(fleet_publisher(settings.devices, nodes, uplink).run())
        yield nodes


@asynccontextmanager
async def _open_agent(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[NodeAgent]:
    driver = RUNTIMES[settings.runtime].driver()
    async with driver.open_runtime(settings, uplink) as (machine, runtime), node_context(uplink) as context:
        hollow = runtime if isinstance(runtime, HollowRuntime) else None
        if settings.simulate_pods and hollow is None:
            from hushkube.node.runtimes.mixed import MixedRuntime

            hollow = runtime_beside(settings, uplink.env.clock)
            runtime = MixedRuntime(runtime, hollow)
            machine = replace(machine, labels={**machine.labels, REAL_PODS_LABEL: "true"})
        agent = NodeAgent(machine, runtime, context, Reporter(uplink.env))
        context.on_close(agent.close)
        if hollow is not None:
            follow_rules(hollow.rules, context, [agent])
        runtime.on_trouble(agent.set_runtime_error)
        yield agent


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


def _may_have_pods(earlier: NodeRecord, settings: NodeSettings) -> bool:
    return RUNTIMES[earlier.runtime].driver().may_have_pods(settings.data_dir / STATE)


async def _stop_earlier_pods(earlier: NodeRecord, settings: NodeSettings, uplink: Uplink) -> None:
    """Only the earlier runtime can see what it has left running, so it runs once more to stop that."""
    socket = Path(earlier.cri_socket) if earlier.cri_socket else None
    alone = replace(settings, neighbours=None)
    old = replace(
        alone, runtime=earlier.runtime, sandbox=earlier.sandbox, cri_socket=socket, images=(), keep_pods=False
    )
    async with _open_agent(old, uplink) as agent:
        agent.recover()
        await agent.shut_down()
