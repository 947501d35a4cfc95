"""`hushkube hollow`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from hushkube.cli.agents import devices_option, node_name, node_options, uplink_to, zones_option
from hushkube.cli.options import kubeconfig_option


@click.command("hollow")
@kubeconfig_option
@click.option("--nodes", type=click.IntRange(min=1), default=1, show_default=True, metavar="N", help="How many.")
@click.option("--prefix", default="hollow", show_default=True, callback=node_name, help="They are PREFIX-0 and so on.")
@click.option("--link-per-node", is_flag=True, help="Give each node its own connection, as real nodes have.")
@zones_option
@click.option("--normal-events", is_flag=True, help="Record events such as Started too, not only warnings.")
@devices_option("--devices", "Devices that each node advertises.")
@node_options
def command(kubeconfigs: tuple[Path, ...], servers: tuple[str, ...], **described: Any) -> None:
    """Run many simulated nodes in one process."""
    import asyncio

    from hushkube.base.foreground import run_until_stopped
    from hushkube.base.terminal import say
    from hushkube.client.kubeconfig import load_kubeconfig
    from hushkube.node.launch import FleetSettings, run_fleet

    settings = FleetSettings(**described)

    async def main(stop: asyncio.Event) -> None:
        async with uplink_to(load_kubeconfig(*kubeconfigs).at(servers), "hushkube-hollow") as uplink:
            say(f"Hollow nodes ({settings.nodes}, from {settings.prefix}-0 on) are joining {uplink.server}")
            await run_fleet(settings, uplink, stop)

    run_until_stopped(main)
