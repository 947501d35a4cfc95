"""Reading a tar file that may be compressed, within a bound, and with its digest checked."""

from __future__ import annotations

import hashlib
import io
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushkube.node.images.compressions import DAMAGE, decompressed
from hushkube.node.images.errors import ImageError

CHUNK_BYTES = 256 << 10
ALWAYS_ALLOWED_BYTES = 1 << 30
MAX_RATIO = 200
MAX_BYTES = 128 << 30


def limit_for(stored_bytes: int) -> int:
    """How much a layer or an archive of this size may unpack to."""
    return min(max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * stored_bytes), MAX_BYTES)


def too_large(limit: int) -> ImageError:
    return ImageError(f"it unpacks to more than {limit >> 20} MiB, which is the limit for its size")


class Inflated(io.RawIOBase):
    """A file's bytes without their compression, counted and hashed as they are read."""

    def __init__(self, file: io.BufferedReader, limit: int) -> None:
        self.limit = limit
        self._source = decompressed(file)
        self._hash = hashlib.sha256()
        self._count = 0

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        data = self._source.read(size)
        self._count += len(data)
        if self._count > self.limit:
            raise too_large(self.limit)
        self._hash.update(data)
        return data

    def finish(self) -> str:
        """Read what is left, and return the digest of it all."""
        while self.read():
            pass
        return f"sha256:{self._hash.hexdigest()}"


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ImageError(f"it is damaged, cut short or not a tar file: {error}") from None


@contextmanager
def reading_layer(file: io.BufferedReader, size: int, diff_id: str) -> Iterator[Inflated]:
    """Raises ImageError at the end of the block if the layer is not the one that the image's config names."""
    with reporting_damage():
        inflated = Inflated(file, limit_for(size))
        yield inflated
        found = inflated.finish()
    if found != diff_id:
        raise ImageError(f"its content has the digest {found}, but the image's config says {diff_id}")


def check_layer(path: Path, diff_id: str) -> None:
    try:
        with path.open("rb") as file, reading_layer(file, path.stat().st_size, diff_id):
            pass
    except ImageError as error:
        raise ImageError(f"the layer {path.name[:12]} is refused: {error}") from None


def entries_of(inflated: Inflated) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Each entry in turn. Their sizes count against the limit too, since a sparse file takes no room in a tar file."""
    total = 0
    with tarfile.open(fileobj=inflated, mode="r|", bufsize=64 << 10, encoding="utf-8") as tar:
        for entry in iter(tar.next, None):
            tar.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps them all
            total += max(entry.size, 0)
            if total > inflated.limit:
                raise too_large(inflated.limit)
            yield tar, entry
