"""A backup: lines of JSON, gzipped. A heading with the cluster's keys, a line for each object, and their count.

That is format 1. In format 2 the heading also names volumes, and a tar stream of their files follows the count.
"""

from __future__ import annotations

import gzip
import os
import stat
import tarfile
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from hushkube.api.objects import Object, key_of, with_metadata
from hushkube.base.errors import FatalError
from hushkube.base.files import replacing
from hushkube.store import volume_files
from hushkube.store.log import MAX_VALUE_BYTES

FORMAT = 2
OBJECTS_ONLY = 1
"""The format of a backup with no volumes, which every release reads."""
REVISION_GAP = 10**9
_MAX_LINE = MAX_VALUE_BYTES + 4096


class _Mark(msgspec.Struct):
    """What the first line has in every format."""

    kind: Literal["HushkubeBackup"]
    format: int


class Heading(_Mark, omit_defaults=True):
    """The first line."""

    revision: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
    keys: dict[str, str]
    volumes: tuple[str, ...] = ()
    """The names of those whose files are in the backup."""


class Contents(NamedTuple):
    """What a backup holds."""

    objects: int
    volumes: tuple[str, ...]
    """The names of those whose files it has."""
    bare_volumes: tuple[str, ...]
    """The names of the other PersistentVolumes."""


class _Entry(msgspec.Struct, tag="object"):
    key: str
    value: msgspec.Raw


class _End(msgspec.Struct, tag="end"):
    objects: int


class _Metadata(msgspec.Struct):
    name: str
    uid: str
    namespace: str = ""


class _Stored(msgspec.Struct, rename="camel"):
    """What every stored object has."""

    api_version: str
    kind: str
    metadata: _Metadata


_decode_line = msgspec.json.Decoder(_Entry | _End).decode
_decode_stored = msgspec.json.Decoder(_Stored).decode


def lines_of(
    revision: int, keys: Mapping[str, bytes], resources: Iterable[tuple[str, Sequence[Object]]]
) -> Iterator[bytes]:
    texts = {name: data.decode() for name, data in keys.items()}
    yield _line(Heading("HushkubeBackup", OBJECTS_ONLY, revision, texts))
    count = 0
    for resource, objects in resources:
        for obj in objects:
            value = msgspec.json.encode(with_metadata(obj, resourceVersion=None))
            yield _line(_Entry("/".join((resource, *key_of(obj))), msgspec.Raw(value)))
        count += len(objects)
    yield _line(_End(count))


def save(lines: Iterable[bytes], path: Path, volumes: Path | None = None) -> Contents:
    """`volumes` is a folder with a subfolder for each. The file gets its name only once it has been read back whole."""
    names = tuple(sorted(each.name for each in volumes.glob("[!.]*") if each.is_dir())) if volumes else ()
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size):
            _refuse_other_file(path)
        with replacing(Path(os.path.realpath(path)), durable=True) as file:
            with gzip.GzipFile("", "wb", 3, file) as packed:
                packed.writelines(_naming_volumes(lines, names) if names else lines)
                if volumes and names:
                    volume_files.pack(volumes, names, packed)
            file.flush()
            return Backup(Path(os.fsdecode(file.name)), shown_as="the server's answer").check()
    except OSError as error:
        raise FatalError(f"cannot write the backup {path}: {error.strerror}") from None


def _naming_volumes(lines: Iterable[bytes], names: tuple[str, ...]) -> Iterator[bytes]:
    rest = iter(lines)
    try:
        heading = msgspec.json.decode(next(rest, b""), type=Heading)
    except msgspec.DecodeError:
        raise FatalError("the server's answer is not a backup") from None
    yield _line(msgspec.structs.replace(heading, format=FORMAT, volumes=names))
    yield from rest


def restored_revision(heading: Heading, now: float) -> int:
    """Above all that the cluster gave out after its backup, and above those of an earlier restore of the same file.

    No cluster makes a change in each microsecond, so the clock's microseconds outrun them.
    """
    return max(heading.revision + REVISION_GAP, int(now * 1e6))


class Backup:
    """Reading raises FatalError for anything but a whole backup."""

    def __init__(self, path: Path, shown_as: str = "") -> None:
        self._path = path
        self._name = shown_as or str(path)
        with self._reading(), closing(self._lines()) as lines:
            if not stat.S_ISREG(path.stat().st_mode):  # it is read more than once
                raise FatalError(f"{self._name} is not a plain file")
            try:
                first = next(lines, b"")
                mark = msgspec.json.decode(first, type=_Mark)
            except (gzip.BadGzipFile, msgspec.DecodeError):
                raise FatalError(f"{self._name} is not a backup made by `hushkube backup`") from None
            if mark.format > FORMAT:
                raise FatalError(
                    f"{self._name} has format {mark.format}, from a newer hushkube; this one reads format {FORMAT}"
                )
            self.heading = msgspec.json.decode(first, type=Heading)

    def check(self) -> Contents:
        """Reads the whole file."""
        keys: set[str] = set()
        with self._reading():
            for key, value in self.entries():
                _check_entry(key, value)
                if key in keys:
                    raise ValueError(f"it has {key!r} twice")
                keys.add(key)
            if self.heading.volumes:
                with self._after_objects() as stream:
                    volume_files.check(stream)
                    while stream.read(_MAX_LINE):  # the checksum comes at the very end
                        pass
        names = (key.rpartition("/")[2] for key in keys if key.startswith("persistentvolumes/"))
        return Contents(len(keys), self.heading.volumes, tuple(sorted(set(names) - set(self.heading.volumes))))

    def unpack_volumes(self, folder: Path) -> None:
        """Into an empty folder, and only after `check`. Raises OSError."""
        with self._after_objects() as stream:
            volume_files.unpack(stream, folder)

    @contextmanager
    def _after_objects(self) -> Iterator[gzip.GzipFile]:
        with gzip.GzipFile(self._path) as file:
            file.readline(_MAX_LINE)
            while not isinstance(_decode_line(file.readline(_MAX_LINE)), _End):
                pass
            yield file

    def entries(self) -> Iterator[tuple[str, bytes]]:
        """Each object's key in the log, and its JSON."""
        with self._reading(), closing(self._lines()) as lines:
            next(lines)
            for count, line in enumerate(lines):
                match _decode_line(line):
                    case _Entry(key, value):
                        yield key, bytes(value)
                    case _End(objects) if objects == count and (self.heading.volumes or next(lines, None) is None):
                        return
                    case _End():
                        raise EOFError("its count of objects is wrong")
            raise EOFError("it ends too soon")

    def _lines(self) -> Generator[bytes]:
        with gzip.open(self._path) as file:
            while line := file.readline(_MAX_LINE):
                yield line

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError, ValueError) as error:
            raise FatalError(f"{self._name} is damaged or incomplete ({error})") from None
        except OSError as error:
            raise FatalError(f"cannot read {self._name}: {error.strerror}") from None


def _check_entry(key: str, value: bytes) -> None:
    try:
        metadata = _decode_stored(value).metadata
    except ValueError as error:
        raise ValueError(f"{key!r}: {error}") from None
    if key.split("/", 2)[1:] != [metadata.namespace, metadata.name]:
        raise ValueError(f"{key!r} holds an object of another name")


def _refuse_other_file(path: Path) -> None:
    try:
        Backup(path)
    except FatalError as error:
        raise FatalError(f"{error}, so it was not replaced: remove it, or choose another name") from None


def _line(value: msgspec.Struct) -> bytes:
    return msgspec.json.encode(value) + b"\n"
