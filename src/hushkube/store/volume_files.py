"""The files of volumes, as the tar stream that ends a backup."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from hushkube.base.errors import FatalError


def pack(folder: Path, names: Collection[str], stream: io.BufferedIOBase) -> None:
    """Folders, files and links, with their modes and owners. Pipes, sockets and devices hold no data."""
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        pending = sorted(names, reverse=True)
        while pending:
            name = pending.pop()
            try:
                with suppress(FileNotFoundError):  # a pod that still runs has removed it
                    pending += _add(archive, folder, name)
            except OSError as error:
                why = error.strerror or "it shrank while it was read, so stop its pod first"
                raise FatalError(f"cannot copy {folder / name} into the backup: {why}") from None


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


def _add(archive: tarfile.TarFile, folder: Path, name: str) -> list[str]:
    """Returns the names of what is inside it."""
    path = folder / name
    if path.is_symlink() or path.is_dir():
        member = archive.gettarinfo(path, name)
        archive.addfile(member)
        return [f"{name}/{inner}" for inner in sorted(os.listdir(path), reverse=True)] if member.isdir() else []
    if path.is_file():
        with open(path, "rb", opener=lambda given, flags: os.open(given, flags | os.O_NOFOLLOW)) as file:
            archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)
    return []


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
