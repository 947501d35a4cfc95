"""Hollow nodes: the real agent on the hollow runtime, alone or by the thousand."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from ipaddress import IPv4Address, IPv4Network

from hushkube.api.values.quantity import whole
from hushkube.api.wellknown import ZONE_LABEL
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import sharing
from hushkube.node.runtimes.hollow import HollowRuntime
from hushkube.node.settings import HOLLOW_CAPACITY, FleetSettings, NodeSettings, Uplink
from hushkube.node.status.machine import Machine, as_stored, node_info
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.choice import connect_nodes

ADDRESSES = IPv4Network("10.128.0.0/9")
NODES_PER_TURN = 200


@asynccontextmanager
async def hollow_fleet(settings: FleetSettings, uplink: Uplink) -> AsyncIterator[Mapping[str, NodeAgent]]:
    """The nodes by name. They connect in the background."""
    capacity = as_stored(HOLLOW_CAPACITY | dict(settings.capacity))
    blocks = _blocks(settings.prefix, settings.nodes, capacity)
    zoned = [{**settings.labels, ZONE_LABEL: zone} for zone in settings.zones] or [dict(settings.labels)]
    async with sharing(uplink, normal_events=settings.normal_events) as shared:
        nodes: dict[str, NodeAgent] = {}
        reporter = Reporter(uplink.env)
        for index, block in enumerate(blocks):
            name = f"{settings.prefix}-{index}"
            labels = zoned[index % len(zoned)]
            machine = Machine(name, _address(block), capacity, node_info("hollow"), labels, settings.taints)
            own_reporter = Reporter(uplink.env) if settings.link_per_node else reporter
            nodes[name] = NodeAgent(machine, HollowRuntime(block, uplink.env.clock), shared, own_reporter)
            shared.on_close(nodes[name].close)
            if index % NODES_PER_TURN == 0:
                await asyncio.sleep(0)
        uplink.agents.update(nodes)
        if nodes:
            shared.serve(connect_nodes(list(nodes.values()), shared, settings.heartbeat))
        yield nodes


def hollow_node(settings: NodeSettings, env: Env) -> tuple[Machine, HollowRuntime]:
    capacity = as_stored(HOLLOW_CAPACITY | dict(settings.capacity))
    block = next(_blocks(settings.name, 1, capacity))
    machine = Machine(settings.name, _address(block), capacity, node_info("hollow"), settings.labels, settings.taints)
    return machine, HollowRuntime(block, env.clock)


def _blocks(name: str, nodes: int, capacity: Mapping[str, str]) -> Iterator[range]:
    """Each node's addresses. The name decides where they begin, so that two fleets are unlikely to overlap."""
    size = max(256, 1 << (whole(capacity["pods"]) + 2).bit_length())
    count = ADDRESSES.num_addresses // size
    if nodes > count:
        raise FatalError(f"{ADDRESSES} has addresses for {count} nodes of {capacity['pods']} pods, not for {nodes}")
    first = zlib.crc32(name.encode())
    starts = (int(ADDRESSES[0]) + (first + index) % count * size for index in range(nodes))
    return (range(start + 1, start + size - 1) for start in starts)


def _address(block: range) -> str:
    return str(IPv4Address(block[0]))
