"""`hushkube run`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click

from hushkube.terminal import say

NOT_FOUND, NOT_RUNNABLE, NO_CLUSTER = 127, 126, 125


@click.command(
    short_help="Run a command beside a throwaway cluster.", context_settings={"allow_interspersed_args": False}
)
@click.option("--nodes", type=click.IntRange(0), default=1, metavar="N", help="How many nodes. Default: 1.")
@click.option(
    "--runtime",
    type=click.Choice(["hollow", "process"]),
    default="hollow",
    show_default=True,
    help="How they run pods.",
)
@click.option("--controllers", default="*", show_default=True, metavar="LIST", help="Which to run, as in '*,-job'.")
@click.option(
    "-f", "--filename", multiple=True, metavar="FILE_OR_DIR", help="Manifests to apply first. May be repeated."
)
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(
    nodes: int, runtime: Literal["hollow", "process"], controllers: str, filename: Sequence[str], argv: Sequence[str]
) -> None:
    """Start a cluster in memory, run COMMAND with KUBECONFIG set, and exit with its status.

    `hushkube fault` and `hushkube advance` work on this cluster.
    """
    from hushkube.testing import Cluster, ClusterError

    try:
        with Cluster(nodes, runtime=runtime, controllers=controllers) as cluster:
            cluster.apply(*filename)
            status = _run(argv, cluster.kubeconfig)
    except ClusterError as error:
        say(f"hushkube: {error}", file=sys.stderr)
        status = NO_CLUSTER
    sys.exit(status)


def _run(argv: Sequence[str], kubeconfig: Path) -> int:
    try:
        child = subprocess.Popen(argv, env={**os.environ, "KUBECONFIG": str(kubeconfig)})
    except OSError as error:
        say(f"hushkube: cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
    # The command decides when it is over, and keeps its cluster until then. A terminal's Ctrl-C reaches it directly.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: child.send_signal(number))
    status = child.wait()
    return status if status >= 0 else 128 - status
