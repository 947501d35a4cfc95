"""`hushkube node`"""

from __future__ import annotations

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from hushkube.cli.agents import node_name, node_options, uplink_to
from hushkube.cli.options import default_data_dir, kubeconfig_option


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
@click.option("--runtime", type=click.Choice(["process", "hollow"]), default="process", show_default=True)
@click.option(
    "--bind",
    type=ip_address,
    callback=lambda _context, _option, address: str(address),
    default="127.0.0.1",
    show_default=True,
    metavar="ADDR",
    help="Where node ports, load balancers and host ports listen.",
)
@click.option("--keep-pods", is_flag=True, help="On SIGINT or SIGTERM, leave the pods running for the next start.")
@click.option("--no-sandbox", is_flag=True, help="Run commands with all your rights on your files, and no volumes.")
@node_options
def command(kubeconfig: Path, name: str, data_dir: Path | None, no_sandbox: bool, **described: Any) -> None:
    """Run one node agent."""
    import asyncio
    import sys

    from hushkube.errors import FatalError
    from hushkube.node.launch import NodeSettings, run_node, sandbox_refusal, way_out_advice
    from hushkube.running import run_until_stopped
    from hushkube.terminal import say

    folder = data_dir or default_data_dir() / "nodes" / name
    in_a_data_folder = (kubeconfig.parent / "pki").is_dir() and kubeconfig.name == "kubeconfig"
    hide = kubeconfig.parent if in_a_data_folder else kubeconfig, default_data_dir()
    settings = NodeSettings(name, folder, sandbox=not no_sandbox, hide=hide, **described)

    async def main(stop: asyncio.Event) -> None:
        async with uplink_to(kubeconfig, "hushkube-node") as uplink:
            if settings.runtime == "process" and sys.platform != "linux":
                raise FatalError("the process runtime needs Linux: use --runtime hollow")
            if settings.runtime == "process" and settings.sandbox and (refusal := await sandbox_refusal()):
                raise FatalError(f"this system refuses the sandbox ({refusal}): use --no-sandbox or --runtime hollow")
            if settings.runtime == "process" and settings.sandbox and (lack := way_out_advice()):
                say(f"hushkube: {lack}", file=sys.stderr)
            say(f"Node {name} ({settings.runtime} runtime) is joining {uplink.server}")
            await run_node(settings, uplink, stop)

    run_until_stopped(main)
