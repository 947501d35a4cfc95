"""Asking nodes what they and their pods use: over their links, or at their ports."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping

import msgspec

from hushkube.api.kinds import NODES
from hushkube.api.objects import Object, has_condition
from hushkube.api.status import ApiError, InternalError, Unavailable
from hushkube.link.connection import Closed
from hushkube.link.messages import MAX_FRAME_BYTES, Channel, Measure
from hushkube.link.summary import Summary
from hushkube.server.handlers.streams.nodes import kubelet_tls, kubelet_url, listening_port
from hushkube.server.link.hub import Hub
from hushkube.streams.dialling import download
from hushkube.streams.frames import failure_in

ANSWER_SECONDS = 10.0
"""How long a node may take for its Summary."""
ASKED_AT_ONCE = 128

log = logging.getLogger(__name__)


async def summary_of(hub: Hub, node: str, disk: bool) -> Summary:
    """Of a node that has a link. Raises ApiError."""
    found: list[Summary] = []
    await _ask_link(hub, Measure([node], disk=disk), found.append)
    if not found:
        raise Unavailable(f'node "{node}" did not say what it uses')
    return found[0]


async def ask_nodes(
    hub: Hub, wanted: Mapping[str, Collection[str]], take: Callable[[Summary], object], *, totals: bool
) -> None:
    """`wanted` has the uids of the pods to measure, by node. A node that does not answer is left out."""
    turns = asyncio.Semaphore(ASKED_AT_ONCE)

    async def ask(names: list[str]) -> None:
        node = hub.registry.store[NODES].get("", names[0])
        port = listening_port(hub, node) if node else 0
        try:
            async with turns:
                if hub.reaches(names[0]):
                    uids = [uid for name in names for uid in wanted[name]]
                    await _ask_link(hub, Measure(names, uids, totals), take)
                elif node and port and not has_condition(node, "Ready", "Unknown"):
                    take(await _ask_kubelet(hub, node, port))
        except ApiError as error:
            log.debug("node %s did not say what it uses: %s", names[0], error)

    async with asyncio.TaskGroup() as tasks:
        for names in hub.by_link(wanted):
            tasks.create_task(ask(names))


async def _ask_link(hub: Hub, request: Measure, take: Callable[[Summary], object]) -> None:
    first = request.nodes[0]
    unheard = set(request.nodes)
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(ANSWER_SECONDS) as deadline, hub.open_on(first, request) as stream:
            while (frame := await stream.receive())[0] != Channel.STATUS:
                summary = _decoded(frame[1:], first)
                if summary.node.node_name not in unheard:
                    raise InternalError(f'node "{first}" answered for a node that it was not asked about')
                unheard.remove(summary.node.node_name)
                take(summary)
                deadline.reschedule(loop.time() + ANSWER_SECONDS)
    except (TimeoutError, Closed):
        raise Unavailable(f'node "{first}" did not say in time what it uses') from None
    failure = failure_in(frame)
    if failure is not None:
        raise failure


async def _ask_kubelet(hub: Hub, node: Object, port: int) -> Summary:
    name = node["metadata"]["name"]
    url = f"{kubelet_url(node, port)}/stats/summary?only_cpu_and_memory=true"
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            summary = _decoded(await download(url, kubelet_tls(hub), MAX_FRAME_BYTES), name)
    except TimeoutError:
        raise Unavailable(f'node "{name}" did not say in time what it uses') from None
    if summary.node.node_name != name:
        raise InternalError(f'another node answers at the address of node "{name}"')
    return summary


def _decoded(data: bytes, node: str) -> Summary:
    try:
        return msgspec.json.decode(data, type=Summary)
    except (ValueError, RecursionError) as error:
        raise InternalError(f'the summary from node "{node}" cannot be read: {error}') from None
