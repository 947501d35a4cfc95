"""Builds what the container of an image sees: the image's files, its own /dev, /proc and /sys, and its volumes.

It runs in a forked child that is about to exec, so descriptors are left for the exec to close.
"""

import os
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress

from hushkube.node.keeper import confine, syscalls
from hushkube.node.keeper.images import layers, users
from hushkube.node.keeper.requests import Command, ImageMount, ImageRoot, Privileges
from hushkube.node.keeper.volumes import OutsideVolume, part_of

_READ_ONLY = [f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger")]
_CAP_NET_ADMIN = 1 << 12
_CAP_SYS_ADMIN = 1 << 21


def build(command: Command, root: ImageRoot, privileges: Privileges, terminal: str | None) -> users.Account:
    """Returns the container's user, as the image's files describe it before any volume covers them."""
    syscalls.keep_mounts_private()
    mounts = [ImageMount(*mount) for mount in root.mounts]
    if terminal:
        mounts.append(ImageMount(terminal, "", "/dev/console", False))
    mounts += _cgroup_mounts(command.cgroups)
    mounts.sort(key=lambda mount: mount.target.count("/"))
    trees = [_clone(mount) for mount in mounts]  # while they are in sight
    _switch_to(layers.mount_root(root.layers, root.scratch, overlay=root.overlay))
    _protect_kernel(command, privileges)
    account = users.look_up(privileges)
    # Only now is anything made at a path that the image chooses, so its links cannot lead to the host's files.
    for path in root.writable:
        os.makedirs(os.path.realpath(path), exist_ok=True)
        if root.read_only:
            syscalls.attach(syscalls.clone_tree(path), path)
    for tree, mount in zip(trees, mounts, strict=True):
        _make_mount_point(mount.target, folder=stat.S_ISDIR(os.fstat(tree).st_mode))
        syscalls.attach(tree, mount.target)
    os.makedirs(os.path.realpath(command.folder), exist_ok=True)
    # Last, since mount points had to be made in them.
    for tree, mount in zip(trees, mounts, strict=True):
        if mount.read_only:
            syscalls.make_read_only(tree, recursive=False)
    for path in ("/sys/fs/cgroup", "/") if root.read_only else ("/sys/fs/cgroup",):
        syscalls.make_read_only(os.open(path, os.O_PATH), recursive=False)
    if root.hostname:
        socket.sethostname(root.hostname)
    return account


def _cgroup_mounts(cgroups: Sequence[str]) -> list[ImageMount]:
    """Programs such as the JVM size themselves by the limits that they find there."""
    mounts = []
    for folder in cgroups:
        if os.path.exists(f"{folder}/cgroup.controllers"):
            place = "/sys/fs/cgroup"
        elif os.path.exists(f"{folder}/memory.limit_in_bytes"):
            place = "/sys/fs/cgroup/memory"
        else:
            place = "/sys/fs/cgroup/cpu"
        mounts.append(ImageMount(folder, "", place, True))
    return mounts


def _clone(mount: ImageMount) -> int:
    if not mount.sub_path:
        return syscalls.clone_tree(mount.volume)
    path = part_of(mount.volume, mount.sub_path)
    pinned = f"/proc/self/fd/{os.open(path, os.O_PATH)}"
    if os.readlink(pinned) != path:  # another container has just swapped a part of it for a link
        raise OutsideVolume(f'the subPath "{mount.sub_path}" leads out of its volume')
    return syscalls.clone_tree(pinned)


def _switch_to(top: str) -> None:
    """The kernel allows a new /proc and /sys only while the host's are in sight."""
    for name in ("dev", "proc", "sys"):
        path = f"{top}/{name}"
        if os.path.islink(path) or os.path.isfile(path):
            os.unlink(path)
        os.makedirs(path, exist_ok=True)
    syscalls.mount("tmpfs", f"{top}/dev", "mode=755,size=65536k")
    confine.fill_devices(f"{top}/dev")
    syscalls.mount("proc", f"{top}/proc", flags=syscalls.NO_SUID_DEV_EXEC)
    try:
        syscalls.mount("sysfs", f"{top}/sys", flags=syscalls.NO_SUID_DEV_EXEC | syscalls.READ_ONLY)
    except OSError:  # it is on the host's network
        hosts = syscalls.clone_tree("/sys")
        syscalls.make_read_only(hosts)
        syscalls.attach(hosts, f"{top}/sys")
    syscalls.mount("tmpfs", f"{top}/sys/fs/cgroup", "mode=755")
    with suppress(OSError):
        os.mkdir(f"{top}/dev/mqueue")
        syscalls.mount("mqueue", f"{top}/dev/mqueue", flags=syscalls.NO_SUID_DEV_EXEC)
    syscalls.switch_root(top)


def _protect_kernel(command: Command, privileges: Privileges) -> None:
    """A privileged container may still tune the pod's own network."""
    needed = _CAP_NET_ADMIN | _CAP_SYS_ADMIN
    tunes = command.networked and privileges.capabilities & needed == needed
    network = syscalls.clone_tree("/proc/sys/net") if tunes else None
    confine.protect(*_READ_ONLY)
    if network is not None:
        syscalls.attach(network, "/proc/sys/net")


def _make_mount_point(target: str, *, folder: bool) -> None:
    path = os.path.realpath(target)
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        confine.create(path, folder=folder)
    elif os.path.isdir(path) != folder:
        raise ValueError(f"cannot mount on {target}: only one of the two is a directory")
