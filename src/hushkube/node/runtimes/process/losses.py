"""Whether a pod of which no process is left has lost its sandbox, or was only between two containers."""

from pathlib import Path

from hushkube.node.linux.processes import boot_id
from hushkube.node.runtimes.process.runs import KILLED, RunRecord


def has_lost_sandbox(pod_folder: Path) -> bool:
    """False only if each container's latest run has ended by itself, and the machine has been up since."""
    runs = sorted(pod_folder.glob("runs/*"), key=lambda folder: (len(folder.name), folder.name))
    latest = {folder.stem: folder for folder in runs}
    return not latest or not all(map(_ended_by_itself, latest.values()))


def _ended_by_itself(run_folder: Path) -> bool:
    record = RunRecord.load(run_folder)
    if record is None:  # its command never began
        return True
    try:
        code = int((run_folder / "exit").read_bytes().rstrip(b"\0"))
    except (OSError, ValueError):
        return False
    return code != KILLED and record.shim.birth.startswith(boot_id())
