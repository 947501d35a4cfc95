"""One look at a node's memory and disk. The pods are measured only if the answer depends on them, and only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hushkube.api.values.quantity import whole
from hushkube.node.agent.eviction import policy
from hushkube.node.agent.eviction.policy import DISK, MEMORY, PRESSURES, DiskGrowth, PodUse, Shortage
from hushkube.node.pods.worker import PodWorker
from hushkube.node.sandbox.meter import Meter, PodDisk, Room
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

    async def shortage(self, resource: str) -> Shortage | None:
        """Of the machine, or of a capacity that the node was given."""
        thresholds = self._settings.thresholds
        given = (thresholds or {}).get(PRESSURES[resource].signal)
        if thresholds is not None and given is None:
            return None
        if self._machine is not None:
            room = self._machine.memory if resource == MEMORY else self._machine.disk
            threshold = policy.threshold_of(given, room.capacity) if given else await self._default(resource, room)
            if room.available < threshold:
                return Shortage(resource, threshold, room.available)
        if self._machine is None or resource in self._settings.declared:
            capacity = whole(self._capacity[resource])
            threshold = policy.threshold_of(given or "0", capacity)
            available = capacity - await self._used(resource)
            if available < threshold:
                return Shortage(resource, threshold, available)
        return None

    async def uses(self, resource: str) -> Mapping[PodWorker, PodUse]:
        if resource not in self._uses:
            self._uses[resource] = await (self._of_memory() if resource == MEMORY else self._of_disk())
        return self._uses[resource]

    async def files(self, worker: PodWorker) -> PodDisk:
        if worker not in self._files:
            self._files[worker] = await self._meter.disk(worker.pod)
        return self._files[worker]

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

    async def _of_memory(self) -> dict[PodWorker, PodUse]:
        runs = [(worker, each.run) for worker in self._workers for each in worker.containers if each.alive]
        usages = await self._meter.containers([(worker.pod, run) for worker, run in runs])
        sizes: dict[PodWorker, dict[str, int]] = {worker: {} for worker in self._workers}
        for (worker, run), usage in zip(runs, usages, strict=True):
            sizes[worker][run.container] = usage.memory if usage else 0
        return {worker: PodUse(worker.pod, sum(own.values()), own) for worker, own in sizes.items()}

    async def _of_disk(self) -> dict[PodWorker, PodUse]:
        uses = {}
        for worker in self._workers:
            files = await self.files(worker)
            containers = {each.name: files.of_container(each.name) for each in worker.containers}
            uses[worker] = PodUse(worker.pod, files.total, containers)
        return uses
