"""Private folders, held by one process at a time, and files that are never seen half-written."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hushkube.base.errors import FatalError


class FolderInUse(FatalError):
    """Another process holds the folder's lock."""


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other processes out of it. The kernel lets go if this one dies."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise FatalError(f"cannot use {path} as a data folder: {why}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.read(lock, 20).decode(errors="replace").strip()
            raise FolderInUse(
                f"the data folder {path} is locked, in use by process {holder}: stop it, or choose another --data-dir"
            ) from None
        with suppress(OSError):  # the disk may be full, and this is only for the message above
            os.ftruncate(lock, 0)
            os.write(lock, f"{os.getpid()}\n".encode())
        yield
    finally:
        os.close(lock)


@contextmanager
def reading_folder(path: Path) -> Iterator[None]:
    """Keep servers out of a folder without writing to it. Raises FolderInUse if one is there."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((path / "lock").open("rb"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"the data folder {path} is locked, in use by another process") from None
        except OSError:
            pass  # no server has been there, or whatever reads the folder next says why it cannot
        yield


def write_file(path: Path, data: bytes, mode: int = 0o600, *, durable: bool = False) -> None:
    with replacing(path, mode, durable=durable) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, mode: int = 0o600, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Replace a file in one step, unless the block fails. With `durable`, the new one then survives a power cut."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                _sync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        _sync_folder(path.parent)


def _sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache."""
    full_sync = getattr(fcntl, "F_FULLFSYNC", None)
    if full_sync is not None:
        with suppress(OSError):  # some file systems cannot
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def _sync_folder(path: Path) -> None:
    with suppress(OSError):  # some file systems cannot
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)
