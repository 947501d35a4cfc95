"""Makes a container's root file system of an image's layers: by overlayfs, or where that fails by copying them."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from hushkube.node.keeper import syscalls

_CHUNK = 1 << 30


def mount_root(layers: Sequence[str], scratch: str, *, overlay: bool) -> str:
    """The path at which it is mounted. `layers` are lowest first, and without `overlay` there is only one."""
    root = f"{scratch}/root"
    own = f"{scratch}/files"
    is_new = not os.path.exists(own)
    if is_new:
        os.makedirs(root)
        os.mkdir(own)
    if overlay:
        _mount_overlay(layers, own, scratch, root)
        return root
    if is_new:
        _copy_folder(layers[0], own, {})
    syscalls.attach(syscalls.clone_tree(own), root)
    return root


def _mount_overlay(layers: Sequence[str], upper: str, scratch: str, root: str) -> None:
    work = f"{scratch}/work.{len(os.listdir(scratch))}"  # that of a volatile mount cannot be used again
    os.mkdir(work)
    lower = ":".join(map(_short_name, reversed(layers)))
    os.chdir("/proc/self/fd")
    # Unless it is volatile, unmounting it syncs the whole disk.
    options = f"userxattr,volatile,lowerdir={lower},upperdir={_short_name(upper)},workdir={_short_name(work)}"
    syscalls.mount("overlay", root, options)


def _short_name(folder: str) -> str:
    """In /proc/self/fd. A mount's options hold only 4,096 bytes, and a path may have commas and colons."""
    return str(os.open(folder, os.O_PATH))


def _copy_folder(source: str, target: str, linked: dict[int, str]) -> None:
    """With owners and hard links, which `shutil` loses. `linked` has the copies so far, by their originals' inodes."""
    for entry in list(os.scandir(source)):
        status = entry.stat(follow_symlinks=False)
        path = f"{target}/{entry.name}"
        if status.st_ino in linked:
            os.link(linked[status.st_ino], path, follow_symlinks=False)
            continue
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(path)
            _copy_folder(entry.path, path, linked)
        else:
            _copy_file(entry.path, path, status)
            if status.st_nlink > 1:
                linked[status.st_ino] = path
        _copy_status(entry.path, path, status)


def _copy_file(source: str, target: str, status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISREG(status.st_mode):
        with open(source, "rb") as original, open(target, "xb") as copy:
            while os.sendfile(copy.fileno(), original.fileno(), None, _CHUNK):
                pass
    else:
        os.mknod(target, status.st_mode)


def _copy_status(source: str, target: str, status: os.stat_result) -> None:
    os.lchown(target, status.st_uid, status.st_gid)
    if not stat.S_ISLNK(status.st_mode):
        os.chmod(target, stat.S_IMODE(status.st_mode))
        with suppress(OSError):  # the file system has no attributes
            for name in os.listxattr(source):
                os.setxattr(target, name, os.getxattr(source, name))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
