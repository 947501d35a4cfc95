"""What `up` and `node` share: the flags of a node's runtime, and what this system lacks for it."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hushkube.base.errors import FatalError
from hushkube.cli.eviction import check_soft_thresholds, eviction_options
from hushkube.cli.options import F
from hushkube.node.runtimes.table import DEFAULT_RUNTIME, HOLLOW, HOST_NETWORKS, RUNTIMES, runtimes_using

if TYPE_CHECKING:
    from hushkube.node.settings import NodeSettings


def runtime_options(command: F) -> F:
    """Add the flags of a node's runtime. Each value arrives under the name of its field in NodeSettings."""
    for option in (
        click.option(
            "--import-image",
            "images",
            type=click.Path(path_type=Path, resolve_path=True),
            multiple=True,
            metavar="TAR",
            help=f"With {runtimes_using('--import-image')}: an archive of images, as from `docker save`, "
            "to load at the start. May be repeated.",
        ),
        click.option(
            "--cri-socket",
            callback=lambda _context, _option, path: Path(path.removeprefix("unix://")).absolute() if path else None,
            metavar="PATH",
            help="With containerd: use the one at this socket, and start none.",
        ),
        click.option(
            "--no-sandbox",
            "sandbox",
            flag_value=False,
            default=True,
            help="Run pods' commands with your own access to this machine's files, and no volumes.",
        ),
        eviction_options,
        click.option(
            "--keep-pods", is_flag=True, help="When it is stopped, leave the pods running for the next start."
        ),
    ):
        command = option(command)
    return command


def host_network_option(command: F) -> F:
    """For the commands that run local nodes. Any other node has its machine's address."""
    return click.option(
        "--host-network",
        type=click.Choice(HOST_NETWORKS),
        default="machine",
        metavar="|".join(HOST_NETWORKS),
        help="Whose network pods with hostNetwork get: this machine's, or their node's own as on kind. "
        "Default: machine.",
    )(command)


def with_runtime(settings: NodeSettings, given: str | None) -> NodeSettings:
    """The settings with the runtime that was given, or else with the one that the node had and its --cri-socket."""
    from hushkube.base.terminal import say
    from hushkube.node.runtimes.record import load_record

    record = load_record(settings.data_dir)
    if given is not None or record is None:
        runtime = given or DEFAULT_RUNTIME
        return replace(settings, runtime=runtime, chosen_runtime=runtime)
    runtime = record.chosen_runtime
    if runtime != DEFAULT_RUNTIME:
        say(f"hushkube: the node keeps its runtime, {runtime}; --runtime changes it.", file=sys.stderr)
    socket = settings.cri_socket
    if socket is None and record.cri_socket is not None:
        socket = Path(record.cri_socket)
    return replace(settings, runtime=runtime, chosen_runtime=runtime, cri_socket=socket)


async def runnable(settings: NodeSettings, *, or_hollow: bool = False) -> NodeSettings:
    """The settings with which this system can run the node. Raises FatalError if there are none.

    With `or_hollow`, a hollow node may stand in, unless this one has run real pods before.
    """
    from hushkube.base.terminal import say, say_error

    _check_flags(settings)
    check_soft_thresholds(settings)
    runtime = RUNTIMES[settings.runtime]
    refusal = await runtime.driver().refusal(settings)
    if refusal is None:
        warning = runtime.driver().warning(settings)
        for line in (warning or "").splitlines():
            say(f"hushkube: {line}", file=sys.stderr)
        return settings
    if not runtime.hollow_fallback:
        raise refusal
    if not or_hollow or _has_run_real_pods(settings):
        refusal.add_note("To simulate pods, give --runtime hollow.")
        raise refusal
    refusal.add_note("Starting a hollow node. Its pods are simulated: they show as Running, and run nothing.")
    say_error(refusal)
    return replace(settings, runtime=HOLLOW)


def _check_flags(settings: NodeSettings) -> None:
    accepted = RUNTIMES[settings.runtime].flags
    for flag, value in (("--import-image", settings.images), ("--cri-socket", settings.cri_socket)):
        if value and flag not in accepted:
            raise FatalError(f"{flag} needs --runtime {runtimes_using(flag)}")
    if not settings.sandbox and "--no-sandbox" not in accepted:
        raise FatalError(f"--no-sandbox is only for --runtime {runtimes_using('--no-sandbox')}")
    if settings.host_network == "node" and "--host-network" not in accepted:
        raise FatalError(f"--host-network node needs --runtime {runtimes_using('--host-network')}")
    if settings.host_network == "node" and not settings.sandbox:
        raise FatalError("--host-network node does not go with --no-sandbox, where all pods use the machine's network")


def _has_run_real_pods(settings: NodeSettings) -> bool:
    from hushkube.node.runtimes.record import load_record

    record = load_record(settings.data_dir)
    return record is not None and not RUNTIMES[record.runtime].simulated
