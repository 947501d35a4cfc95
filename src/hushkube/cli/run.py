"""`hushkube run`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import click

from hushkube.base.terminal import say, say_error
from hushkube.node.runtimes.table import TEST_RUNTIMES

NOT_FOUND = 127
NOT_RUNNABLE = 126
NO_CLUSTER = 125
INTERRUPTED = 130
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)


@click.command(
    short_help="Run a command beside a throwaway cluster.", context_settings={"allow_interspersed_args": False}
)
@click.option("--nodes", type=click.IntRange(0), default=1, metavar="N", help="How many nodes. Default: 1.")
@click.option(
    "--runtime",
    type=click.Choice(TEST_RUNTIMES),
    default="hollow",
    show_default=True,
    help="How they run pods.",
)
@click.option(
    "--import-image",
    "images",
    multiple=True,
    metavar="TAR",
    help="With image: an archive of images, as from `docker save`, to load first. May be repeated.",
)
@click.option("--controllers", default="*", show_default=True, metavar="LIST", help="Which to run, as in '*,-job'.")
@click.option(
    "-f", "--filename", multiple=True, metavar="FILE_OR_DIR", help="Manifests to apply first. May be repeated."
)
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(
    nodes: int,
    runtime: Literal["hollow", "image", "process"],
    images: Sequence[str],
    controllers: str,
    filename: Sequence[str],
    argv: Sequence[str],
) -> None:
    """Start a cluster in memory, run COMMAND with KUBECONFIG set, and exit with its status.

    `hushkube fault` and `hushkube advance` work on this cluster.
    """
    from hushkube.testing import Cluster, ClusterError

    try:
        cluster = Cluster(nodes, runtime=runtime, controllers=controllers, images=images)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    try:
        with cluster:
            cluster.apply(*filename)
            status = _run(argv, cluster.kubeconfig)
    except ClusterError as error:
        say_error(error)
        status = NO_CLUSTER
    except KeyboardInterrupt:
        status = INTERRUPTED
    sys.exit(status)


def _run(argv: Sequence[str], kubeconfig: Path) -> int:
    child: subprocess.Popen[bytes] | None = None
    early_signals: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if child is None:
            early_signals.append(number)
        elif not (number in _FROM_KEYS and _is_in_foreground()):  # a terminal's keys reach the command directly
            child.send_signal(number)

    # The command decides when it is over, and keeps its cluster until then. It may be running before Popen returns.
    for number in (*_FROM_KEYS, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # one that is ignored, as under nohup, stays so for the command
            signal.signal(number, pass_on)
    try:
        # Descriptors that we were given, such as make's or `3>log`, are the command's. Python's own are not inherited.
        child = subprocess.Popen(argv, env={**os.environ, "KUBECONFIG": str(kubeconfig)}, close_fds=False)
    except OSError as error:
        say(f"hushkube: cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
    for early in early_signals:
        child.send_signal(early)
    status = child.wait()
    return status if status >= 0 else 128 - status


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
