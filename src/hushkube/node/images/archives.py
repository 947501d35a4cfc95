"""Loading the images of an archive: either form of `docker save`, or an OCI layout in a tar file."""

from __future__ import annotations

import hashlib
import io
import os
import posixpath
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from hushkube.base.errors import FatalError
from hushkube.node.images import documents
from hushkube.node.images.catalog import Image, Layer
from hushkube.node.images.documents import MAX_DOCUMENT_BYTES, Descriptor, ImageConfig, Manifest, decode
from hushkube.node.images.errors import ImageError, reason_of
from hushkube.node.images.inflating import (
    CHUNK_BYTES,
    MAX_BYTES,
    Inflated,
    check_layer,
    entries_of,
    limit_for,
    reporting_damage,
)
from hushkube.node.images.references import Reference, parse_reference
from hushkube.node.images.store import ImageStore, blob_name

MAX_ENTRIES = 20_000

_NAMED_BY_DIGEST = re.compile(r"(?:blobs/sha256/|sha256:)([0-9a-f]{64})|([0-9a-f]{64})\.json")


class _SavedImage(msgspec.Struct, rename="pascal"):
    """An entry of `manifest.json`."""

    config: str
    layers: list[str] | None = None
    repo_tags: list[str] | None = None


class _Listed(NamedTuple):
    """An image that the archive lists, by the names of its files."""

    config: str
    layers: Sequence[str]
    names: Sequence[str]


def load_file(store: ImageStore, path: Path) -> list[Image]:
    """For `--import-image`. It blocks. Raises FatalError."""
    try:
        with path.open("rb") as file:
            return load_archive(store, file)
    except OSError as error:
        raise FatalError(f"cannot import {path}: {reason_of(error)}") from None


def load_archive(store: ImageStore, file: io.BufferedReader, name: Reference | None = None) -> list[Image]:
    """Reads the file once, so it may be a pipe. `name` replaces the names of its only image. Raises OSError.

    Returns the images with the names that the archive gave them.
    """
    with store.scratch() as scratch:
        archive = _Archive(scratch)
        archive.read(file)
        images = list(_images_in(archive, name))
        if name is not None and len({image.id for image in images}) > 1:
            raise ImageError("it has several images, and they cannot share one name")
        store.add(images, scratch)
        return images


