"""What hollow containers use: whatever their pod's annotations and the rules say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hushkube.base.clock import Clock
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.script import lenient_script_of, reported_times, unannotated
from hushkube.node.runtimes.hollow.usage import Step
from hushkube.node.sandbox.meter import ContainerUsage, PodDisk
from hushkube.node.sandbox.protocol import Run

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class HollowMeter:
    """The `Meter` of the hollow runtime."""

    is_simulated = True

    def __init__(self, rules: RuleBook, clock: Clock) -> None:
        self._rules = rules
        self._clock = clock

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage]:
        usages = (self._usage(pod, run.container) for pod, run in runs)
        return [ContainerUsage(usage.memory, cpu_rate=usage.cpu) for usage in usages]

    async def disk(self, pod: Pod) -> PodDisk:
        names = (spec["name"] for spec in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]))
        return PodDisk({name: self._usage(pod, name).disk for name in names}, {}, {})

    def machine(self) -> None:
        return None

    async def reclaim(self, pod: Pod) -> None:
        pass

    def _usage(self, pod: Pod, container: str) -> Step:
        script = lenient_script_of(pod, container)
        behaviour = self._rules.behaviour(pod, container)
        ruled = Step()
        if behaviour is not None and behaviour.usage is not None:
            now = self._clock.now()
            started_at, _ = reported_times(pod, container, now)
            ruled = unannotated(behaviour.usage, pod, container).at(started_at, now)
        return Step(0, script.cpu_usage + ruled.cpu, script.memory_usage + ruled.memory, script.disk_usage + ruled.disk)
