"""`hushkube fault` and `hushkube advance`. Each subcommand is named as its URL is, and each option as its field."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from hushkube.api.wellknown import TESTING_PATH
from hushkube.cli.connect import connected
from hushkube.cli.options import DURATION, F, kubeconfig_option, namespace_option


def _send(kubeconfigs: tuple[Path, ...], **options: object) -> None:
    fields = {re.sub(r"_(.)", lambda found: found[1].upper(), name): value for name, value in options.items()}
    with connected(*kubeconfigs) as client:
        if "namespace" in fields:
            fields["namespace"] = fields["namespace"] or client.credentials.namespace
        client.request("POST", f"{TESTING_PATH}{click.get_current_context().command.name}", fields, seconds=None)


def _container_options(command: F) -> F:
    command = click.option("-c", "--container", default="", metavar="NAME", help="Default: the pod's first.")(command)
    return namespace_option(kubeconfig_option(command))


@click.group(short_help="Make something fail, on a cluster started for testing.")
def command() -> None:
    """Make something fail. The cluster must come from `hushkube up --testing` or `hushkube run`."""


@command.command("kill-node")
@click.argument("node")
@kubeconfig_option
def kill_node(**options: Any) -> None:
    """As if the node's agent had been killed."""
    _send(**options)


@command.command("freeze-node")
@click.argument("node")
@kubeconfig_option
def freeze_node(**options: Any) -> None:
    """As if the node had hung or been partitioned."""
    _send(**options)


@command.command("revive-node")
@click.argument("node")
@kubeconfig_option
def revive_node(**options: Any) -> None:
    """Bring back a killed or frozen node."""
    _send(**options)


@command.command("crash-container")
@click.argument("pod")
@click.option("--exit-code", type=click.IntRange(0, 255), default=1, metavar="N", help="Default: 1.")
@_container_options
def crash_container(**options: Any) -> None:
    """End a running container with an exit code."""
    _send(**options)


@command.command("fail-probe")
@click.argument("pod")
@click.argument("probe", type=click.Choice(["startup", "liveness", "readiness"]))
@click.option("--stop", is_flag=True, help="Let the probe pass again.")
@_container_options
def fail_probe(stop: bool, **options: Any) -> None:
    """Make each check of a probe fail."""
    _send(failing=not stop, **options)


@command.command("fail-requests")
@click.argument("code", type=click.Choice(["409", "429", "500"]))
@click.option("--verb", default="", metavar="VERB", help="Such as list, create or patch. Default: any.")
@click.option("--resource", default="", metavar="PLURAL", help="Such as pods or widgets/status. Default: any.")
@click.option("--client", default="", metavar="NAME", help="As `hushkube top` shows it. Default: any.")
@click.option("--count", type=click.IntRange(0), default=1, metavar="N", help="How many; 0 ends it early. Default: 1.")
@kubeconfig_option
def fail_requests(code: str, **options: Any) -> None:
    """Answer the next matching requests with an error."""
    _send(code=int(code), **options)


@command.command("drop-watches")
@kubeconfig_option
def drop_watches(**options: Any) -> None:
    """End every open watch."""
    _send(**options)


@command.command("compact")
@kubeconfig_option
def compact(**options: Any) -> None:
    """Forget past changes, so that a watch that resumes gets 410."""
    _send(**options)


@click.command("advance", short_help="Let time pass at once, on a cluster started for testing.")
@click.argument("seconds", type=DURATION, metavar="DURATION")
@kubeconfig_option
def advance(**options: Any) -> None:
    """Let DURATION, such as 6m or 24h, pass at once for evictions, back-offs, TTLs and CronJobs."""
    _send(**options)
