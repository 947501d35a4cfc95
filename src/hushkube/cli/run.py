"""`hushkube run`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import click

from hushkube.base.terminal import say, say_error
from hushkube.cli.envtest import prepare_assets
from hushkube.cli.runtimes import host_network_option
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
@click.option(
    "--simulate-pods", is_flag=True, help="With a real runtime: run only the chosen pods, and simulate others."
)
@host_network_option
@click.option("--kwok-nodes", is_flag=True, help="Also simulate the Nodes that have kwok's annotation.")
@click.option("--controllers", default="*", show_default=True, metavar="LIST", help="Which to run, as in '*,-job'.")
@click.option("--ingress", is_flag=True, help="Serve Ingresses, at the free ports that their status shows.")
@click.option(
    "-f", "--filename", multiple=True, metavar="FILE_OR_DIR", help="Manifests to apply first. May be repeated."
)
@click.option(
    "--envtest", is_flag=True, help="Start no cluster, and give a Go suite the programs of `hushkube envtest` instead."
)
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(
    nodes: int,
    runtime: Literal["hollow", "image", "process"],
    images: Sequence[str],
    simulate_pods: bool,
    host_network: Literal["machine", "node"],
    kwok_nodes: bool,
    controllers: str,
    ingress: bool,
    filename: Sequence[str],
    envtest: bool,
    argv: Sequence[str],
) -> None:
    """Start a cluster in memory, run COMMAND with KUBECONFIG set, and exit with its status.

    `hushkube fault` and `hushkube advance` work on this cluster.
    """
    if envtest:
        _refuse_cluster_options()
        sys.exit(_run_with_envtest(argv))
    from hushkube.testing import Cluster, ClusterError

    try:
        cluster = Cluster(
            nodes,
            runtime=runtime,
            controllers=controllers,
            images=images,
            ingress=ingress,
            simulate_pods=simulate_pods,
            host_network=host_network,
            kwok_nodes=kwok_nodes,
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    warnings.showwarning = lambda message, *_, **__: say(f"hushkube: {message}", file=sys.stderr)
    try:
        with cluster:
            cluster.apply(*filename)
            status = _run(argv, {"KUBECONFIG": str(cluster.kubeconfig)})
    except ClusterError as error:
        say_error(error)
        status = NO_CLUSTER
    except KeyboardInterrupt:
        status = INTERRUPTED
    sys.exit(status)


def _refuse_cluster_options() -> None:
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is click.core.ParameterSource.COMMANDLINE
        if is_given and option.name not in ("envtest", "argv"):
            raise click.UsageError(
                f"{option.opts[-1]} does not go with --envtest, where the suite starts its own clusters. "
                "HUSHKUBE_ENVTEST gives them controllers and nodes: see `hushkube envtest --help`"
            )


def _run_with_envtest(argv: Sequence[str]) -> int:
    """The folder is the command's own, so that the errors in it are too."""
    import tempfile

    from hushkube.envtest.assets import variables
    from hushkube.envtest.program import take_errors

    with tempfile.TemporaryDirectory(prefix="hushkube-envtest-", ignore_cleanup_errors=True) as temporary:
        folder = prepare_assets(Path(temporary))
        status = _run(argv, variables(folder))
        for error in take_errors(folder):
            say(f"hushkube: {error}", file=sys.stderr)
    return status


def _run(argv: Sequence[str], variables: Mapping[str, str]) -> int:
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
        child = subprocess.Popen(argv, env={**os.environ, **variables}, close_fds=False)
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
