"""What a cluster costs while nothing changes."""

from hushkube.bench.stage import Stage

SETTLE_SECONDS = 2


async def idle(stage: Stage) -> None:
    began = await stage.meter()
    await stage.fill()
    await measure_idle(stage)
    stage.run.note("refused_requests", (await stage.meter()).since(began, "429"))
    await stage.verify(stage.plan.pods)


async def measure_idle(stage: Stage) -> None:
    await stage.pause("Settling", SETTLE_SECONDS)
    before = await stage.meter()
    await stage.pause("Idling", stage.plan.idle_seconds)
    after = await stage.meter()
    run = stage.run
    run.note("idle_cpu_percent", after.since(before, "cpu", 100), per=after.at - before.at)
    run.note("idle_requests", after.since(before, "requests"))
    run.note("idle_writes", after.since(before, "writes"))
    run.note("rss_mib", after.rss_mib)
