"""Picks the transport: the link where the server offers it, and otherwise the standard API."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.backoff import ReconnectBackoff
from hushkube.node.transports.leases import LeaseRenewer
from hushkube.node.transports.link import LinkTransport
from hushkube.node.transports.standard import StandardTransport

DIALS_AT_ONCE = 64
"""So that the handshakes of a large fleet do not keep it from answering pings."""


async def connect_nodes(
    nodes: Sequence[NodeAgent], context: NodeContext, heartbeat: str, port: int | None = None
) -> None:
    """Keep nodes connected until cancelled. Those with the same reporter share a link.

    With no link, a node that has a `port` listens there for its streams.
    """
    linked = heartbeat == "link" and await ReconnectBackoff(context).retry(context.uplink.dialer.offered)
    groups: dict[Reporter, list[NodeAgent]] = {}
    for node in nodes:
        groups.setdefault(node.reporter, []).append(node)
    leases = LeaseRenewer(context)
    async with AsyncExitStack() as listeners, asyncio.TaskGroup() as tasks:
        tasks.create_task(leases.run())
        if not linked:
            if context.uplink.servers is not None:
                context.uplink.servers.has_no_link = True
            if port is not None:
                await _listen(nodes[0], port, listeners)
            tasks.create_task(StandardTransport(nodes, context, leases).run())
            return
        dials = asyncio.Semaphore(DIALS_AT_ONCE)
        for reporter, group in groups.items():
            link = LinkTransport(reporter, context, leases, dials, tasks)
            for node in group:
                link.add(node)
            tasks.create_task(link.run())


async def _listen(node: NodeAgent, port: int, listeners: AsyncExitStack) -> None:
    from hushkube.node.transports.listener.serve import listening

    port = await listeners.enter_async_context(listening(node, port))
    node.machine = replace(node.machine, port=port)
