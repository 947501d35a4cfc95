"""The process runtime of one node."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from hushkube.base.tasks import background, task_group
from hushkube.node.keeper.requests import NODE_NETWORK
from hushkube.node.linux.keeper_client import KeeperClient
from hushkube.node.network.rootless.node import FoundNetwork, RootlessNetwork
from hushkube.node.runtimes.folders import saved_pods
from hushkube.node.runtimes.process.commands import ignored_fields
from hushkube.node.runtimes.process.runs import ProcessRun, disown_copied_runs, records_in
from hushkube.node.runtimes.process.sandbox import ProcessSandbox, kill_runs
from hushkube.node.sandbox.protocol import PodHandle
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.node.state.folder import STATE
from hushkube.node.volumes.claims import ClaimPaths

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.meter import Meter


class ProcessRuntime:
    """The `Runtime` whose containers are host programs, which the keeper starts."""

    def __init__(self, settings: NodeSettings, uplink: Uplink, address: str, tasks: asyncio.TaskGroup) -> None:
        data_dir = settings.data_dir.resolve()
        self.uplink = uplink
        self.spawn = tasks.create_task
        self.confines = settings.sandbox
        self.hidden = [str(path.resolve()) for path in (data_dir, *settings.hide)]
        self.pods = data_dir / STATE / "pods"
        self.pods.mkdir(parents=True, exist_ok=True)
        disown_copied_runs(self.pods)
        self.live: set[ProcessRun] = set()
        self.claims = ClaimPaths(data_dir, uplink)
        self.keeper = KeeperClient(data_dir / STATE, uplink.env.clock.real, lambda: [run.folder for run in self.live])
        self.network = RootlessNetwork(settings, uplink, address, self.keeper, tasks, self._find_network())

    @asynccontextmanager
    async def running(self, *, keep_pods: bool) -> AsyncIterator[None]:
        try:
            async with background(self.keeper.run(), self.keeper.stalls.run(), self.claims.run(), self.network.run()):
                yield
        finally:
            self.network.close()
            if not keep_pods:
                for folder in self.pods.glob("*"):
                    kill_runs(folder)
            await self.keeper.close(wait=not keep_pods)

    def saved(self) -> Iterator[Pod]:
        return saved_pods(self.pods, kill_runs)

    def sandbox(self, handle: PodHandle) -> ProcessSandbox:
        return ProcessSandbox(self, handle)

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        self.keeper.stalls.on_trouble = tell

    def refusal(self, pod: Pod) -> tuple[str, str] | None:
        return None

    def ignored(self, pod: Pod) -> Sequence[str]:
        return ignored_fields(pod, confined=self.confines, networked=not self.network.shares_machine_with(pod))

    def takes_room(self, pod: Pod) -> bool:
        return True

    def meter(self) -> Meter:
        from hushkube.node.runtimes.process.meter import ProcessMeter

        return ProcessMeter(self.pods)

    def _find_network(self) -> FoundNetwork | None:
        for record in (record for folder in self.pods.iterdir() for record in records_in(folder) if record.networked):
            namespace = record.shim.open_entry(f"fd/{NODE_NETWORK}")
            if namespace is not None:
                return FoundNetwork.of(namespace, record.shim.pid)
        return None


@asynccontextmanager
async def process_runtime(settings: NodeSettings, uplink: Uplink, address: str) -> AsyncIterator[ProcessRuntime]:
    """Unless `keep_pods` is set, no process is left after the block."""
    async with task_group() as tasks:
        runtime = ProcessRuntime(settings, uplink, address, tasks)
        async with runtime.running(keep_pods=settings.keep_pods):
            yield runtime
