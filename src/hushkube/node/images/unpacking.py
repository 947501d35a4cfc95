"""An image's layers as folders. Run as a program, this unpacks those that are missing.

It is a program because the agent is large and has threads, and so should not fork.
"""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec

from hushkube.node.images.catalog import Image, Layer
from hushkube.node.images.documents import digest_of
from hushkube.node.images.errors import ImageError, reason_of
from hushkube.node.images.extraction import MUST_MERGE, FlatExtraction, OverlayExtraction
from hushkube.node.images.inflating import reading_layer
from hushkube.node.images.layers import UnpackRequest, flat_folder, layer_folders
from hushkube.node.images.locks import locked_file
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper.id_maps import IdMaps, run_inside

MAX_MEMORY_BYTES = 1 << 30
"""A tar file's headers are read into memory, and may claim any size."""

_NO_BYTES = digest_of(b"")
"""A layer with this content is empty, however it is compressed, but tarfile would call it damaged."""


def unpack(store: ImageStore, image: Image, maps: IdMaps, *, flat: bool) -> None:
    """The image must be held. Raises OSError."""
    if not flat and image.layers:
        folders = layer_folders(store, image, maps)
        try:
            for number, layer in enumerate(image.layers):
                _make(store, folders[number], maps, [layer], folders[:number])
        except OSError as error:
            if error.errno != MUST_MERGE:
                raise
        else:
            return
    _make(store, flat_folder(store, image, maps), maps, image.layers, None)


def _make(store: ImageStore, target: Path, maps: IdMaps, layers: Sequence[Layer], lower: Sequence[Path] | None) -> None:
    with locked_file(store.turn_for("unpack", target.name)):
        if target.exists():
            return
        with store.scratch() as scratch:
            root = scratch / "root"
            root.mkdir()
            root.chmod(0o755)
            run_inside(maps, partial(_extract, store, root, maps, layers, lower))
            target.parent.mkdir(exist_ok=True)
            root.rename(target)


def _extract(
    store: ImageStore, root: Path, maps: IdMaps, layers: Sequence[Layer], lower: Sequence[Path] | None
) -> None:
    """In a forked child. Without `lower`, the layers are merged."""
    with ExitStack() as stack:
        files = [stack.enter_context(store.blob(layer.digest).open("rb")) for layer in layers]
        below = [os.open(folder, os.O_RDONLY) for folder in lower or ()]
        os.chroot(root)
        os.chdir("/")
        os.umask(0o022)
        for layer, file in zip(layers, files, strict=True):
            extraction = FlatExtraction(maps) if lower is None else OverlayExtraction(maps, below)
            what = f"cannot unpack the layer {layer.digest[:19]}"
            try:
                with reading_layer(file, layer.size, layer.diff_id) as inflated:
                    if layer.diff_id != _NO_BYTES:
                        extraction.apply(inflated)
            except OSError as error:
                raise OSError(error.errno or 0, f"{what}: {reason_of(error)}") from None
            except (MemoryError, RecursionError, ValueError) as error:
                raise ImageError(f"{what}: it has a malformed entry: {error!r}") from None


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the scratch folder is removed
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    if most == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, most))
    request = msgspec.json.decode(sys.argv[2], type=UnpackRequest)
    try:
        unpack(ImageStore(Path(sys.argv[1])), request.image, request.maps, flat=request.flat)
    except OSError as error:
        sys.exit(reason_of(error))


if __name__ == "__main__":
    main()
