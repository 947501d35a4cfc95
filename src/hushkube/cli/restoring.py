"""The mark that a data folder has while it is being restored, so that half a restore is not taken for a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.base.files import locked_folder, write_file

MARK = "restoring"


@contextmanager
def restoring(folder: Path) -> Iterator[None]:
    """Lock and mark the folder. A FatalError is a refusal, which leaves no trace; other failures leave the mark."""
    is_new = not folder.exists()
    mark = folder / MARK
    with locked_folder(folder):
        was_marked = mark.exists()
        write_file(mark, b"", durable=True)
        try:
            yield
        except FatalError:
            if not was_marked:
                mark.unlink()
            if is_new:
                (folder / "lock").unlink()
                with suppress(OSError):
                    folder.rmdir()
            raise
        mark.unlink()


def check_not_half_restored(folder: Path) -> None:
    if (folder / MARK).exists():
        raise FatalError(
            f"a restore into {folder} was interrupted: run `hushkube restore` again, "
            f"or remove {folder / MARK} to start without it"
        )
