"""`hushkube node`"""

from __future__ import annotations

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from hushkube.cli.agents import node_name, node_options, uplink_to
from hushkube.cli.options import default_data_dir, kubeconfig_option
from hushkube.cli.runtimes import RUNTIMES, runnable, runtime_options


@click.command("node")
@kubeconfig_option
@click.option(
    "--name", default=lambda: os.uname().nodename.lower(), callback=node_name, help="Default: this machine's name."
)
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="For its state, volumes and static pods (DIR/manifests). Default: nodes/NAME in the default data folder.",
)
@click.option("--runtime", type=click.Choice(RUNTIMES), default="process", show_default=True)
@click.option(
    "--bind",
    type=ip_address,
    callback=lambda _context, _option, address: str(address),
    default="127.0.0.1",
    show_default=True,
    metavar="ADDR",
    help="Where node ports, load balancers and host ports listen.",
)
@runtime_options
@node_options
def command(kubeconfig: Path, servers: tuple[str, ...], name: str, data_dir: Path | None, **described: Any) -> None:
    """Run one node agent."""
    import asyncio

    from hushkube.client.kubeconfig import load_kubeconfig
    from hushkube.node.launch import NodeSettings, run_node
    from hushkube.running import run_until_stopped
    from hushkube.terminal import say

    folder = data_dir or default_data_dir() / "nodes" / name
    in_a_data_folder = (kubeconfig.parent / "pki").is_dir() and kubeconfig.name == "kubeconfig"
    hide = kubeconfig.parent if in_a_data_folder else kubeconfig, default_data_dir()
    settings = NodeSettings(name, folder, hide=hide, **described)

    async def main(stop: asyncio.Event) -> None:
        async with uplink_to(load_kubeconfig(kubeconfig).at(servers), "hushkube-node") as uplink:
            await runnable(settings)
            say(f"Node {name} ({settings.runtime} runtime) is joining {uplink.server}")
            await run_node(settings, uplink, stop)

    run_until_stopped(main)
