"""Measures a container's memory by its processes, for where there is no cgroup to do it."""

import os
from contextlib import suppress

_PAGE = os.sysconf("SC_PAGE_SIZE")
_UNRECLAIMABLE = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")


def resident(pid: int) -> int:
    """In bytes, of the container that this process leads. Quick, but shared pages count once for each process."""
    total = 0
    for folder in _processes(pid):
        with suppress(OSError), open(f"{folder}/statm", "rb", buffering=0) as file:
            total += int(file.read().split()[1]) * _PAGE
    return total


def used(pid: int) -> int:
    """Slower, and only what the kernel could not take back. An ephemeral container's processes are left out."""
    total = 0
    for folder in _processes(pid):
        with suppress(OSError):
            if os.path.samefile(f"{folder}/ns/mnt", f"/proc/{pid}/ns/mnt"):
                with open(f"{folder}/smaps_rollup", "rb") as file:
                    total += sum(int(line.split()[1]) << 10 for line in file if line.startswith(_UNRECLAIMABLE))
    return total


def _processes(pid: int) -> list[str]:
    """The container's own /proc lists them, with those that were started beside its command."""
    own = f"/proc/{pid}/root/proc"
    with suppress(OSError):
        return [f"{own}/{name}" for name in os.listdir(own) if name.isdigit()]
    return []
