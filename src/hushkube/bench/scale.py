"""A very large cluster beside a small one: what a pod costs in each, and how long the large one takes to restart."""

from __future__ import annotations

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from rich.progress import Progress

from hushkube import __version__
from hushkube.api.kinds import PODS
from hushkube.api.status import ApiError
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.bench.density import Calls, measure_fill, time_starts
from hushkube.bench.idle import measure_idle
from hushkube.bench.meter import read_meter
from hushkube.bench.plans import BenchPlan
from hushkube.bench.results import BenchRun
from hushkube.bench.rig import Rig, own_cluster
from hushkube.bench.stage import Scene, Stage, staged
from hushkube.client.http import HttpClient, connect
from hushkube.client.kubeconfig import load_kubeconfig

FLEET = "hollow"
SMALL_PODS = 3000
SMALL_NODES = 100
TENTHS = 10
RESTART_SECONDS = 900
"""The longest wait for a restarted server's first list, or for a fleet to attach."""


async def scale(plan: BenchPlan, run: BenchRun, progress: Progress) -> None:
    """Each figure is noted as soon as it is known, so that a step which fails loses no earlier one."""
    small = plan._replace(nodes=min(SMALL_NODES, plan.nodes), pods=min(SMALL_PODS, plan.pods))
    costs = [await _cost_of_a_pod(small, progress) for _ in range(plan.small_rounds)]
    run.note("small_cpu_ms_per_pod", statistics.median(costs))
    async with _with_nodes(plan, run, progress) as scene:
        assert scene.rig is not None
        async with staged(scene) as stage:
            await _fill_and_rest(stage, scene.rig)
        await _restart(scene, scene.rig)


@asynccontextmanager
async def _with_nodes(plan: BenchPlan, run: BenchRun, progress: Progress) -> AsyncIterator[Scene]:
    async with (
        own_cluster() as rig,
        connect(load_kubeconfig(rig.kubeconfig), Env(), f"hushkube-bench/{__version__}") as client,
    ):
        try:
            began = time.monotonic()
            rig.add_hollow_nodes(FLEET, plan.nodes)
            await _until_attached(client, rig, plan.nodes)
            run.note("join_s", time.monotonic() - began)
            yield Scene(plan, run, client, rig, progress)
        finally:
            rig.kill_all()  # letting go of a million pods in good order would take minutes


async def _cost_of_a_pod(plan: BenchPlan, progress: Progress) -> float:
    run = BenchRun("small")
    async with _with_nodes(plan, run, progress) as scene, staged(scene) as stage:
        await measure_fill(stage, Calls(stage))
    return run.figures["fill_cpu_ms_per_pod"]


async def _fill_and_rest(stage: Stage, rig: Rig) -> None:
    run = stage.run
    calls = Calls(stage)
    async with background(_tell_of_filling(stage, rig)):
        await measure_fill(stage, calls)
    run.note("cpu_ratio", run.figures["fill_cpu_ms_per_pod"], per=run.figures["small_cpu_ms_per_pod"] or 1)
    await _note_extremes(stage, rig)
    await measure_idle(stage)
    async with background(calls.run()):
        await stage.verify(stage.plan.pods)
        await time_starts(stage)
    took = [seconds for _, seconds in calls.samples]
    run.note_spread("call", took)
    run.note("call_max_ms", 1000 * max(took))
    await _note_extremes(stage, rig)


async def _note_extremes(stage: Stage, rig: Rig) -> None:
    totals = (await stage.meter()).totals
    stage.run.note("longest_turn_ms", None if totals is None else 1000 * totals["turn"])
    stage.run.note("peak_rss_mib", rig.peak_mib("server"))
    stage.run.note("fleet_rss_mib", rig.peak_mib(FLEET))


async def _tell_of_filling(stage: Stage, rig: Rig) -> None:
    began = time.monotonic()
    for tenth in range(TENTHS):
        while len(stage.tracker.started) < stage.plan.pods * tenth / TENTHS:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        totals: Mapping[str, float] = (await stage.meter()).totals or {}
        stage.run.tell(
            f"{len(stage.tracker.started):,} pods after {time.monotonic() - began:.0f} s: the server has"
            f" {totals.get('rss', 0) / 2**20:,.0f} MiB and the fleet {rig.peak_mib(FLEET) or 0:,.0f} MiB; the server"
            f" has used {totals.get('cpu', 0):.0f} s of CPU, and paused for {1000 * totals.get('turn', 0):.0f} ms"
        )


async def _restart(scene: Scene, rig: Rig) -> None:
    plan, run, client, *_ = scene
    began = time.monotonic()
    await rig.restart_server(RESTART_SECONDS)
    page = None
    while page is None:
        _check_time(rig, began, "list its pods")
        with suppress(ApiError):
            page = await client.transport.request("GET", PODS.path(""), query={"limit": "1"})
        await asyncio.sleep(0.05 if page is None else 0)
    run.note("restart_s", time.monotonic() - began)
    found = page["metadata"].get("remainingItemCount", 0) + len(page["items"])
    if found != plan.pods:
        raise FatalError(f"after the restart the cluster lists {found} pods, where there should be {plan.pods}")
    await _until_attached(client, rig, plan.nodes)
    run.note("rejoin_s", time.monotonic() - began)
    run.note("restart_rss_mib", rig.peak_mib("server"))


async def _until_attached(client: HttpClient, rig: Rig, nodes: int) -> None:
    """And until the writes that follow have ended. Watching so many nodes would cost as much as running them."""
    began = time.monotonic()
    writes = None
    while True:
        _check_time(rig, began, "attach its nodes and come to rest")
        with suppress(ApiError):  # a server that has just started may be too busy to answer
            totals = (await read_meter(client.transport)).totals
            if totals is not None and totals["attached"] >= nodes:
                if totals["node_writes"] == writes:
                    return
                writes = totals["node_writes"]
        await asyncio.sleep(0.5)


def _check_time(rig: Rig, began: float, task: str) -> None:
    rig.check()
    if time.monotonic() - began > RESTART_SECONDS:
        raise FatalError(f"the benchmark's server did not {task} within {RESTART_SECONDS} s")
