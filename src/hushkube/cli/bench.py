"""`hushkube bench`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hushkube.base.errors import FatalError
from hushkube.bench.plans import DENSITY_OBJECTIVES, PRESETS, BenchPlan
from hushkube.bench.results import BenchReport, Objective
from hushkube.cli.options import DURATION, F
from hushkube.node.runtimes.table import RUNTIMES, TEST_RUNTIMES

if TYPE_CHECKING:
    import asyncio

MISSED = 3
INTERRUPTED = 130
PODS_PER_NODE = 110
MAX_REAL_NODES = 32


def _count(name: str, default: int, least: int, meaning: str) -> Callable[[F], F]:
    return click.option(
        name, type=click.IntRange(least), default=default, metavar="N", help=f"{meaning} Default: {default}."
    )


def _output_options(command: F) -> F:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    command = click.option("--report", type=file, metavar="FILE.html", help="Also write one HTML file with plots.")(
        command
    )
    return click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")(command)


def _cluster_options(command: F) -> F:
    for option in (
        click.option(
            "--image",
            default="busybox",
            show_default=True,
            help="For a cluster that runs images. It must have sh and sleep.",
        ),
        click.option("--link-per-node", is_flag=True, help="Give each hollow node a connection of its own."),
        click.option(
            "--runtime",
            "runtimes",
            type=click.Choice(TEST_RUNTIMES),
            multiple=True,
            help="The kind of node. Default: hollow. Give both to compare them.",
        ),
        click.option(
            "--kubeconfig",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Use this cluster and its nodes, in a new namespace. Default: a cluster of the benchmark's own.",
        ),
    ):
        command = option(command)
    return command


@click.group(short_help="Measure a cluster: its density, idle cost or failover.")
def command() -> None:
    """Measure a cluster. The exit status is 3 if an objective is missed."""


@command.command()
@_count("--nodes", 10, 1, "Nodes of its own cluster.")
@_count("--pods", 300, 1, "Pods to fill them with.")
@_count("--timed-pods", 100, 1, "Further pods, whose start is timed.")
@_count("--rate", 20, 1, "Timed pods a second.")
@_cluster_options
@_output_options
def density(**flags: Any) -> None:
    """Fill the nodes, time pod starts and API calls, and tear it all down."""
    _start("density", DENSITY_OBJECTIVES, **flags)


@command.command()
@_count("--nodes", 100, 1, "Nodes of its own cluster.")
@_count("--pods", 1000, 0, "Pods to run on them.")
@click.option(
    "--duration", "idle_seconds", type=DURATION, default="30s", show_default=True, help="How long to measure."
)
@_cluster_options
@_output_options
def idle(**flags: Any) -> None:
    """Measure CPU, memory, requests and writes while nothing changes."""
    if flags["idle_seconds"] < 1:
        raise click.BadParameter("it must be at least 1s", param_hint="--duration")
    _start("idle", {} if flags["kubeconfig"] else {"idle_writes": Objective(0)}, **flags)


@command.command()
@_count("--nodes", 5, 2, "Hollow nodes, of which one is killed.")
@_count("--pods", 50, 1, "Pods to run on them.")
@click.option(
    "--toleration", type=DURATION, default="0s", show_default=True, help="How long pods wait for a lost node."
)
@click.option("--kubeconfig", hidden=True)
@_output_options
def failover(toleration: float, **flags: Any) -> None:
    """Kill a node, and time until its pods run elsewhere. Always on a cluster of its own."""
    if flags["kubeconfig"]:
        raise click.UsageError("failover kills a node, so it runs only on a cluster of its own: leave out --kubeconfig")
    objectives = {"unknown_s": Objective(2), "replaced_s": Objective(toleration + 10)}
    _start("failover", objectives, toleration=round(toleration), **flags)


@command.command(epilog="\b\n" + "\n".join(f"{name:18} {preset.meaning}" for name, preset in PRESETS.items()))
@click.argument("name", type=click.Choice(list(PRESETS)), metavar="NAME")
@_output_options
def preset(name: str, as_json: bool, report: Path | None) -> None:
    """Run a named case, on a cluster of its own."""
    _run(f"{name}: {PRESETS[name].meaning}", PRESETS[name].plan, None, as_json, report)


def _start(
    scenario: Any,
    objectives: dict[str, Objective],
    *,
    as_json: bool,
    report: Path | None,
    kubeconfig: Path | None,
    **fields: Any,
) -> None:
    source = click.get_current_context().get_parameter_source
    own = [
        name
        for name in ("nodes", "runtimes", "link_per_node")
        if source(name) == click.core.ParameterSource.COMMANDLINE
    ]
    if kubeconfig and own:
        raise click.UsageError(
            "with --kubeconfig the cluster's own nodes are used: leave out --nodes, --runtime and --link-per-node"
        )
    runtimes = tuple(dict.fromkeys(fields.pop("runtimes", ()))) or ("hollow",)
    plan = BenchPlan(scenario, objectives=objectives, runtimes=runtimes, **fields)
    needed = plan.pods + plan.timed_pods * (scenario == "density")
    left = plan.nodes - (scenario == "failover")
    if not kubeconfig and needed > left * PODS_PER_NODE:
        raise click.UsageError(f"{needed} pods do not fit on {left} nodes of {PODS_PER_NODE}: ask for more --nodes")
    if any(not RUNTIMES[name].simulated for name in runtimes) and plan.nodes > MAX_REAL_NODES:
        raise click.UsageError(
            f"each real node is a process, so there can be at most {MAX_REAL_NODES}: ask for fewer --nodes"
        )
    _run(scenario, plan, kubeconfig, as_json, report)


def _run(title: str, plan: BenchPlan, kubeconfig: Path | None, as_json: bool, html: Path | None) -> None:
    from hushkube.base.foreground import run_until_stopped

    if html is not None and not html.absolute().parent.is_dir():
        raise click.BadParameter(f"there is no folder {html.parent}", param_hint="--report")
    reports: list[BenchReport] = []

    async def measure() -> None:
        from hushkube.bench.runner import run_at_scale, run_plan
        from hushkube.bench.terminal import progress_bars

        failure = None
        with progress_bars() as progress:
            if plan.scenario == "scale":
                run, failure = await run_at_scale(plan, progress)
                runs = [run]
            else:
                runs = await run_plan(plan, kubeconfig, progress)
        size = f" on {runs[0].nodes:,} nodes" * bool(runs[0].nodes)
        reports.append(
            BenchReport(title if ":" in title else f"{title}: {plan.pods:,} pods{size}", runs, plan.objectives)
        )
        _show(reports[0], as_json, html)
        if failure is not None:
            raise failure

    async def main(stop: asyncio.Event) -> None:
        from hushkube.base.tasks import race

        await race(measure(), stop.wait())

    run_until_stopped(main)
    if not reports:
        sys.exit(INTERRUPTED)
    sys.exit(MISSED if reports[0].missed() else 0)


def _show(report: BenchReport, as_json: bool, html: Path | None) -> None:
    from hushkube.bench.page import page
    from hushkube.bench.terminal import print_table

    if as_json:
        click.echo(json.dumps(report.as_json(), indent=2))
    else:
        print_table(report)
    try:
        if html is not None:
            html.write_text(page(report), encoding="utf-8")
    except OSError as error:
        raise FatalError(f"cannot write {html}: {error.strerror}") from None
