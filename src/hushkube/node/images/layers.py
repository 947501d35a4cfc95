"""Where an image's unpacked layers lie, and having them unpacked.

A layer's folder is named for all the layers up to it, since it takes the modes of folders that it only implies from
those below. So no folder is listed twice, which overlayfs would refuse.
"""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from hushkube.node.images.catalog import Image
from hushkube.node.images.errors import ImageError
from hushkube.node.images.store import ImageStore, blob_name
from hushkube.node.keeper.id_maps import IdMaps

OPAQUE = "user.overlay.opaque"


class UnpackRequest(msgspec.Struct):
    """What the program in `unpacking.py` gets as its second argument, after the store's folder."""

    image: Image
    maps: IdMaps
    flat: bool


async def unpacked(store: ImageStore, image: Image, maps: IdMaps, *, flat: bool = False) -> list[Path]:
    """The lower folders for overlayfs with `userxattr`, bottom first. The image must be held. Raises OSError.

    With `flat` there is one folder, with all layers merged and no whiteouts, which can be copied. It is the same
    where the store's file system cannot hold whiteouts, for an image with a hard link from one layer to another,
    and for one without layers.
    """
    folders = existing_folders(store, image, maps, flat=flat)
    if not folders:
        await _run_unpacking(store, UnpackRequest(Image(image.id, image.layers), maps, flat))
        folders = existing_folders(store, image, maps, flat=flat)
    if not folders:
        raise ImageError("the image was removed while it was being unpacked")
    return folders


def layer_folders(store: ImageStore, image: Image, maps: IdMaps) -> list[Path]:
    home = _home(store, maps)
    return [home / name for name in image.chain_ids()]


def flat_folder(store: ImageStore, image: Image, maps: IdMaps) -> Path:
    return _home(store, maps) / blob_name(image.id)


def folder_names(image: Image) -> list[str]:
    """All that an image's folders may be called, for any ids."""
    return [blob_name(image.id), *image.chain_ids()]


def is_opaque(folder: int | Path) -> bool:
    try:
        return os.getxattr(folder, OPAQUE) == b"y"
    except OSError:
        return False


def _home(store: ImageStore, maps: IdMaps) -> Path:
    """Files have their owners on disk, so each set of ids needs its own copy."""
    ids = hashlib.sha256(msgspec.json.encode([maps.uids, maps.gids])).hexdigest()
    return store.layers / f"{maps.mode}-{ids[:8]}"


def existing_folders(store: ImageStore, image: Image, maps: IdMaps, *, flat: bool) -> list[Path]:
    """What `unpacked` gives, or nothing if there is unpacking to do."""
    folders = layer_folders(store, image, maps)
    if folders and not flat and all(folder.exists() for folder in folders):
        # A layer may hide all below it, but overlayfs does not look for that mark on a layer's root.
        bottom = max((number for number, folder in enumerate(folders) if is_opaque(folder)), default=0)
        return folders[bottom:]
    merged = flat_folder(store, image, maps)
    return [merged] if merged.exists() else []


async def _run_unpacking(store: ImageStore, request: UnpackRequest) -> None:
    import asyncio  # the program imports this module, and starts faster without

    argv = [sys.executable, "-P", "-X", "utf8", "-m", "hushkube.node.images.unpacking", str(store.folder)]
    program = await asyncio.create_subprocess_exec(
        *argv, msgspec.json.encode(request), stderr=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        _, said = await program.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            program.terminate()
        await program.wait()
        raise
    if program.returncode:
        last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
        raise ImageError(last_line or f"unpacking ended with status {program.returncode}")
