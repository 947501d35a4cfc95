"""Runs the host of a test process's clusters. Only `testing.launcher` starts this."""

import asyncio

from hushkube.base.foreground import run_until_stopped


async def main(stop: asyncio.Event) -> None:
    from hushkube.testing.host import host_clusters

    await host_clusters(stop)


run_until_stopped(main)
