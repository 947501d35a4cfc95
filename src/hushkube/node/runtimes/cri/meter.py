"""Measures containers by asking containerd."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.node.runtimes.cri.client import Containerd
from hushkube.node.runtimes.cri.configs import OWNER, UID
from hushkube.node.runtimes.cri.messages import Message
from hushkube.node.runtimes.meter import FolderMeter
from hushkube.node.sandbox.meter import ContainerUsage, PodDisk
from hushkube.node.sandbox.protocol import Run

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

STATS_SECONDS = 5.0


class CriMeter(FolderMeter):
    """The `Meter` of the containerd runtime."""

    def __init__(self, pods: Path, containerd: Containerd, owner: str) -> None:
        super().__init__(pods)
        self._containerd = containerd
        self._owner = owner

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage | None]:
        found = {}
        for stats in await self._stats({}) if runs else ():
            if stats.HasField("cpu") and stats.HasField("memory"):
                metadata = stats.attributes.metadata
                usage = ContainerUsage(stats.memory.working_set_bytes.value, stats.cpu.usage_core_nano_seconds.value)
                found[stats.attributes.labels[UID], Run(metadata.name, metadata.attempt)] = usage
        return [found.get((pod["metadata"]["uid"], run)) for pod, run in runs]

    async def disk(self, pod: Pod) -> PodDisk:
        """containerd measures what containers have written by itself, every ten seconds."""
        listed = await self._stats({UID: pod["metadata"]["uid"]})
        listed.sort(key=lambda stats: stats.attributes.metadata.attempt)
        rootfs = {stats.attributes.metadata.name: stats.writable_layer.used_bytes.value for stats in listed}
        files = await super().disk(pod)
        inodes = sum(stats.writable_layer.inodes_used.value for stats in listed)
        return files._replace(rootfs=rootfs, inodes=files.inodes + inodes)

    async def _stats(self, labels: dict[str, str]) -> list[Message]:
        wanted = {"label_selector": {OWNER: self._owner, **labels}}
        with suppress(OSError):  # the node's Ready condition tells of a containerd that is down
            return list((await self._containerd.call("ListContainerStats", STATS_SECONDS, filter=wanted)).stats)
        return []
