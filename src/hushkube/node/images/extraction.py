"""Writes the entries of layers into the root folder, as root of a user namespace.

The caller has called chroot, so the kernel keeps every name and every link inside. Nothing can be imported here.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from hushkube.node.images.errors import ImageError
from hushkube.node.images.inflating import CHUNK_BYTES, Inflated, entries_of
from hushkube.node.images.layers import OPAQUE, is_opaque
from hushkube.node.keeper.id_maps import IdMaps

MAX_ENTRIES = 2_000_000
MUST_MERGE = errno.ENOTSUP
"""The errno which says that a layer cannot have a folder of its own, so the image's layers must be merged."""

_WHITEOUT = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"
_ATTRIBUTE = "SCHILY.xattr."
_NOBODY = 65534


class FlatExtraction:
    """Applies one layer on top of the lower ones, which are in the same folder. A whiteout removes files."""

    def __init__(self, maps: IdMaps) -> None:
        self._maps = maps
        self._written: set[str] = set()  # with the folders above them. A whiteout concerns only lower layers
        self._folder_times: dict[str, float] = {}  # set last, since each new entry changes its folder's

    def apply(self, layer: Inflated) -> None:
        for count, (tar, entry) in enumerate(entries_of(layer)):
            if count >= MAX_ENTRIES:
                raise ImageError(f"it has more than {MAX_ENTRIES} entries")
            self._apply_entry(tar, entry)
        for path, time in self._folder_times.items():
            with suppress(FileNotFoundError, NotADirectoryError):  # a later entry has replaced it
                _set_time(path, time)

    def _apply_entry(self, tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        path = _absolute(entry.name)
        parent, name = os.path.split(path)
        if not name or f"/{_WHITEOUT}{_WHITEOUT}" in parent or entry.ischr() or entry.isblk():
            return  # the root, the private folders of aufs, and devices, which a container gets from its runtime
        self._make_parents(parent)
        if name == _OPAQUE_WHITEOUT:
            self._hide_content(parent)
        elif name.startswith(_WHITEOUT):
            hidden = name.removeprefix(_WHITEOUT)
            if hidden in ("", ".", ".."):
                raise ImageError(f"its whiteout {entry.name!r} names no file")
            self._hide(os.path.join(parent, hidden))
        else:
            self._create(path, tar, entry)
            self._written.add(path)

    def _create(self, path: str, tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        if entry.isdir():
            self._make_folder(path)
            self._folder_times[path] = entry.mtime
        else:
            _remove(path)
        if entry.islnk():
            os.link(_absolute(entry.linkname), path, follow_symlinks=False)
            return
        if entry.issym():
            os.symlink(entry.linkname, path)
        elif entry.isfifo():
            os.mkfifo(path)
        elif not entry.isdir():
            content = tar.extractfile(entry)
            assert content is not None
            with open(path, "xb") as file:
                shutil.copyfileobj(content, file, CHUNK_BYTES)
        self._set_owner(path, entry.uid, entry.gid)  # first, since it clears set-user-ID bits and capabilities
        if not entry.issym():
            os.chmod(path, stat.S_IMODE(entry.mode))
            _set_attributes(path, entry)
        _set_time(path, entry.mtime)

    def _make_parents(self, folder: str) -> None:
        missing = []
        while folder != "/" and folder not in self._written:
            missing.append(folder)
            folder = os.path.dirname(folder)
        for path in reversed(missing):
            if not os.path.isdir(path):
                self._make_implied_folder(path)
            self._written.add(path)

    def _make_implied_folder(self, path: str) -> None:
        self._make_folder(path)

    def _make_folder(self, path: str) -> None:
        if not _is_folder(path):
            _remove(path)
            os.mkdir(path, 0o755)

    def _hide(self, path: str) -> None:
        if path not in self._written:
            _remove(path)
        elif _is_folder(path):
            self._hide_content(path)

    def _hide_content(self, folder: str) -> None:
        for name in os.listdir(folder):
            self._hide(os.path.join(folder, name))

    def _set_owner(self, path: str, uid: int, gid: int) -> None:
        """An owner that the namespace lacks becomes nobody, or root if it lacks nobody too."""
        uid = next(filter(self._maps.has_uid, (uid, _NOBODY, 0)))
        gid = next(filter(self._maps.has_gid, (gid, _NOBODY, 0)))
        os.lchown(path, uid, gid)


class OverlayExtraction(FlatExtraction):
    """Writes one layer into a folder of its own. A whiteout becomes the mark that overlayfs has for it."""

    def __init__(self, maps: IdMaps, lower: Sequence[int]) -> None:
        """`lower` has the open folders of the layers below, bottom first."""
        super().__init__(maps)
        self._lower = lower

    def _create(self, path: str, tar: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        if entry.islnk() and not os.path.lexists(_absolute(entry.linkname)):
            raise OSError(MUST_MERGE, "it has a hard link to a file of a lower layer")
        super()._create(path, tar, entry)

    def _make_implied_folder(self, path: str) -> None:
        """Overlayfs shows the topmost folder's mode and owner, so 755 here would hide the 1777 of /tmp."""
        self._make_folder(path)
        below = _folder_below(self._lower, path)
        if below is not None:
            self._set_owner(path, below.st_uid, below.st_gid)
            os.chmod(path, stat.S_IMODE(below.st_mode))
            self._folder_times[path] = below.st_mtime

    def _make_folder(self, path: str) -> None:
        replaces_lower = os.path.lexists(path) and not _is_folder(path)
        super()._make_folder(path)
        if replaces_lower:
            self._hide_content(path)

    def _hide(self, path: str) -> None:
        if _is_folder(path):
            self._hide_content(path)
        elif not os.path.lexists(path):
            try:
                os.mknod(path, stat.S_IFCHR, 0)
            except OSError as error:
                raise _refused_mark(error) from None

    def _hide_content(self, folder: str) -> None:
        try:
            os.setxattr(folder, OPAQUE, b"y")
        except OSError as error:
            raise _refused_mark(error) from None


def _refused_mark(error: OSError) -> OSError:
    if error.errno in (errno.EPERM, errno.ENOTSUP):
        return OSError(MUST_MERGE, "the file system cannot hold whiteouts")
    return error


def _folder_below(lower: Sequence[int], path: str) -> os.stat_result | None:
    """The folder that the lower layers show at a path. They lie outside the chroot, so no link is followed."""
    for layer in reversed(lower):
        folder = layer
        hides_the_rest = False
        with ExitStack() as opened:
            try:
                for name in path.strip("/").split("/"):
                    hides_the_rest = hides_the_rest or is_opaque(folder)
                    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                    opened.callback(os.close, folder)
                return os.fstat(folder)
            except OSError as error:
                if hides_the_rest or error.errno != errno.ENOENT:
                    return None
    return None


def _absolute(name: str) -> str:
    return os.path.normpath("/" + name.lstrip("/"))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except IsADirectoryError:
        shutil.rmtree(path)


def _set_time(path: str, time: float) -> None:
    with suppress(OverflowError, ValueError):
        os.utime(path, (time, time), follow_symlinks=False)


def _set_attributes(path: str, entry: tarfile.TarInfo) -> None:
    """File capabilities and users' attributes, where the file system has them. Never those of overlayfs."""
    for key, value in entry.pax_headers.items():
        name = key.removeprefix(_ATTRIBUTE)
        is_users = name.startswith("user.") and not name.startswith("user.overlay.")
        if name != key and (is_users or name == "security.capability"):
            with suppress(OSError):
                os.setxattr(path, name, value.encode(errors="surrogateescape"))
