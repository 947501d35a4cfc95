"""One look at what a node has left. The pods are measured only if the answer depends on them, and only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hushkube.api.values.quantity import whole
from hushkube.node.agent.eviction import policy
from hushkube.node.agent.eviction.policy import DISK, INODES, MEMORY, PIDS, SIGNALS, DiskGrowth, PodUse, Shortage
from hushkube.node.pods.worker import PodWorker
from hushkube.node.sandbox.meter import ContainerUsage, MachineUsage, Meter, PodDisk, Room
from hushkube.node.settings import EvictionSettings


class Survey:
    """Finds out whether the node is short of something, and what each pod uses of it."""

    def __init__(
        self,
        meter: Meter,
        workers: Sequence[PodWorker],
        capacity: Mapping[str, str],
        settings: EvictionSettings,
        growth: DiskGrowth,
    ) -> None:
        """`growth` is carried from one look to the next."""
        self._growth = growth
        self._meter = meter
        self._workers = workers
        self._capacity = capacity
        self._settings = settings
        self._machine = meter.machine()
        self._files: dict[PodWorker, PodDisk] = {}
        self._uses: dict[str, Mapping[PodWorker, PodUse]] = {}

    async def hard_shortage(self, resource: str) -> Shortage | None:
        thresholds = self._settings.thresholds
        if thresholds is None:
            return await self._shortage(resource, None) if resource in policy.REQUESTABLE else None
        given = thresholds.get(SIGNALS[resource])
        return None if given is None else await self._shortage(resource, given)

    async def soft_shortage(self, resource: str) -> Shortage | None:
        given = self._settings.soft.get(SIGNALS[resource])
        return None if given is None else await self._shortage(resource, given.amount)

    async def uses(self, resource: str) -> Mapping[PodWorker, PodUse]:
        if resource not in self._uses:
            measure = {MEMORY: self._of_memory, DISK: self._of_disk, INODES: self._of_inodes, PIDS: self._of_pids}
            self._uses[resource] = await measure[resource]()
        return self._uses[resource]

    async def files(self, worker: PodWorker) -> PodDisk:
        if worker not in self._files:
            self._files[worker] = await self._meter.disk(worker.pod)
        return self._files[worker]

    async def _shortage(self, resource: str, given: str | None) -> Shortage | None:
        """Of the machine, or of a capacity that the node was given. With no threshold `given`, the default holds."""
        if self._machine is not None:
            room = _room_of(self._machine, resource)
            threshold = policy.threshold_of(given, room.capacity) if given else await self._default(resource, room)
            if room.capacity and room.available < threshold:
                return Shortage(resource, threshold, room.available)
        if resource in policy.REQUESTABLE and (self._machine is None or resource in self._settings.declared):
            capacity = whole(self._capacity[resource])
            threshold = policy.threshold_of(given or "0", capacity)
            available = capacity - await self._used(resource)
            if available < threshold:
                return Shortage(resource, threshold, available)
        return None

    async def _default(self, resource: str, room: Room) -> int:
        if resource == MEMORY:
            return policy.MEMORY_THRESHOLD
        if not policy.may_lack_disk(room):
            self._growth.reset()
            return 0
        used = await self._used(DISK)
        return policy.default_disk_threshold(room, used, self._growth.added(used))

    async def _used(self, resource: str) -> int:
        return sum(use.total for use in (await self.uses(resource)).values())

    async def _containers(self) -> dict[PodWorker, dict[str, ContainerUsage]]:
        runs = [(worker, each.run) for worker in self._workers for each in worker.containers if each.alive]
        usages = await self._meter.containers([(worker.pod, run) for worker, run in runs])
        found: dict[PodWorker, dict[str, ContainerUsage]] = {worker: {} for worker in self._workers}
        for (worker, run), usage in zip(runs, usages, strict=True):
            found[worker][run.container] = usage or ContainerUsage(0)
        return found

    async def _of_memory(self) -> dict[PodWorker, PodUse]:
        uses = {}
        for worker, containers in (await self._containers()).items():
            sizes = {name: usage.memory for name, usage in containers.items()}
            uses[worker] = PodUse(worker.pod, sum(sizes.values()), sizes)
        return uses

    async def _of_pids(self) -> dict[PodWorker, PodUse]:
        return {
            worker: PodUse(worker.pod, sum(usage.processes for usage in containers.values()), {})
            for worker, containers in (await self._containers()).items()
        }

    async def _of_inodes(self) -> dict[PodWorker, PodUse]:
        return {worker: PodUse(worker.pod, (await self.files(worker)).inodes, {}) for worker in self._workers}

    async def _of_disk(self) -> dict[PodWorker, PodUse]:
        uses = {}
        for worker in self._workers:
            files = await self.files(worker)
            containers = {each.name: files.of_container(each.name) for each in worker.containers}
            uses[worker] = PodUse(worker.pod, files.total, containers)
        return uses


def _room_of(machine: MachineUsage, resource: str) -> Room:
    return {MEMORY: machine.memory, DISK: machine.disk, INODES: machine.inodes, PIDS: machine.pids}[resource]
