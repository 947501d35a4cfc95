"""The cgroup above a node's containers, in version 1 or 2. runc makes it, and makes and removes those below."""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
LOOKS = 100
LOOK_SECONDS = 0.02


class Cgroups:
    """Reads the memory counters of a node's containers, and removes their cgroups when the node stops."""

    def __init__(self, name: str, root: Path = ROOT) -> None:
        self.parent = f"/{name}"
        """As CRI wants it."""
        self.unified = (root / "cgroup.controllers").exists()
        self._name = name
        self._root = root

    def leave_to_systemd(self) -> None:
        """For a containerd that asks systemd for its cgroups."""
        self.parent = "hushkube.slice"

    def oom_killed(self, container_id: str) -> bool | None:
        """Whether the kernel has killed one of a container's processes for memory. None once its cgroup is gone."""
        file = "memory.events" if self.unified else "memory.oom_control"
        with suppress(OSError):
            counters = (self._memory_cgroup(container_id) / file).read_text()
            found = re.search(r"^oom_kill (\d+)", counters, re.MULTILINE)
            if found:
                return int(found[1]) > 0
        return None

    def memory_used(self, container_id: str) -> int:
        """In bytes, or 0 if it cannot be told."""
        file = "memory.current" if self.unified else "memory.usage_in_bytes"
        with suppress(OSError):
            return int((self._memory_cgroup(container_id) / file).read_text())
        return 0

    def remove(self) -> None:
        """Kill what is left in it. It blocks while that ends."""
        for _ in range(LOOKS):
            if self._is_swept():
                return
            time.sleep(LOOK_SECONDS)

    def _memory_cgroup(self, container_id: str) -> Path:
        hierarchy = self._root if self.unified else self._root / "memory"
        return hierarchy / self._name / container_id

    def _is_swept(self) -> bool:
        tops = [self._root / self._name] if self.unified else list(self._root.glob(f"*/{self._name}"))
        for top in tops:
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):
                    for pid in filter(None, map(int, Path(folder, "cgroup.procs").read_text().split())):
                        os.kill(pid, signal.SIGKILL)
                    os.rmdir(folder)
        return not any(top.exists() for top in tops)
