"""What is mounted where."""

import os
import re
from pathlib import Path

from hushkube.node.keeper import syscalls


def mount_table() -> list[tuple[Path, str]]:
    """Each mount point and its file system's type, oldest first."""
    rows = [line.split(b" ") for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line]
    return [(_unescaped(row[4]), row[row.index(b"-") + 1].decode()) for row in rows]


def file_system_of(path: Path) -> str:
    above = [
        (len(point.parts), age, kind) for age, (point, kind) in enumerate(mount_table()) if path.is_relative_to(point)
    ]
    return max(above, default=(0, 0, ""))[2]


def unmount_under(folder: Path) -> None:
    """Raises OSError, after which the folder must not be removed: what is mounted in it would be emptied."""
    inside = f"{folder.resolve()}/"
    while points := {point for point, _ in mount_table() if str(point).startswith(inside)}:
        for point in points:
            if points.isdisjoint(point.parents):  # the others go with these, unless they were hidden under them
                syscalls.unmount(str(point))


def _unescaped(text: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), text)))
