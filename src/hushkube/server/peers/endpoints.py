"""Keeping the `kubernetes` Service pointed at the live servers."""

from __future__ import annotations

from contextlib import ExitStack

from hushkube.api.kinds import ENDPOINT_SLICES, ENDPOINTS
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue
from hushkube.registry.api_endpoints import NAME, NAMESPACE, is_published, publish_servers
from hushkube.registry.registry import Registry
from hushkube.server.peers.members import Members
from hushkube.store.collection import Event, Scope


async def publish_members(registry: Registry, client: Client, members: Members) -> None:
    servers = members.live.values() or [members.own]
    await publish_servers(registry.store, client, [(server.host, server.port) for server in servers])


async def keep_published(registry: Registry, client: Client, members: Members) -> None:
    store = registry.store
    queue = WorkQueue[str]("server-endpoints", registry.env)

    def on_slice(event: Event) -> None:
        if is_published(event.old or event.new or {}):
            queue.add(NAME)

    with ExitStack() as listening:
        listening.callback(members.listen(lambda: queue.add(NAME)))
        listening.callback(store[ENDPOINTS].listen(lambda _: queue.add(NAME), Scope(NAMESPACE, NAME)))
        listening.callback(store[ENDPOINT_SLICES].listen(on_slice, Scope(NAMESPACE)))
        queue.add(NAME)
        await queue.run(lambda _: publish_members(registry, client, members))
