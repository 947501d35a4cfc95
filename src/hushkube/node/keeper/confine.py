"""Builds what a container sees: the host's files read-only, its own /tmp, /dev and /proc, and its volumes.

It runs in a forked child that is about to exec, so descriptors are left for the exec to close.
"""

import os
import socket
import stat
from contextlib import suppress

from hushkube.node.keeper import syscalls
from hushkube.node.keeper.requests import Confinement

NAMESPACES = syscalls.NEW_USER | syscalls.NEW_MOUNTS | syscalls.NEW_PID | syscalls.NEW_UTS

_STAGE = "/tmp"
_OWN = ("dev", "proc", "tmp")
_DEVICES = ("full", "null", "random", "tty", "urandom", "zero")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}


def enter_namespaces(confinement: Confinement) -> None:
    """The next child is the first process of the PID namespace. Whoever it seems to be, it has this user's rights."""
    enter_as(NAMESPACES, confinement.user, confinement.group)


def enter_as(namespaces: int, user: int, group: int) -> None:
    maps = {"setgroups": "deny", "uid_map": f"{user} {os.geteuid()} 1", "gid_map": f"{group} {os.getegid()} 1"}
    syscalls.unshare(namespaces)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def build_view(confinement: Confinement, more_mounts: list[tuple[str, str, bool]], working_folder: str) -> None:
    syscalls.keep_mounts_private()
    mounts = sorted([*confinement.mounts, *more_mounts], key=lambda mount: mount[1].count("/"))
    trees = [syscalls.clone_tree(source) for source, _, _ in mounts]  # while they are still writable and in sight
    view = _View()
    for path in confinement.hidden:
        view.hide(path)
    for tree, (_, target, _) in zip(trees, mounts, strict=True):
        view.make(target, folder=stat.S_ISDIR(os.fstat(tree).st_mode))
        syscalls.attach(tree, target)
    view.provide(working_folder)
    # Last, since mount points had to be made in them. By path, since `make` may have put a copy in a mount's place.
    for path in (*view.scaffolds(), *(target for _, target, read_only in mounts if read_only)):
        syscalls.make_read_only(os.open(path, os.O_PATH), recursive=False)
    if confinement.hostname:
        socket.sethostname(confinement.hostname)


class _View:
    def __init__(self) -> None:
        self._scaffolds: dict[int, str] = {}  # by device
        host = os.open("/", os.O_RDONLY)
        syscalls.make_read_only(host)
        self._scaffold(_STAGE)
        _copy_entries(host, [name for name in os.listdir(host) if name not in _OWN], _STAGE)
        for name in _OWN:
            os.mkdir(f"{_STAGE}/{name}")
        self._scaffold(f"{_STAGE}/dev")
        fill_devices(f"{_STAGE}/dev")
        syscalls.mount("proc", f"{_STAGE}/proc", flags=syscalls.NO_SUID_DEV_EXEC)  # only while the host's is in sight
        syscalls.switch_root(_STAGE)
        self._scaffolds = {os.stat(path).st_dev: path for path in ("/", "/dev")}
        protect("/proc/sys", "/proc/sysrq-trigger")
        for path in filter(os.path.isdir, ("/tmp", "/var/tmp")):
            syscalls.mount("tmpfs", path, "mode=1777")

    def hide(self, path: str) -> None:
        if os.path.isdir(path):
            self._scaffold(path)
        elif os.path.exists(path):
            syscalls.attach(syscalls.clone_tree("/dev/null"), path)

    def make(self, path: str, *, folder: bool) -> None:
        """Make sure that there is something to mount on, without writing to the host."""
        path = existing = os.path.realpath(path)
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        if existing != path:
            if not os.access(existing, os.W_OK | os.X_OK):
                self._open_up(existing)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            create(path, folder=folder)
        elif os.path.isdir(path) != folder:
            raise ValueError(f"cannot mount on {path}: only one of the two is a directory")

    def provide(self, working_folder: str) -> None:
        """One that the host lacks would have been in the image, so it is made, and can be written to."""
        if not os.path.exists(working_folder):
            self.make(working_folder, folder=True)
            if os.stat(working_folder).st_dev in self._scaffolds:
                syscalls.mount("tmpfs", working_folder)

    def scaffolds(self) -> list[str]:
        """The tmpfs mounts that are only there to hold mount points, unless a volume has covered them."""
        in_sight = {device: path for device, path in self._scaffolds.items() if os.path.exists(path)}
        return [path for device, path in in_sight.items() if os.stat(path).st_dev == device]

    def _scaffold(self, path: str) -> None:
        syscalls.mount("tmpfs", path, "mode=755")
        self._scaffolds[os.stat(path).st_dev] = path

    def _open_up(self, path: str) -> None:
        """Cover a read-only folder with a writable one that shows the same entries."""
        covered = os.open(path, os.O_PATH)
        names = os.listdir(path) if os.access(path, os.R_OK | os.X_OK) else []
        self._scaffold(path)
        _copy_entries(covered, names, path)


def fill_devices(path: str) -> None:
    """Make an empty folder a container's /dev."""
    _copy_entries(os.open("/dev", os.O_PATH), list(_DEVICES), path)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{path}/{name}")
    os.mkdir(f"{path}/pts")
    syscalls.mount("devpts", f"{path}/pts", "newinstance,ptmxmode=0666")


def protect(*paths: str) -> None:
    """Make those read-only that exist."""
    for path in filter(os.path.exists, paths):
        tree = syscalls.clone_tree(path)
        syscalls.make_read_only(tree)
        syscalls.attach(tree, path)


def _copy_entries(source: int, names: list[str], target: str) -> None:
    for name in names:
        with suppress(FileNotFoundError, PermissionError):  # it has just gone, or is closed to this user anyway
            mode = os.lstat(name, dir_fd=source).st_mode
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(name, dir_fd=source), f"{target}/{name}")
                continue
            tree = syscalls.clone_tree(name, source)
            create(f"{target}/{name}", folder=stat.S_ISDIR(mode))
            syscalls.attach(tree, f"{target}/{name}")
            os.close(tree)


def create(path: str, *, folder: bool) -> None:
    if folder:
        os.mkdir(path)
    else:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o644))
