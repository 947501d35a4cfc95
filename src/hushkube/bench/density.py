"""Fill the nodes, time some more pods on the full cluster, and take it all down again."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from hushkube.api.kinds import PODS, SERVICE_ACCOUNTS
from hushkube.base.tasks import background
from hushkube.bench.idle import SETTLE_SECONDS, measure_idle
from hushkube.bench.results import Plot
from hushkube.bench.stage import Stage

CALL_SECONDS = 0.05
"""The pause between the calls whose latency is measured."""
LISTEN_SECONDS = 3
MAX_POINTS = 500


class Calls:
    """Reads one small object again and again, as any other user of the cluster might."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._began = time.monotonic()
        self.samples: list[tuple[float, float]] = []  # when, and how long it took

    async def run(self) -> None:
        while True:
            sent = time.monotonic()
            await self._stage.client.get(SERVICE_ACCOUNTS, self._stage.namespace, "default")
            self.samples.append((sent - self._began, time.monotonic() - sent))
            await asyncio.sleep(CALL_SECONDS)


async def density(stage: Stage) -> None:
    calls = Calls(stage)
    run = stage.run
    await measure_fill(stage, calls)
    if stage.plan.idle_seconds:
        await measure_idle(stage)
    await stage.verify(stage.plan.pods)
    async with background(calls.run()):
        await time_starts(stage)
    await _tear_down(stage, calls)
    took = [seconds for _, seconds in calls.samples]
    run.note_spread("call", took)
    run.note("call_max_ms", 1000 * max(took))
    step = len(took) // MAX_POINTS + 1
    slowest = [(calls.samples[first][0], 1000 * max(took[first : first + step])) for first in range(0, len(took), step)]
    run.plots.append(Plot("API latency", "seconds", "ms", slowest))


async def measure_fill(stage: Stage, calls: Calls) -> None:
    run = stage.run
    pods = stage.plan.pods
    before = await stage.meter()
    async with background(calls.run()):
        await stage.fill()
    after = await stage.meter()
    seconds = stage.tracker.started[-1] - before.at
    run.note("fill_s", seconds)
    run.note("fill_pods_per_s", pods, per=seconds)
    run.note("fill_cpu_ms_per_pod", after.since(before, "cpu", 1000), per=pods)
    run.note("fill_writes_per_pod", after.since(before, "writes"), per=pods)
    requests = after.since(before, "requests")
    if requests is not None:
        run.note("fill_requests_per_pod", requests - len(calls.samples), per=pods)
    run.note("rss_mib", after.rss_mib)
    run.plots.append(_climb("Pods running", stage.tracker.started, before.at))


async def time_starts(stage: Stage) -> None:
    """Each pod is created on time whether or not the ones before it have been answered."""
    plan = stage.plan
    tracker = stage.tracker
    asked = dict[str, tuple[float, float]]()

    async def create(number: int) -> None:
        await asyncio.sleep(number / plan.rate)
        name = f"timed-{number}"
        sent = time.monotonic()
        await stage.client.create(PODS, {**stage.template("timed"), "metadata": stage.named(name)})
        asked[name] = sent, time.monotonic()

    async with background(*map(create, range(plan.timed_pods))):
        await stage.wait("Timed pods", lambda: min(len(asked), len(tracker.started) - plan.pods), plan.timed_pods)
    stages: dict[str, list[float]] = {name: [] for name in ("start", "created", "seen", "scheduled", "running")}
    for name, (sent, answered) in asked.items():
        pod = tracker.pods[name]
        assert pod.scheduled is not None
        assert pod.running is not None
        spans = (
            pod.running - sent,
            answered - sent,
            pod.added - answered,
            pod.scheduled - pod.added,
            pod.running - pod.scheduled,
        )
        for samples, span in zip(stages.values(), spans, strict=True):
            samples.append(max(span, 0))
    for name, samples in stages.items():
        stage.run.note_spread(name, samples)
    ranked = [(100 * rank / len(asked), 1000 * span) for rank, span in enumerate(sorted(stages["start"]), 1)]
    stage.run.plots.append(Plot("Pod start", "percentile", "ms", ranked))
    await asyncio.gather(*(stage.client.delete(PODS, stage.namespace, name) for name in asked))
    await stage.wait("Timed pods gone", tracker.gone.__len__, plan.timed_pods)


async def _tear_down(stage: Stage, calls: Calls) -> None:
    run = stage.run
    pods = stage.plan.pods
    before = await stage.meter()
    async with background(calls.run()):
        await stage.empty()
    run.note("teardown_s", stage.tracker.gone[-1] - before.at)
    run.plots.append(_climb("Pods gone", stage.tracker.gone[-pods:], before.at))
    await stage.pause("Settling", SETTLE_SECONDS)
    after = await stage.meter()
    run.note("teardown_cpu_ms_per_pod", after.since(before, "cpu", 1000), per=pods)
    run.note("teardown_writes_per_pod", after.since(before, "writes"), per=pods)
    run.note("teardown_404s_per_pod", after.since(before, "404"), per=pods)
    await stage.pause("Listening for traffic", LISTEN_SECONDS)
    last = await stage.meter()
    if stage.rig is not None and last.totals is not None:  # another server's could be from any time in its life
        run.note("longest_turn_ms", 1000 * last.totals["turn"])
    requests = last.since(after, "requests")
    if requests is not None:
        run.note("afterwards_traffic", requests + (last.since(after, "writes") or 0))
    await stage.verify(0)


def _climb(title: str, moments: Sequence[float], start: float) -> Plot:
    counts = range(len(moments), 0, -(len(moments) // MAX_POINTS + 1))
    return Plot(
        title, "seconds", "pods", [(0, 0), *((moments[count - 1] - start, count) for count in reversed(counts))]
    )
