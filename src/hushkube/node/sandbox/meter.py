"""The seam between what a node does with usage figures, and how a runtime measures them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.protocol import Run

NANO = 10**9


class ContainerUsage(NamedTuple):
    """One reading of a running container."""

    memory: int
    """Its working set, in bytes."""
    cpu_time: int = 0
    """In nanoseconds. It may fall when a process ends."""
    cpu_rate: int | None = None
    """In billionths of a processor, if the runtime knows it without a second reading."""
    processes: int = 0
    """Zero if the runtime does not tell."""


class PodDisk(NamedTuple):
    """The bytes that a pod's files take, by the name of the container or volume."""

    rootfs: Mapping[str, int]
    logs: Mapping[str, int]
    empty_dirs: Mapping[str, int]
    inodes: int = 0
    """Of all those files together."""

    def of_container(self, name: str) -> int:
        return self.rootfs.get(name, 0) + self.logs.get(name, 0)

    @property
    def total(self) -> int:
        """The pod's use of `ephemeral-storage`."""
        return sum(sum(part.values()) for part in (self.rootfs, self.logs, self.empty_dirs))


class Room(NamedTuple):
    """How much there is of something, such as the bytes of a disk, and how much of it is free."""

    capacity: int
    available: int


class MachineUsage(NamedTuple):
    """One reading of the whole machine, with all that runs on it besides the pods."""

    cpu_time: int
    memory: Room
    disk: Room
    inodes: Room = Room(0, 0)
    """Some file systems have no fixed number, and give a capacity of zero."""
    pids: Room = Room(0, 0)


class Meter(Protocol):
    """Measures what one node's pods use. It does nothing between calls."""

    is_simulated: bool
    """Its figures change only when a pod's object or status does."""

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage | None]:
        """In the same order. None stands for a run that has ended, or that cannot be measured now."""

    async def disk(self, pod: Pod) -> PodDisk:
        """Volumes in memory are left out."""

    def machine(self) -> MachineUsage | None:
        """None for a simulated node, which has nothing but its pods."""

    async def reclaim(self, pod: Pod) -> None:
        """Remove the files that `disk` counts, but not the logs, of a pod that was evicted for them and has stopped."""
