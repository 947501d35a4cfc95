"""Writing a volume's files so that a reader sees all of the old or all of the new, and removing folders."""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hushkube.node.volumes.contents import File

CURRENT = "..data"
"""Programs that reload their configuration watch for this link to be replaced."""

_PASSES_GROUP_ON = 0o2755
"""Such a folder keeps its mode: through it, an agent that is not root makes files of a group that it is not in."""

log = logging.getLogger(__name__)


def project(folder: Path, files: Mapping[str, File], group: int | None = None) -> None:
    """Make the folder show these files, which `group` may read. It is not touched if it does already."""
    version = ".." + hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    with suppress(FileNotFoundError):
        if os.readlink(folder / CURRENT) == version:
            return
    _write_version(folder / version, files, group)
    tops = {Path(path).parts[0] for path in files}
    for name in tops:
        with suppress(FileExistsError):
            (folder / name).symlink_to(f"{CURRENT}/{name}")
    draft = folder / f"{CURRENT}_tmp"
    draft.unlink(missing_ok=True)
    draft.symlink_to(version)
    draft.replace(folder / CURRENT)
    for entry in folder.iterdir():
        if entry.is_symlink():
            if entry.name not in tops and entry.name != CURRENT:
                entry.unlink()
        elif entry.name.startswith("..") and entry.name != version:  # others are the mount points of other volumes
            remove_folder(entry)


def _write_version(folder: Path, files: Mapping[str, File], group: int | None) -> None:
    remove_folder(folder)
    folder.mkdir(parents=True)
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        path.chmod(file.mode if group is None else file.mode | 0o440)
        if file.owner is not None:
            os.chown(path, file.owner, -1)
    for path in (folder.parent, folder, *folder.rglob("*")):
        status = path.stat()
        if path.is_dir() and status.st_mode & _PASSES_GROUP_ON != _PASSES_GROUP_ON:
            path.chmod(0o755)  # whatever the agent's umask
        if group is not None and status.st_gid != group:
            os.chown(path, -1, group)


def remove_folder(folder: Path) -> None:
    """Also what a pod has made read-only, or has given to a subordinate uid. A failure is logged."""
    if not os.path.lexists(folder):
        return
    with suppress(OSError, RecursionError):  # a pod can nest folders as deep as it likes
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            _open_up(folder)
            shutil.rmtree(folder)
    if os.path.lexists(folder):
        from hushkube.node.keeper.id_maps import remove_tree  # it loads the C library, which only real nodes need

        try:
            remove_tree(folder)
        except OSError as error:
            log.warning("cannot remove %s: %s", folder, error)


def _open_up(folder: Path) -> None:
    folder.chmod(0o700)
    for parent, subfolders, _ in os.walk(folder):
        for path in (Path(parent, name) for name in subfolders):
            if not path.is_symlink():
                path.chmod(0o700)
