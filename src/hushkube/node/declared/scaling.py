"""Adding and removing declared nodes, through any client."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import EMPTY, Object, has_condition, key_of
from hushkube.api.status import ApiError, Conflict, NotFound
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.client.protocol import Client
from hushkube.node.declared.groups import NodeGroup, members_of, new_nodes

V = TypeVar("V")

REQUESTS_AT_ONCE = 32
PATIENCE = 60.0
"""Waiting ends with an error when no further node has become ready for this long."""


class Resized(NamedTuple):
    """The names of the nodes by which a group has changed."""

    added: Sequence[str]
    removed: Sequence[str]


async def resize(client: Client, group: NodeGroup, clock: Clock) -> Resized:
    """The nodes with the highest numbers are the first to go."""
    existing = await client.list(NODES)
    members = [node["metadata"]["name"] for node in members_of(group.name, existing)]
    surplus = members[group.nodes :]
    await remove_nodes(client, surplus)
    return Resized(
        await add_nodes(client, new_nodes(group, max(group.nodes - len(members), 0), existing), clock), surplus
    )


async def add_nodes(client: Client, nodes: Sequence[Object], clock: Clock) -> list[str]:
    """Returns their names when they are ready. The first goes alone, so that a shape which is refused makes none."""
    for batch in (nodes[:1], nodes[1:]):
        await _for_each(batch, lambda node: client.create(NODES, node))
    names = [node["metadata"]["name"] for node in nodes]
    if names:
        await _until_ready(client, names, clock)
    return names


async def remove_nodes(client: Client, names: Collection[str]) -> None:
    """Their pods are deleted too. Left to the pod garbage collector, they would seem to run on for a while."""

    async def delete_node(name: str) -> None:
        with suppress(NotFound):
            await client.delete(NODES, "", name)

    async def delete_pods(name: str) -> None:
        for pod in await client.list(PODS, fields=f"spec.nodeName={name}"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            with suppress(NotFound, Conflict):
                await client.delete(PODS, *key_of(pod), options)

    await _for_each(names, delete_node)
    await _for_each(names, delete_pods)


async def _for_each(items: Iterable[V], request: Callable[[V], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await request(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(REQUESTS_AT_ONCE):
                tasks.create_task(work())
    except* ApiError as errors:
        raise errors.exceptions[0] from None


async def _until_ready(client: Client, names: Iterable[str], clock: Clock) -> None:
    nodes = await client.informer(NODES)
    waiting = {name for name in names if nodes.get("", name) is not None}
    progress = asyncio.Event()

    def follow(old: Object | None, new: Object | None) -> None:
        name = key_of(new or old or EMPTY)[1]
        if name in waiting and (new is None or has_condition(new, "Ready")):
            waiting.remove(name)
            progress.set()

    nodes.subscribe(follow)
    try:
        while waiting:
            progress.clear()
            async with clock.real.timeout(PATIENCE):
                await progress.wait()
    except TimeoutError:
        raise FatalError(f"{len(waiting)} of the new nodes are not Ready, such as {min(waiting)}") from None
    finally:
        nodes.unsubscribe(follow)
        client.release(nodes)
