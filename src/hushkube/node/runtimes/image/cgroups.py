"""A cgroup for each container with a limit, where the node has been given one to divide: in version 2, or in 1."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.api.values.quantity import milli, whole
from hushkube.base.clock import Clock
from hushkube.node.runtimes.process.runs import remove_cgroups

ROOT = Path("/sys/fs/cgroup")
OWN = Path("/proc/self/cgroup")
LEAF = "hushkube"
"""In version 2 a cgroup that is divided can have no processes, so the node's own move to a child of this name."""

CPU_PERIOD = 100_000
LEAST_QUOTA = 1000
LEAVING_SECONDS = 1.0

_CONTROLLERS = ("memory", "cpu")


class Limits(NamedTuple):
    """A container's limits. Zero is none."""

    memory: int
    """In bytes."""
    cpu: int
    """In thousandths of a processor."""

    @classmethod
    def of(cls, resources: Object) -> Limits:
        return cls(whole(dig(resources, "limits", "memory") or "0"), milli(dig(resources, "limits", "cpu") or "0"))


class Cgroups(NamedTuple):
    """The cgroups in which the node may make more, for memory and for CPU. In version 2 they are the same."""

    memory: Path | None = None
    cpu: Path | None = None

    def make(self, limits: Limits) -> list[str]:
        """The folders of a run's cgroups. One without limits has none. Raises OSError."""
        if not any(limits):
            return []
        name = f"hushkube-{secrets.token_hex(12)}"
        folders: list[str] = []
        try:
            for parent in dict.fromkeys(filter(None, self)):
                if (parent / "cgroup.controllers").exists():
                    _divide(parent)
                (parent / name).mkdir()
                folders.append(str(parent / name))
            set_limits(folders, limits)
        except OSError:
            remove_cgroups(folders)
            raise
        return folders


def find_cgroups(own: Path = OWN, root: Path = ROOT) -> Cgroups:
    """Looks, and changes nothing."""
    paths: dict[str, str] = {}
    with suppress(OSError):
        for line in own.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    if not (root / "cgroup.controllers").exists():
        folders = {name: root / name / paths[name] for name in _CONTROLLERS if name in paths}
        return Cgroups(**{name: folder for name, folder in folders.items() if os.access(folder, os.W_OK)})
    folder = root / paths.get("", "")
    if folder.name == LEAF:
        folder = folder.parent
    with suppress(OSError):
        if os.access(folder / "cgroup.subtree_control", os.W_OK) and _is_ours(folder):
            return Cgroups(**dict.fromkeys(_offered(folder), folder))
    return Cgroups()


def release(folders: Sequence[str], clock: Clock) -> None:
    """Remove a run's cgroups. If a process is still on its way out of one, that follows a moment later."""
    remove_cgroups(folders)
    if any(map(os.path.exists, folders)):
        clock.call_later(LEAVING_SECONDS, lambda: remove_cgroups(folders))


def set_limits(folders: Sequence[str], limits: Limits) -> None:
    """Each cgroup takes the settings that it has files for. Raises OSError."""
    quota = limits.cpu and max(limits.cpu * CPU_PERIOD // 1000, LEAST_QUOTA)
    settings = {
        "memory.max": limits.memory or "max",
        "memory.swap.max": 0,
        "memory.oom.group": 1,
        "cpu.max": f"{quota or 'max'} {CPU_PERIOD}",
        "memory.limit_in_bytes": limits.memory or -1,
        "memory.swappiness": 0,
        "cpu.cfs_quota_us": quota or -1,
    }
    for name, value in settings.items():
        for path in _files(folders, name):
            path.write_text(f"{value}")


def limits_memory(folders: Sequence[str]) -> bool:
    return bool(_files(folders, "memory.stat"))


def memory_used(folders: Sequence[str]) -> int:
    """In bytes, without what the kernel could take back."""
    return sum(_counters(folders, "memory.stat", "anon|rss|shmem"))


def has_killed_for_memory(folders: Sequence[str]) -> bool:
    return any(any(_counters(folders, name, "oom_kill")) for name in ("memory.events", "memory.oom_control"))


def _counters(folders: Sequence[str], name: str, keys: str) -> list[int]:
    with suppress(OSError):
        text = "".join(path.read_text() for path in _files(folders, name))
        return [int(count) for count in re.findall(rf"^(?:{keys}) (\d+)$", text, re.MULTILINE)]
    return []


def _files(folders: Sequence[str], name: str) -> list[Path]:
    return [Path(folder, name) for folder in folders if Path(folder, name).exists()]


def _offered(folder: Path) -> list[str]:
    return [name for name in (folder / "cgroup.controllers").read_text().split() if name in _CONTROLLERS]


def _is_ours(folder: Path) -> bool:
    """The cgroup of a terminal can be written to as well, but its other processes are not ours to move."""
    with suppress(OSError):
        return os.getxattr(folder, "user.delegate") == b"1"  # systemd's mark
    return _is_top(folder) or set((folder / "cgroup.procs").read_text().split()) <= {str(os.getpid())}


def _is_top(folder: Path) -> bool:
    """The machine's root cgroup may have both processes and children."""
    return not (folder / "cgroup.type").exists()


def _divide(folder: Path) -> None:
    wanted = set(_offered(folder)) - set((folder / "cgroup.subtree_control").read_text().split())
    if wanted:
        _leave(folder)
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in sorted(wanted)))


def _leave(folder: Path) -> None:
    if not _is_top(folder):
        (folder / LEAF).mkdir(exist_ok=True)
        for pid in (folder / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (folder / LEAF / "cgroup.procs").write_text(pid)
