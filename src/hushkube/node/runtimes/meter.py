"""What the real runtimes measure alike: the machine, and the files in their pods' folders."""

from __future__ import annotations

import asyncio
import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hushkube.node.sandbox.meter import NANO, MachineUsage, PodDisk, Room
from hushkube.node.volumes.files import remove_folder

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

TICK = NANO // os.sysconf("SC_CLK_TCK")
"""The unit of the times in /proc, in nanoseconds."""

KERNEL_SETTINGS = Path("/proc/sys/kernel")
_BLOCK = 512
_BUSY = (1, 2, 3, 6, 7)
"""The columns of /proc/stat for user, nice, system, irq and softirq."""


class Footprint(NamedTuple):
    """What some files take of a disk."""

    size: int = 0
    inodes: int = 0


class FolderMeter:
    """The base of the `Meter` of a runtime that keeps a folder for each pod."""

    is_simulated = False

    def __init__(self, pods: Path) -> None:
        self._pods = pods

    async def disk(self, pod: Pod) -> PodDisk:
        return await asyncio.to_thread(self._disk, pod)

    def machine(self) -> MachineUsage:
        with open("/proc/stat", "rb") as file:
            times = file.readline().split()
        words = Path("/proc/meminfo").read_bytes().split()
        memory = (int(words[words.index(name) + 1]) << 10 for name in (b"MemTotal:", b"MemAvailable:"))
        disk = os.statvfs(self._pods)
        return MachineUsage(
            sum(int(times[column]) for column in _BUSY) * TICK,
            Room(*memory),
            Room(disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize),
            Room(disk.f_files, disk.f_favail),
            _process_ids(),
        )

    async def reclaim(self, pod: Pod) -> None:
        for path in self._reclaimable(self._pods / pod["metadata"]["uid"], pod):
            await asyncio.to_thread(remove_folder, path)

    def _reclaimable(self, folder: Path, pod: Pod) -> list[Path]:
        return [folder / "volumes" / name for name in _empty_dirs_on_disk(pod)]

    def _written_in(self, run_folder: Path) -> Footprint:
        """What the run has added to its root file system, if that is kept in its folder."""
        return Footprint()

    def _disk(self, pod: Pod) -> PodDisk:
        folder = self._pods / pod["metadata"]["uid"]
        rootfs: Counter[str] = Counter()
        logs: Counter[str] = Counter()
        volumes = {name: footprint_of(folder / "volumes" / name) for name in _empty_dirs_on_disk(pod)}
        inodes = sum(each.inodes for each in volumes.values())
        with suppress(OSError):  # it is being removed
            for run_folder in folder.glob("runs/*"):
                container = run_folder.stem
                written = self._written_in(run_folder)
                log_files = [footprint_of(path) for path in run_folder.glob("log.*")]
                rootfs[container] += written.size
                logs[container] += sum(each.size for each in log_files)
                inodes += written.inodes + len(log_files)
        return PodDisk(rootfs, logs, {name: each.size for name, each in volumes.items()}, inodes)


def _process_ids() -> Room:
    """Each thread takes one. A system that hides these figures must still tell of its memory and its disk."""
    try:
        capacity = min(int((KERNEL_SETTINGS / name).read_bytes()) for name in ("pid_max", "threads-max"))
        in_use = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[2])
    except OSError:
        return Room(0, 0)
    return Room(capacity, capacity - in_use)


def _empty_dirs_on_disk(pod: Pod) -> list[str]:
    volumes = (volume for volume in pod["spec"].get("volumes", ()) if "emptyDir" in volume)
    return [volume["name"] for volume in volumes if volume["emptyDir"].get("medium") != "Memory"]


def footprint_of(path: Path, changed_since: float | None = None) -> Footprint:
    """As `du -x` counts it. What cannot be read, or goes meanwhile, counts as nothing."""
    size = 0
    inodes = 0
    linked: set[int] = set()
    for status in _statuses(path):
        if status.st_ino not in linked and (changed_since is None or status.st_mtime > changed_since):
            size += status.st_blocks * _BLOCK
            inodes += 1
        if status.st_nlink > 1:
            linked.add(status.st_ino)
    return Footprint(size, inodes)


def _statuses(top: Path) -> Iterator[os.stat_result]:
    """It does not recurse, since a pod can nest folders as deep as it likes."""
    paths = [str(top)]
    device = None
    while paths:
        path = paths.pop()
        with suppress(OSError):
            status = os.lstat(path)
            device = device or status.st_dev
            if status.st_dev == device:
                yield status
                if stat.S_ISDIR(status.st_mode):
                    paths += (f"{path}/{name}" for name in os.listdir(path))
