"""What `up` and `node` share: the flags of a node's runtime, and what this system lacks for it."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from hushkube.cli.options import F

if TYPE_CHECKING:
    from hushkube.node.settings import NodeSettings

RUNTIMES = ("process", "hollow")


def runtime_options(command: F) -> F:
    """Gives fields of NodeSettings, under their own names."""
    for option in (
        click.option(
            "--no-sandbox",
            "sandbox",
            flag_value=False,
            default=True,
            help="Run pods' commands with your own access to this machine's files, and no volumes.",
        ),
        click.option(
            "--keep-pods", is_flag=True, help="On SIGINT or SIGTERM, leave the pods running for the next start."
        ),
    ):
        command = option(command)
    return command


async def runnable(settings: NodeSettings, *, or_hollow: bool = False) -> NodeSettings:
    """The settings with which this system can run the node. Raises FatalError if there are none."""
    from hushkube.errors import FatalError
    from hushkube.node.launch import sandbox_refusal, way_out_advice
    from hushkube.terminal import say

    if settings.runtime != "process":
        return settings
    if sys.platform != "linux" and not or_hollow:
        raise FatalError("the process runtime needs Linux: use --runtime hollow")
    if settings.sandbox and (why := await sandbox_refusal()):
        if not or_hollow:
            raise FatalError(f"this system refuses the sandbox ({why}): use --no-sandbox or --runtime hollow")
        advice = "Starting a hollow node, whose pods run no commands; --no-sandbox runs them unguarded."
        say(f"hushkube: this system refuses the pods' sandbox ({why}). {advice}", file=sys.stderr)
        return replace(settings, runtime="hollow")
    if settings.sandbox and (lack := way_out_advice()):
        say(f"hushkube: {lack}", file=sys.stderr)
    return settings
