"""Putting images into containerd from archives. CRI has no call for it, so containerd's own `ctr` does it."""

from __future__ import annotations

import asyncio
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.node.images.documents import name_in
from hushkube.node.runtimes.cri.client import NAMESPACE, Containerd

NOTICE_SECONDS = 10.0

_LISTS = ("manifest.json", "index.json")
_DAMAGE = (EOFError, ValueError, LookupError, TypeError, tarfile.TarError, zlib.error, lzma.LZMAError)


async def import_image(containerd: Containerd, archive: Path | bytes, snapshotter: str, clock: Clock) -> None:
    """Returns once pods can use it. Raises FatalError."""
    ctr = ["ctr", "--address", containerd.socket, "--namespace", NAMESPACE, "images"]
    named = archive if isinstance(archive, Path) else "the sandbox's image"
    try:
        await asyncio.to_thread(_feed, [*ctr, "import", "--snapshotter", snapshotter, "-"], archive)
        async with clock.timeout(NOTICE_SECONDS):
            for name in await asyncio.to_thread(_names_in, archive):
                while not (await containerd.call_when_up("ImageStatus", image={"image": name})).HasField("image"):
                    await clock.sleep(0.005)  # its CRI part hears of an image a moment later
    except TimeoutError:
        raise FatalError(f"cannot import {named}: it has no image for this machine's processor") from None
    except (OSError, *_DAMAGE) as error:
        raise FatalError(f"cannot import {named}: {error}") from None


def _open(archive: Path | bytes) -> tarfile.TarFile:
    return tarfile.open(archive) if isinstance(archive, Path) else tarfile.open(fileobj=io.BytesIO(archive))


def _feed(argv: list[str], archive: Path | bytes) -> None:
    """`ctr` reads no compressed archive, so it gets what the tar module has inflated."""
    with _open(archive) as tar, tempfile.TemporaryFile() as output:
        inflated = cast("IO[bytes]", tar.fileobj)
        inflated.seek(0)
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=output, stderr=output) as ctr,
        ):
            shutil.copyfileobj(inflated, cast("IO[bytes]", ctr.stdin))
        if ctr.wait():
            output.seek(0)
            raise OSError(output.read().decode(errors="replace").strip().rpartition("ctr: ")[2])


def _names_in(archive: Path | bytes) -> list[str]:
    with _open(archive) as tar:
        lists = {Path(entry.name).name: entry for entry in tar if str(Path(entry.name)) in _LISTS}
        read = {name: json.load(cast("IO[bytes]", tar.extractfile(entry))) for name, entry in lists.items()}
    tags = [tag for image in read.get("manifest.json", ()) for tag in image.get("RepoTags") or ()]
    notes = [image.get("annotations") or {} for image in read.get("index.json", {}).get("manifests", ())]
    names = tags or list(filter(None, map(name_in, notes)))
    if names:
        return names
    raise ValueError("its images have no names, so no pod could ask for them")
