"""The flags of `hushkube start`, `stop`, `delete`, `list` and `logs`."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from hushkube.base.terminal import say, say_table
from hushkube.cli.clusters import flags
from hushkube.cli.clusters.folder import DEFAULT_NAME, NAME_PATTERN, NamedCluster, cluster_names
from hushkube.cli.options import F

FOLLOW_SECONDS = 0.2


def _cluster(context: click.Context, parameter: click.Parameter, name: str) -> NamedCluster:
    if not context.resilient_parsing and not NAME_PATTERN.fullmatch(name):
        raise click.BadParameter(f"{name!r} must be up to 40 lower-case letters, digits and hyphens", param_hint="NAME")
    return NamedCluster(name or DEFAULT_NAME)


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in cluster_names() if name.startswith(typed)]


def _name_argument(command: F) -> F:
    return click.argument(
        "cluster", default=DEFAULT_NAME, callback=_cluster, shell_complete=_complete, metavar="[NAME]"
    )(command)


@click.command(short_help="Start a cluster in the background, and point kubectl at it.")
@_name_argument
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A YAML file of flags, such as `nodes: 3`. It replaces those of the last start.",
)
@click.option("--forget-flags", is_flag=True, help="Do not use the flags of the last start.")
@click.option(
    "--edit-kubeconfig/--no-edit-kubeconfig",
    default=None,
    help="Whether to add the cluster's context to your kubeconfig, and switch to it. Default: yes.",
)
def start(
    cluster: NamedCluster, config: Path | None, forget_flags: bool, edit_kubeconfig: bool | None, **values: Any
) -> None:
    """Start the cluster NAME, by default `default`, and return when its nodes are Ready.

    A cluster that was stopped comes back with its objects, its volumes and its flags.
    """
    from hushkube.cli.clusters import life

    given = flags.overridden(flags.from_config(config) if config else {}, flags.from_command_line(values))
    life.start(cluster, given, forget=forget_flags or config is not None, edit_kubeconfig=edit_kubeconfig)


start.params += flags.options()


@click.command(short_help="Stop a cluster, and keep its data.")
@_name_argument
def stop(cluster: NamedCluster) -> None:
    """Stop the cluster NAME and its pods. `hushkube start NAME` brings it back."""
    from hushkube.cli.clusters import life

    life.stop(cluster)


@click.command(short_help="Remove a cluster and all its data.")
@_name_argument
def delete(cluster: NamedCluster) -> None:
    """Kill the cluster NAME and its pods, and remove its context, its objects and its volumes. Images stay."""
    from hushkube.cli.clusters import life

    life.delete(cluster)


@click.command("list")
def list_clusters() -> None:
    """List your clusters."""
    rows = [("NAME", "STATUS", "NODES", "RUNTIME", "PORT")]
    for cluster in map(NamedCluster, cluster_names()):
        record = cluster.load()
        status = "Stopped" if cluster.server_pid() is None else "Running"
        used = flags.DEFAULTS | record.flags
        rows.append((cluster.name, status, str(used["nodes"]), str(used["runtime"]), str(record.port)))
    say_table(rows)


@click.command(short_help="Print a cluster's own log.")
@_name_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines while the cluster runs.")
def logs(cluster: NamedCluster, follow: bool) -> None:
    """Print the warnings and errors of the server and nodes of the cluster NAME. For a pod's, use `kubectl logs`."""
    cluster.require()
    with suppress(FileNotFoundError, KeyboardInterrupt), open(cluster.log, errors="replace") as log:
        while True:
            goes_on = follow and cluster.server_pid() is not None
            for line in log:
                say(line.removesuffix("\n"))
            if not goes_on:
                return
            time.sleep(FOLLOW_SECONDS)
