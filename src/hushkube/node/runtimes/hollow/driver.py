"""The hollow runtime's `RuntimeDriver`, and the machines of a whole fleet."""

from __future__ import annotations

import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from ipaddress import IPv4Address
from pathlib import Path

from hushkube.api.values.quantity import whole
from hushkube.api.wellknown import ZONE_LABEL
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.node.network.addresses import HOLLOW_RANGE
from hushkube.node.runtimes.hollow.addresses import NodeAddresses
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.runtimes.table import HOLLOW
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import HOLLOW_CAPACITY, FleetSettings, NodeSettings, Uplink
from hushkube.node.status.machine import Machine, as_stored, hollow_node_info

USUAL_BLOCK = 256
"""Only a fleet that has no room for blocks of this many addresses gets smaller ones."""


async def refusal(settings: NodeSettings) -> None:
    return None


def warning(settings: NodeSettings) -> None:
    return None


@asynccontextmanager
async def open_runtime(settings: NodeSettings, uplink: Uplink) -> AsyncIterator[tuple[Machine, Runtime]]:
    capacity = as_stored(HOLLOW_CAPACITY | dict(settings.capacity))
    block = next(_address_blocks(settings.name, 1, capacity))
    machine = Machine(
        settings.name, _node_address(block), capacity, hollow_node_info(HOLLOW), settings.labels, settings.taints
    )
    yield machine, HollowRuntime(NodeAddresses.of_block(block), uplink.env.clock, RuleBook())


def runtime_beside(settings: NodeSettings, clock: Clock) -> HollowRuntime:
    """For the pods that a real node simulates."""
    block = next(_address_blocks(settings.name, 1, HOLLOW_CAPACITY | dict(settings.capacity)))
    return HollowRuntime(NodeAddresses.of_block(block), clock, RuleBook())


def may_have_pods(state: Path) -> bool:
    return False


def fleet_machines(settings: FleetSettings, clock: Clock, rules: RuleBook) -> Iterator[tuple[Machine, Runtime]]:
    """Each node of a fleet with its runtime. Raises FatalError if there are too few addresses."""
    capacity = as_stored(HOLLOW_CAPACITY | dict(settings.capacity))
    labels_by_zone = [{**settings.labels, ZONE_LABEL: zone} for zone in settings.zones] or [dict(settings.labels)]
    for index, block in enumerate(_address_blocks(settings.prefix, settings.nodes, capacity)):
        name = f"{settings.prefix}-{index}"
        labels = labels_by_zone[index % len(labels_by_zone)]
        machine = Machine(name, _node_address(block), capacity, hollow_node_info(HOLLOW), labels, settings.taints)
        yield machine, HollowRuntime(NodeAddresses.of_block(block), clock, rules)


def _address_blocks(name: str, nodes: int, capacity: Mapping[str, str]) -> Iterator[range]:
    """Each node's addresses. The name decides where they begin, so that two fleets are unlikely to overlap."""
    size = 1 << (whole(capacity["pods"]) + 2).bit_length()
    if nodes * USUAL_BLOCK <= HOLLOW_RANGE.num_addresses:
        size = max(size, USUAL_BLOCK)
    count = HOLLOW_RANGE.num_addresses // size
    if nodes > count:
        pods = capacity["pods"]
        raise FatalError(f"{HOLLOW_RANGE} has addresses for {count} nodes of {pods} pods, not for {nodes}")
    first = zlib.crc32(name.encode())
    starts = (int(HOLLOW_RANGE[0]) + (first + index) % count * size for index in range(nodes))
    return (range(start + 1, start + size - 1) for start in starts)


def _node_address(block: range) -> str:
    return str(IPv4Address(block[0]))
