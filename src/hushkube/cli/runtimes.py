"""What `up` and `node` share: the flags of a node's runtime, and what this system lacks for it."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hushkube.base.errors import FatalError
from hushkube.cli.options import F

if TYPE_CHECKING:
    from hushkube.node.settings import NodeSettings

RUNTIMES = ("process", "containerd", "hollow")


def runtime_options(command: F) -> F:
    """Gives fields of NodeSettings, under their own names."""
    for option in (
        click.option(
            "--import-image",
            "images",
            type=click.Path(path_type=Path, resolve_path=True),
            multiple=True,
            metavar="TAR",
            help="With containerd: an archive of images, as from `docker save`, to load at the start. May be repeated.",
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
        click.option(
            "--keep-pods", is_flag=True, help="When it is stopped, leave the pods running for the next start."
        ),
    ):
        command = option(command)
    return command


def with_runtime(settings: NodeSettings, given: str | None) -> NodeSettings:
    """The settings with the runtime that was given, or else with the one that the node had and its --cri-socket."""
    from hushkube.base.terminal import say
    from hushkube.node.state.record import load_record

    record = load_record(settings.data_dir)
    if given is not None or record is None:
        runtime = given or "process"
        return replace(settings, runtime=runtime, chosen_runtime=runtime)
    runtime = record.chosen_runtime
    if runtime != "process":
        say(f"hushkube: the node keeps its runtime, {runtime}; --runtime changes it.", file=sys.stderr)
    socket = settings.cri_socket
    if socket is None and record.cri_socket is not None:
        socket = Path(record.cri_socket)
    return replace(settings, runtime=runtime, chosen_runtime=runtime, cri_socket=socket)


async def runnable(settings: NodeSettings, *, or_hollow: bool = False) -> NodeSettings:
    """The settings with which this system can run the node. Raises FatalError if there are none."""
    from hushkube.base.terminal import say, say_error
    from hushkube.node.launch import process_refusal, way_out_advice

    if settings.runtime == "containerd":
        _check_containerd(settings)
    elif settings.images or settings.cri_socket:
        raise FatalError(f"{'--import-image' if settings.images else '--cri-socket'} needs --runtime containerd")
    if settings.runtime != "process":
        return settings
    refusal = await process_refusal(sandbox=settings.sandbox)
    if refusal and not or_hollow:
        refusal.add_note("To simulate pods, give --runtime hollow.")
        raise refusal
    if refusal:
        refusal.add_note("Starting a hollow node. Its pods are simulated: they show as Running, and run nothing.")
        say_error(refusal)
        return replace(settings, runtime="hollow")
    if settings.sandbox and (lack := way_out_advice()):
        say(f"hushkube: {lack}", file=sys.stderr)
    return settings


def _check_containerd(settings: NodeSettings) -> None:
    from hushkube.node.runtimes.cri.needs import archive_fault, lacks

    if not settings.sandbox:
        raise FatalError("--no-sandbox is only for --runtime process")
    lacking = lacks(settings)
    if lacking:
        raise FatalError(f"the containerd runtime needs {'; and '.join(lacking)}")
    if settings.cri_socket and not settings.cri_socket.is_socket():
        raise FatalError(f"--cri-socket {settings.cri_socket} is not a socket: start that containerd first")
    for archive in settings.images:
        fault = archive_fault(archive)
        if fault:
            raise FatalError(f"cannot import {archive}: {fault}")
