"""A real node that runs only the chosen pods, and simulates all others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from hushkube.api.semantics.simulation import container_ids, is_chosen, is_simulated
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.sandbox.meter import ContainerUsage, MachineUsage, Meter, PodDisk
from hushkube.node.sandbox.protocol import PodHandle, Run, Runtime, Sandbox

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class MixedRuntime:
    """Hands each pod to one of two runtimes. A pod stays with the one that has started it."""

    def __init__(self, real: Runtime, hollow: HollowRuntime) -> None:
        self._real = real
        self._hollow = hollow
        self._saved: set[str] = set()

    def runs_for_real(self, pod: Pod) -> bool:
        if pod["metadata"]["uid"] in self._saved:
            return True
        return not is_simulated(pod) if container_ids(pod) else is_chosen(pod)

    def saved(self) -> Iterable[Pod]:
        pods = list(self._real.saved())
        self._saved = {pod["metadata"]["uid"] for pod in pods}
        return pods

    def sandbox(self, handle: PodHandle) -> Sandbox:
        return self._runtime_of(handle.pod).sandbox(handle)

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        self._real.on_trouble(tell)

    def refusal(self, pod: Pod) -> tuple[str, str] | None:
        return self._runtime_of(pod).refusal(pod)

    def ignored(self, pod: Pod) -> Sequence[str]:
        return self._runtime_of(pod).ignored(pod)

    def takes_room(self, pod: Pod) -> bool:
        return self._runtime_of(pod).takes_room(pod)

    def meter(self) -> Meter:
        return _MixedMeter(self._real.meter(), self._hollow.meter(), self.runs_for_real)

    def _runtime_of(self, pod: Pod) -> Runtime:
        return self._real if self.runs_for_real(pod) else self._hollow


class _MixedMeter:
    is_simulated = False

    def __init__(self, real: Meter, hollow: Meter, runs_for_real: Callable[[Pod], bool]) -> None:
        self._real = real
        self._hollow = hollow
        self._runs_for_real = runs_for_real

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage | None]:
        real = iter(await self._real.containers([each for each in runs if self._runs_for_real(each[0])]))
        hollow = iter(await self._hollow.containers([each for each in runs if not self._runs_for_real(each[0])]))
        return [next(real if self._runs_for_real(pod) else hollow) for pod, _ in runs]

    async def disk(self, pod: Pod) -> PodDisk:
        return await self._meter_of(pod).disk(pod)

    def machine(self) -> MachineUsage | None:
        return self._real.machine()

    async def reclaim(self, pod: Pod) -> None:
        await self._meter_of(pod).reclaim(pod)

    def _meter_of(self, pod: Pod) -> Meter:
        return self._real if self._runs_for_real(pod) else self._hollow
