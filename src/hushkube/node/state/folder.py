"""The node's state folder: its lock and its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushkube.base.errors import FatalError
from hushkube.base.files import locked_folder, write_file

FORMAT = 1
STATE = "node"
"""The state folder's name inside the data folder."""
VOLUMES = "volumes"
"""The name, inside the data folder, of the folder for provisioned volumes."""


@contextmanager
def state_folder(data_dir: Path) -> Iterator[None]:
    with locked_folder(data_dir / STATE):
        marker = data_dir / STATE / "format"
        try:
            (data_dir / "manifests").mkdir(exist_ok=True)
            if not marker.exists():
                write_file(marker, b"%d\n" % FORMAT)
            found = marker.read_bytes().strip()
        except OSError as error:
            raise FatalError(f"cannot use {error.filename}: {error.strerror}") from None
        if not found.isdigit():
            raise FatalError(f"{marker} is damaged: it should hold the number of the folder's format, {FORMAT}")
        if int(found) > FORMAT:
            raise FatalError(f"{marker.parent} has format {int(found)}, from a newer hushkube; this one reads {FORMAT}")
        yield
