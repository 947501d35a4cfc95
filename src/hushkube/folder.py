"""Private folders, held by one process at a time, and files that are never seen half-written."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushkube.errors import FatalError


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
            raise FatalError(
                f"the data folder {path} is locked, in use by process {holder}: stop it, or choose another --data-dir"
            ) from None
        os.ftruncate(lock, 0)
        os.write(lock, f"{os.getpid()}\n".encode())
        yield
    finally:
        os.close(lock)


def write_file(path: Path, data: bytes, mode: int = 0o600, *, durable: bool = False) -> None:
    """Replace a file in one step. With `durable`, its content survives a power cut once it has its name."""
    draft = path.with_name(f".{path.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
