"""What hollow containers use: whatever their pod's annotations say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hushkube.node.runtimes.hollow.script import lenient_script_of
from hushkube.node.sandbox.meter import ContainerUsage, PodDisk
from hushkube.node.sandbox.protocol import Run

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class HollowMeter:
    """The `Meter` of the hollow runtime."""

    is_simulated = True

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage]:
        scripts = (lenient_script_of(pod, run.container) for pod, run in runs)
        return [ContainerUsage(script.memory_usage, cpu_rate=script.cpu_usage) for script in scripts]

    async def disk(self, pod: Pod) -> PodDisk:
        names = (spec["name"] for spec in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]))
        return PodDisk({name: lenient_script_of(pod, name).disk_usage for name in names}, {}, {})

    def machine(self) -> None:
        return None

    async def reclaim(self, pod: Pod) -> None:
        pass
