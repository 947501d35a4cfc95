"""What is done to a volume's files with a container's rights: finding a subPath, and applying `fsGroup`.

A container may be replacing files with links meanwhile, so all of it goes by way of descriptors.
"""

import os
import stat
from contextlib import ExitStack, suppress

_FOLDER_BITS = stat.S_ISGID | 0o770
_FILE_BITS = 0o660


class OutsideVolume(ValueError):
    """A link makes a subPath lead out of its volume."""


def part_of(volume: str, sub_path: str) -> str:
    """The real path of a subPath, which is made if it is missing. Raises OutsideVolume."""
    top = os.path.realpath(volume)
    path = os.path.realpath(os.path.join(top, sub_path))
    if os.path.commonpath([top, path]) != top:
        raise OutsideVolume(f'the subPath "{sub_path}" leads out of its volume')
    if not os.path.exists(path):
        _make_within(top, os.path.relpath(path, top))
    return path


def _make_within(volume: str, sub_path: str) -> None:
    """With the volume's own mode."""
    with ExitStack() as opened:
        parent = os.open(volume, os.O_DIRECTORY)
        opened.callback(os.close, parent)
        mode = stat.S_IMODE(os.fstat(parent).st_mode)
        for name in sub_path.split("/"):
            missing = not os.access(name, os.F_OK, dir_fd=parent, follow_symlinks=False)
            if missing:
                os.mkdir(name, dir_fd=parent)
            parent = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            opened.callback(os.close, parent)
            if missing:
                os.fchmod(parent, mode)


def give_to_group(folder: str, group: int, *, always: bool) -> None:
    """The top comes last, so that it tells whether all is done."""
    top = os.stat(folder)
    if always or top.st_gid != group or top.st_mode & _FOLDER_BITS != _FOLDER_BITS:
        for _, _, files, parent in os.fwalk(os.path.realpath(folder), topdown=False):
            for name in (*files, "."):
                with suppress(FileNotFoundError):
                    _give(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent), group)


def _give(descriptor: int, group: int) -> None:
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISLNK(mode):
            os.chown(f"/proc/self/fd/{descriptor}", -1, group)
            os.chmod(f"/proc/self/fd/{descriptor}", mode | (_FOLDER_BITS if stat.S_ISDIR(mode) else _FILE_BITS))
    finally:
        os.close(descriptor)
