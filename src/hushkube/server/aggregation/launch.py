"""The two tasks of aggregation. Both sleep, with no timer, while no APIService names a Service."""

from __future__ import annotations

import asyncio

from hushkube.api.kinds import API_SERVICES
from hushkube.base.tasks import task_group
from hushkube.client.protocol import Client
from hushkube.registry.extensions import Extension
from hushkube.registry.registry import Registry


async def monitor_extensions(registry: Registry) -> None:
    """Every server runs this, since each needs its own knowledge of what the extension servers serve."""
    changed = asyncio.Event()
    running: dict[tuple[str, str], tuple[Extension, asyncio.Task[None]]] = {}
    stop = registry.store[API_SERVICES].listen(lambda _: changed.set())
    try:
        async with task_group() as tasks:
            while True:
                changed.clear()
                extensions = registry.catalog.extensions
                for key in [key for key, (extension, _) in running.items() if extensions.get(key) is not extension]:
                    running.pop(key)[1].cancel()
                for key in extensions.keys() - running.keys():
                    from hushkube.server.aggregation.monitor import Monitor

                    running[key] = (extensions[key], tasks.create_task(Monitor(registry, extensions[key]).run()))
                await changed.wait()
    finally:
        stop()


async def report_availability(registry: Registry, client: Client) -> None:
    """Only the leader runs this, so that servers which see different things do not write in turns."""
    changed = asyncio.Event()
    catalog = registry.catalog
    catalog.on_extension_checked.add(changed.set)
    try:
        while True:
            changed.clear()
            if catalog.extensions:
                from hushkube.server.aggregation.availability import write_conditions

                await write_conditions(registry, client)
            await changed.wait()
    finally:
        catalog.on_extension_checked.remove(changed.set)