class _Archive:
    """An archive's files, copied into a scratch folder under their digests. Their own names never become paths."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._digests: dict[str, str] = {}
        self._links: dict[str, str] = {}  # `docker save` links a layer that occurs twice

    def read(self, file: io.BufferedReader) -> None:
        status = os.fstat(file.fileno())
        limit = limit_for(status.st_size) if stat.S_ISREG(status.st_mode) else MAX_BYTES
        with reporting_damage():
            inflated = Inflated(file, limit)
            for count, (tar, entry) in enumerate(entries_of(inflated)):
                if count >= MAX_ENTRIES:
                    raise ImageError(f"it has more than {MAX_ENTRIES} files, so it is not an archive of images")
                name = posixpath.normpath(entry.name)
                if entry.issym():
                    self._links[name] = posixpath.join(posixpath.dirname(name), entry.linkname)
                elif entry.islnk():
                    self._links[name] = entry.linkname
                elif entry.isfile():
                    content = tar.extractfile(entry)
                    assert content is not None
                    self._copy(name, content)
            inflated.finish()  # or the program that writes to a pipe would find it broken

    def has(self, name: str) -> bool:
        return self._resolved(name) in self._digests

    def digest(self, name: str) -> str:
        if not self.has(name):
            raise ImageError(f"it lacks the file {name!r}")
        return self._digests[self._resolved(name)]

    def path(self, name: str) -> Path:
        return self._scratch / blob_name(self.digest(name))

    def document(self, name: str) -> bytes:
        if self.path(name).stat().st_size > MAX_DOCUMENT_BYTES:
            raise ImageError(f"its file {name!r} is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
        return self.path(name).read_bytes()

    def _resolved(self, name: str) -> str:
        name = posixpath.normpath(name)
        return posixpath.normpath(self._links.get(name, name))

    def _copy(self, name: str, content: IO[bytes]) -> None:
        seen = hashlib.sha256()
        with tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as copy:
            while chunk := content.read(CHUNK_BYTES):
                seen.update(chunk)
                copy.write(chunk)
        claimed = _NAMED_BY_DIGEST.fullmatch(name)
        if claimed and seen.hexdigest() not in claimed.groups():
            raise ImageError(f"its file {name} is damaged: its digest is sha256:{seen.hexdigest()}")
        os.replace(copy.name, self._scratch / seen.hexdigest())
        self._digests[name] = f"sha256:{seen.hexdigest()}"


def _images_in(archive: _Archive, given_name: Reference | None) -> Iterator[Image]:
    index = _index_of(archive)
    listed = _list(archive, index)
    configs = [documents.decode_config(archive.document(each.config), len(each.layers)) for each in listed]
    if not any(map(documents.runs_here, configs)):
        raise documents.no_match(configs)
    digests = {str(_reference(_name_in(entry))): entry.digest for entry in index if _name_in(entry)}
    for each, config in zip(listed, configs, strict=True):
        if not documents.runs_here(config):
            continue
        names = [given_name] if given_name else [_reference(name) for name in each.names]
        if not names:
            raise ImageError("an image in it has no name, so no pod could ask for it: see `hushkube image load --name`")
        by_digest = {f"{name.repository}@{digests[str(name)]}" for name in names if str(name) in digests}
        yield Image(
            id=archive.digest(each.config),
            layers=tuple(_checked_layers(archive, each, config)),
            names=tuple(map(str, names)),
            digests=tuple(sorted(by_digest)),
            loaded=tuple(map(str, names)),
        )


def _index_of(archive: _Archive) -> Sequence[Descriptor]:
    if not archive.has("index.json"):
        return ()
    return decode(archive.document("index.json"), Manifest, "its index.json").manifests or ()


def _list(archive: _Archive, index: Sequence[Descriptor]) -> list[_Listed]:
    if archive.has("manifest.json"):
        saved = decode(archive.document("manifest.json"), list[_SavedImage], "its manifest.json")
        return [_Listed(each.config, each.layers or (), each.repo_tags or ()) for each in saved]
    if not archive.has("index.json"):
        raise ImageError("it has neither manifest.json nor index.json: make it with `docker save`, not `docker export`")
    wanted = [entry for entry in index if entry.platform is None or documents.runs_here(entry.platform)]
    return [_follow(archive, entry) for entry in wanted or [documents.choose_platform(index)]]


def _follow(archive: _Archive, top: Descriptor) -> _Listed:
    entry = top
    for _ in range(documents.MAX_INDEX_DEPTH):
        manifest = decode(archive.document(_file_of(entry)), Manifest, "a manifest in it")
        if manifest.manifests is None:
            config, layers = documents.parts_of(manifest)
            name = _name_in(top)
            return _Listed(_file_of(config), [_file_of(layer) for layer in layers], [name] if name else [])
        entry = documents.choose_platform(manifest.manifests)
    raise ImageError("its indexes are nested too deeply")


def _checked_layers(archive: _Archive, listed: _Listed, config: ImageConfig) -> Iterator[Layer]:
    for name, diff_id in zip(listed.layers, config.diff_ids, strict=True):
        if archive.digest(name) != diff_id:
            check_layer(archive.path(name), diff_id)
        yield Layer(archive.digest(name), archive.path(name).stat().st_size, diff_id)


def _file_of(entry: Descriptor) -> str:
    return f"blobs/sha256/{blob_name(entry.digest)}"


def _name_in(entry: Descriptor) -> str:
    return documents.name_in(entry.annotations or {})


def _reference(name: str) -> Reference:
    try:
        return parse_reference(name)
    except ValueError as error:
        raise ImageError(f"it names an image {name[:200]!r}: {error}") from None
