"""What this machine can do for the image runtime, with the cure for each lack. It is found out by trying."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from hushkube.node.keeper import id_maps, syscalls
from hushkube.node.keeper.id_maps import IdMaps, IdMode
from hushkube.node.keeper.images.layers import mount_root
from hushkube.node.runtimes.image.cgroups import Cgroups, find_cgroups

_DELEGATE = "Start hushkube under `systemd-run --user --scope -p Delegate=yes`."
_DELEGATE_CPU = (
    "This user is given no cpu controller. As root, put `Delegate=cpu memory pids` under `[Service]` with "
    "`systemctl edit user@.service`, and log in again."
)


class Ability(NamedTuple):
    """One thing that the machine does fully, or in a lesser way."""

    name: str
    state: str
    """How it is done here, as a clause."""
    cure: str = ""
    """Empty if nothing is lacking."""


def abilities(folder: Path | None = None) -> list[Ability]:
    """For a machine that allows the pods' sandbox. `folder` is a node's data directory, which need not exist yet."""
    maps = id_maps.available()
    cgroups = find_cgroups()
    return [users(maps), _files(overlay_fault(maps, folder)), _memory(cgroups), _cpu(cgroups)]


def users(maps: IdMaps) -> Ability:
    if maps.mode is not IdMode.SINGLE:
        source = "as root has them" if maps.mode is IdMode.ROOT else "from /etc/subuid"
        return Ability("users", f"containers have many uids, {source}")
    cures = []
    if shutil.which("newuidmap") is None:
        cures.append("Install the package `uidmap` (`shadow-utils` on Fedora).")
    if id_maps.subordinate() is None:
        cures.append("Run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`.")
    cure = " ".join(cures) or "newuidmap refuses this user's ranges: check them, and that it is set-user-ID here."
    return Ability("users", "containers have a single uid, so files' owners and fsGroup are not enforced", cure)


def overlay_fault(maps: IdMaps, folder: Path | None) -> str:
    """Why containers with their files in this folder cannot use overlayfs. Empty if they can."""
    place = folder and next(each for each in (folder, *folder.absolute().parents) if each.exists())
    try:
        scratch = tempfile.mkdtemp(prefix=".hushkube-trial-", dir=place)
        try:
            id_maps.run_inside(maps, lambda: _try_overlay(scratch, maps))
        finally:
            id_maps.remove_tree(scratch)
    except OSError as error:
        return str(error)
    return ""


def _try_overlay(scratch: str, maps: IdMaps) -> None:
    if maps.mode is IdMode.ROOT:
        id_maps.enter(maps)
    syscalls.unshare(syscalls.NEW_MOUNTS)
    syscalls.keep_mounts_private()
    os.makedirs(f"{scratch}/layer/old/file")
    root = mount_root([f"{scratch}/layer"], scratch, overlay=True)
    shutil.rmtree(f"{root}/old")  # without user attributes it mounts, but fails at this
    os.mkdir(f"{root}/old")
    syscalls.unmount(root)
    for name in os.listdir(scratch):  # overlayfs has closed a folder there
        shutil.rmtree(f"{scratch}/{name}")


def _files(fault: str) -> Ability:
    if not fault:
        return Ability("files", "containers share their image's files through overlayfs")
    cure = f"Put the data directory on ext4, XFS or Btrfs; in Docker, on a volume ({fault})."
    return Ability("files", "each container gets a copy of its image, which is slower and takes room", cure)


def _memory(cgroups: Cgroups) -> Ability:
    if cgroups.memory:
        return Ability("memory limits", "the kernel enforces them, by a cgroup")
    return Ability("memory limits", "they are enforced by watching, which can miss a brief peak", _cgroup_cure())


def _cpu(cgroups: Cgroups) -> Ability:
    if cgroups.cpu:
        return Ability("CPU limits", "the kernel enforces them, by a cgroup")
    return Ability("CPU limits", "they are ignored", _DELEGATE_CPU if cgroups.memory else _cgroup_cure())


def _cgroup_cure() -> str:
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        return _DELEGATE
    return f"Boot with systemd.unified_cgroup_hierarchy=1, for cgroup v2. {_DELEGATE}"
