"""`hushkube join-token`"""

from __future__ import annotations

import shlex
import sys
import time
from pathlib import Path

import click

from hushkube.base.terminal import say
from hushkube.cli.agents import node_name, server_option
from hushkube.cli.connect import connected
from hushkube.cli.options import DURATION, kubeconfig_option

LONGEST_TTL = 366 * 86400


def _ttl(context: click.Context, parameter: click.Parameter, seconds: float) -> float:
    if not 1 <= seconds <= LONGEST_TTL:
        raise click.BadParameter("a token lasts between 1s and a year (8784h)")
    return seconds


@click.command("join-token")
@kubeconfig_option
@click.option("--ttl", type=DURATION, default="24h", show_default=True, callback=_ttl, help="How long it is good for.")
@click.option("--name", callback=node_name, help="Make it good for this node only, which may be one that exists.")
@server_option("The addresses at which the other machine reaches the servers. Default: those that they listen at.")
def command(kubeconfigs: tuple[Path, ...], ttl: float, name: str | None, servers: tuple[str, ...]) -> None:
    """Print the command with which another machine joins as a node."""
    from hushkube.api.objects import timestamp
    from hushkube.cli import bootstrap_tokens

    with connected(*kubeconfigs) as client:
        pin = bootstrap_tokens.open_to_joining(client)
        servers = servers or bootstrap_tokens.server_addresses(client)
        expires = time.time() + ttl
        token = bootstrap_tokens.new_token(client, expires, name)
    if all(map(bootstrap_tokens.is_loopback, servers)):
        advice = "for other machines, start it with `hushkube up --bind ADDRESS`, or give --server"
        say(
            f"The server is known by a loopback address only, so just this machine can join: {advice}.", file=sys.stderr
        )
    say(f"The token is good until {timestamp(expires)}.", file=sys.stderr)
    flags = ["--server", ",".join(servers), "--token", token, "--ca-hash", pin, *(["--name", name] if name else [])]
    say(shlex.join(["hushkube", "node", *flags]))
