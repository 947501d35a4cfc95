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
        if "pod" in fields:
            fields["namespace"] = fields["namespace"] or client.credentials.namespace
        client.request("POST", f"{TESTING_PATH}{click.get_current_context().command.name}", fields, seconds=None)


def _code(context: click.Context, parameter: click.Parameter, text: str) -> int | str | None:
    if re.fullmatch("[45][0-9][0-9]", text):
        return int(text)
    if text not in ("drop", "none"):
        raise click.BadParameter(f"{text!r} is not a code from 400 to 599, `drop` or `none`")
    return None if text == "none" else text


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
@click.argument("code", callback=_code)
@click.option("--verb", default="", metavar="VERB", help="Such as list, create or patch. Default: any.")
@click.option("--resource", default="", metavar="PLURAL", help="Such as pods or widgets/status. Default: any.")
@click.option("--client", default="", metavar="NAME", help="As `hushkube top` shows it. Default: any.")
@click.option("--user", default="", metavar="NAME", help="Such as system:serviceaccount:NS:NAME. Default: any.")
@click.option("-n", "--namespace", default="", metavar="NAME", help="Default: any.")
@click.option("--name", default="", metavar="NAME", help="The object's. Default: any.")
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="Let so many pass first.")
@click.option("--delay", type=DURATION, default="0", metavar="DURATION", help="Answer so much later.")
@click.option(
    "--when",
    type=click.Choice(["arrival", "commit", "stored"]),
    default="arrival",
    help="Fail a request as it arrives (the default), or a write just before or after its change is stored.",
)
@click.option("--count", type=click.IntRange(0), default=1, metavar="N", help="How many; 0 ends it early. Default: 1.")
@kubeconfig_option
def fail_requests(**options: Any) -> None:
    """Answer the next matching requests with an error.

    CODE is from 400 to 599, or `drop` to close the connection, or `none` for a delay alone.
    """
    _send(**options)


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
