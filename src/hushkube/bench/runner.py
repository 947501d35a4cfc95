"""Running a plan, on clusters of its own or on one that it is given."""

from __future__ import annotations

from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from rich.progress import Progress

from hushkube import __version__
from hushkube.api.kinds import NODES
from hushkube.api.status import ApiError, Forbidden
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.bench.density import density
from hushkube.bench.failover import DOOMED, failover
from hushkube.bench.idle import idle
from hushkube.bench.plans import BenchPlan
from hushkube.bench.results import BenchRun
from hushkube.bench.rig import Rig, own_cluster
from hushkube.bench.scale import scale
from hushkube.bench.stage import Scene, staged
from hushkube.client.http import connect
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.node.runtimes.table import RUNTIMES

_SCENARIOS = {"density": density, "idle": idle, "failover": failover}


async def run_plan(plan: BenchPlan, kubeconfig: Path | None, progress: Progress) -> list[BenchRun]:
    """One run for each runtime, or one on the given cluster's own nodes."""
    try:
        if kubeconfig is not None:
            return [await _run(plan, "cluster", kubeconfig, None, progress)]
        runs = []
        for runtime in plan.runtimes:
            async with own_cluster() as rig:
                _add_nodes(rig, plan, runtime)
                runs.append(await _run(plan, runtime, rig.kubeconfig, rig, progress))
    except ApiError as error:
        raise FatalError(f"the benchmark failed: {error.message}") from None
    return runs


async def run_at_scale(plan: BenchPlan, progress: Progress) -> tuple[BenchRun, FatalError | None]:
    """This takes long, so it prints its figures as it goes, and returns those that it has if it fails."""
    run = BenchRun("hollow", plan.nodes, plan.pods, tell=partial(progress.console.out, highlight=False))
    failure = None
    try:
        await scale(plan, run, progress)
    except* (ApiError, FatalError) as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        failure = FatalError(f"the benchmark failed: {first}")
    return run, failure


def _add_nodes(rig: Rig, plan: BenchPlan, runtime: str) -> None:
    if not RUNTIMES[runtime].simulated:
        for number in range(plan.nodes):
            rig.add_real_node(f"real-{number}", runtime)
        return
    doomed = 1 if plan.scenario == "failover" else 0
    rig.add_hollow_nodes("hollow", plan.nodes - doomed, link_per_node=plan.link_per_node)
    if doomed:
        rig.add_hollow_nodes(DOOMED, 1)


async def _run(plan: BenchPlan, name: str, kubeconfig: Path, rig: Rig | None, progress: Progress) -> BenchRun:
    run = BenchRun(name, plan.nodes if rig else 0, plan.pods)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            connect(load_kubeconfig(kubeconfig), Env(), f"hushkube-bench/{__version__}")
        )
        if rig is None:
            with suppress(Forbidden):
                run.nodes = len(await client.list(NODES))
                if plan.pods and not run.nodes:
                    raise FatalError("that cluster has no nodes: add some, for example with `hushkube hollow`")
        stage = await stack.enter_async_context(staged(Scene(plan, run, client, rig, progress)))
        if rig is not None:
            await stage.wait_for_nodes(plan.nodes)
        await _SCENARIOS[plan.scenario](stage)
    return run
