"""Makes a node's Summary when somebody asks for it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.api.values.quantity import whole
from hushkube.link.summary import (
    ContainerStats,
    CpuStats,
    FsStats,
    MemoryStats,
    NodeStats,
    PodReference,
    PodStats,
    Summary,
)
from hushkube.node.agent.cpu_rates import SHORTEST_WINDOW, CpuRates, CpuUse
from hushkube.node.pods.worker import PodWorker
from hushkube.node.sandbox.meter import PodDisk, Room
from hushkube.node.sandbox.protocol import Run

if TYPE_CHECKING:
    from hushkube.node.agent.node_agent import NodeAgent

_TIMER_SLACK = 0.01
"""A timer may fire a moment early."""


class _Container(NamedTuple):
    worker: PodWorker
    run: Run
    started_at: float


class _Use(NamedTuple):
    cpu: CpuUse
    memory: int


class _Machine(NamedTuple):
    cpu: CpuUse
    memory: Room
    disk: Room | None


class _Reading(NamedTuple):
    containers: Mapping[_Container, _Use]
    machine: _Machine | None
    is_complete: bool
    """False if a rate is missing for want of an earlier reading."""


class StatsProvider:
    """Measures one node and its pods on demand. Between calls it only keeps its last readings."""

    def __init__(self, node: NodeAgent) -> None:
        self._node = node
        self._clock = node.context.clock
        self._meter = node.runtime.meter()
        self._rates = CpuRates()

    async def summary(self, uids: Collection[str] | None = None, *, totals: bool = True, disk: bool = False) -> Summary:
        """`uids` are those of the server's pods, and None means all. `totals` are those of the node as a whole."""
        workers = {uid: self._node.worker_of(uid) for uid in self._node.tracked}
        wanted = {uid: worker for uid, worker in workers.items() if worker and (uids is None or uid in uids)}
        needs_sum = totals and self._meter.is_simulated
        running = _running_in(filter(None, workers.values()) if needs_sum else wanted.values())
        reading = await self._read(running, totals=totals)
        if not reading.is_complete:
            await self._clock.real.sleep(SHORTEST_WINDOW + _TIMER_SLACK)
            reading = await self._read(running, totals=totals)
        time = _time(self._clock.now())
        by_worker: dict[PodWorker, dict[_Container, _Use]] = {}
        for container, use in reading.containers.items():
            by_worker.setdefault(container.worker, {})[container] = use
        pods = []
        for uid, worker in wanted.items():
            if worker in by_worker:
                files = await self._meter.disk(worker.pod) if disk else None
                pods.append(_pod_stats(uid, worker.pod, by_worker[worker], files, time))
        machine = self._sum_of(reading.containers.values()) if needs_sum else reading.machine
        return Summary(_node_stats(self._node.name, machine, time), pods)

    async def _read(self, running: Sequence[_Container], *, totals: bool) -> _Reading:
        usages = await self._meter.containers([(each.worker.pod, each.run) for each in running])
        now = self._clock.real.monotonic()
        self._rates.forget_old(now)
        containers = {}
        is_complete = True
        for container, usage in zip(running, usages, strict=True):
            if usage is None:
                continue
            if usage.cpu_rate is None:
                cpu = self._rates.add((container.worker.pod["metadata"]["uid"], container.run), usage.cpu_time, now)
            else:
                age = max(self._clock.now() - container.started_at, 0)
                cpu = CpuUse(usage.cpu_rate, 0, round(usage.cpu_rate * age))
            if cpu is None:
                is_complete = False
            else:
                containers[container] = _Use(cpu, usage.memory)
        machine = self._meter.machine() if totals else None
        if machine is None:
            return _Reading(containers, None, is_complete)
        cpu = self._rates.add(self._node.name, machine.cpu_time, now)
        if cpu is None:
            return _Reading(containers, None, False)
        return _Reading(containers, _Machine(cpu, machine.memory, machine.disk), is_complete)

    def _sum_of(self, uses: Collection[_Use]) -> _Machine:
        """A simulated node uses what its pods use."""
        capacity = whole(self._node.machine.capacity["memory"])
        total = _total(uses)
        return _Machine(total.cpu, Room(capacity, capacity - total.memory), None)


def _running_in(workers: Iterable[PodWorker]) -> list[_Container]:
    return [_Container(worker, run, started_at) for worker in workers for run, started_at in worker.running().items()]


def _total(uses: Collection[_Use]) -> _Use:
    cpu = CpuUse(
        sum(use.cpu.rate for use in uses),
        max((use.cpu.window for use in uses), default=0),
        sum(use.cpu.total for use in uses),
    )
    return _Use(cpu, sum(use.memory for use in uses))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _cpu_stats(cpu: CpuUse, time: datetime) -> CpuStats:
    return CpuStats(time, cpu.rate, cpu.total, round(cpu.window, 3))


def _memory_stats(used: int, time: datetime, available: int | None = None) -> MemoryStats:
    return MemoryStats(time, available, usage_bytes=used, working_set_bytes=used)


def _node_stats(name: str, machine: _Machine | None, time: datetime) -> NodeStats:
    if machine is None:
        return NodeStats(name)
    memory = _memory_stats(machine.memory.capacity - machine.memory.available, time, max(machine.memory.available, 0))
    disk = machine.disk
    fs = FsStats(time, disk.available, disk.capacity, disk.capacity - disk.available) if disk else None
    return NodeStats(name, _cpu_stats(machine.cpu, time), memory, fs)


def _pod_stats(
    uid: str, pod: Object, uses: Mapping[_Container, _Use], files: PodDisk | None, time: datetime
) -> PodStats:
    containers = [
        ContainerStats(
            container.run.container,
            _time(int(container.started_at)),
            _cpu_stats(use.cpu, time),
            _memory_stats(use.memory, time),
            FsStats(time, used_bytes=files.rootfs.get(container.run.container, 0)) if files else None,
            FsStats(time, used_bytes=files.logs.get(container.run.container, 0)) if files else None,
        )
        for container, use in uses.items()
    ]
    total = _total(uses.values())
    began = dig(pod, "status", "startTime")
    return PodStats(
        PodReference(pod["metadata"]["name"], pod["metadata"]["namespace"], uid),
        datetime.fromisoformat(began) if began else containers[0].start_time,
        containers,
        _cpu_stats(total.cpu, time),
        _memory_stats(total.memory, time),
        [FsStats(time, used_bytes=size, name=name) for name, size in files.empty_dirs.items()] if files else None,
        FsStats(time, used_bytes=files.total) if files else None,
    )
