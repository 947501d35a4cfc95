"""The files of volumes, as the tar stream that ends a backup."""

from __future__ import annotations

import errno
import io
import os
import stat
import tarfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from hushkube.base.errors import FatalError

MAX_PATH_BYTES = 4095
"""Linux takes no longer path, so a file that lies deeper could not be restored."""

_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_AS_FILE = os.O_RDONLY | os.O_NONBLOCK  # opening a pipe that has taken a file's place must not wait for a writer
_REPLACED = "it was replaced while it was read, so stop its pod first"


class _OpenFolder(NamedTuple):
    """A folder that is being packed."""

    descriptor: int
    name: str
    """In the archive."""
    pending: list[str]
    """The entries that are still to be packed, with the next one last."""


def pack(folder: Path, names: Collection[str], stream: io.BufferedIOBase) -> None:
    """Folders, files and links, with their modes and owners. Pipes, sockets and devices hold no data."""
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for name in sorted(names):
            _pack_volume(archive, folder, name)


def check(stream: io.BufferedIOBase) -> None:
    """Raises ValueError or TarError."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for _ in _members(archive):
            pass


def unpack(stream: io.BufferedIOBase, folder: Path) -> None:
    """Into an empty folder."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        # The standard filters would change modes and refuse absolute links, both of which a volume may need.
        archive.extraction_filter = lambda member, path: member
        archive.extractall(folder, _members(archive), numeric_owner=True)


def _pack_volume(archive: tarfile.TarFile, folder: Path, volume: str) -> None:
    """The volume's own folder may be a link, which no pod can change, and is followed as the node follows it.

    A running pod can turn anything inside into a link at any moment. So each entry is opened through the descriptor
    of its folder, and no link there is followed.
    """
    name = volume
    opened: list[_OpenFolder] = []
    try:
        opened.append(_add_folder(archive, os.open(folder / volume, _AS_FOLDER), volume))
        while opened:
            parent = opened[-1]
            if not parent.pending:
                os.close(opened.pop().descriptor)
                continue
            name = f"{parent.name}/{parent.pending.pop()}"
            if len(os.fsencode(folder / name)) > MAX_PATH_BYTES:
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
            with suppress(FileNotFoundError):  # a pod that still runs has removed it
                inner = _add(archive, parent.descriptor, name)
                if inner is not None:
                    opened.append(inner)
    except OSError as error:
        why = error.strerror or "it shrank while it was read, so stop its pod first"
        if name != volume and error.errno in (errno.ELOOP, errno.ENOTDIR):
            why = _REPLACED
        raise FatalError(f"cannot copy {folder / name} into the backup: {why}") from None
    finally:
        for each in opened:
            os.close(each.descriptor)


def _add(archive: tarfile.TarFile, parent: int, name: str) -> _OpenFolder | None:
    """Add one entry of an open folder. If it is a folder too, it is returned open."""
    entry = name.rpartition("/")[2]
    found = os.lstat(entry, dir_fd=parent)
    if stat.S_ISDIR(found.st_mode):
        return _add_folder(archive, os.open(entry, _AS_FOLDER | os.O_NOFOLLOW, dir_fd=parent), name)
    if stat.S_ISLNK(found.st_mode):
        member = _header(name, tarfile.SYMTYPE, found)
        member.linkname = os.readlink(entry, dir_fd=parent)
        archive.addfile(member)
    elif stat.S_ISREG(found.st_mode):
        _add_file(archive, os.open(entry, _AS_FILE | os.O_NOFOLLOW, dir_fd=parent), name)
    return None


def _add_folder(archive: tarfile.TarFile, descriptor: int, name: str) -> _OpenFolder:
    with ExitStack() as on_failure:
        on_failure.callback(os.close, descriptor)
        entries = sorted(os.listdir(descriptor), reverse=True)
        archive.addfile(_header(name, tarfile.DIRTYPE, os.fstat(descriptor)))
        on_failure.pop_all()
    return _OpenFolder(descriptor, name, entries)


def _add_file(archive: tarfile.TarFile, descriptor: int, name: str) -> None:
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, _REPLACED)
        with open(descriptor, "rb", closefd=False) as file:
            archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)
    finally:
        os.close(descriptor)


def _header(name: str, member_type: bytes, found: os.stat_result) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type = member_type
    member.mode = stat.S_IMODE(found.st_mode)
    member.uid = found.st_uid
    member.gid = found.st_gid
    member.mtime = found.st_mtime
    return member


def _members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Each is new, and lies in a folder that came before it, so nothing is written outside or through a link."""
    seen: dict[str, tarfile.TarInfo] = {}
    for member in archive:
        parent, slash, name = member.name.rpartition("/")
        is_placed = not slash or (parent in seen and seen[parent].isdir())
        if member.islnk():
            is_plain = member.linkname in seen and seen[member.linkname].isfile()
        else:
            is_plain = member.isdir() or member.isfile() or member.issym()
        if not (is_placed and is_plain) or name in ("", ".", "..") or member.name in seen:
            raise ValueError(f"{member.name!r} does not belong in a volume")
        seen[member.name] = member
        yield member
