"""A backup: lines of JSON, gzipped. A heading with the cluster's keys, a line for each object, and their count."""

from __future__ import annotations

import gzip
import os
import stat
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from hushkube.api.objects import Object, key_of, with_metadata
from hushkube.errors import FatalError
from hushkube.folder import replacing
from hushkube.store.log import MAX_VALUE_BYTES

FORMAT = 1
REVISION_GAP = 10**9
_MAX_LINE = MAX_VALUE_BYTES + 4096


class _Mark(msgspec.Struct):
    """What the first line has in every format."""

    kind: Literal["HushkubeBackup"]
    format: int


class Heading(_Mark):
    revision: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
    keys: dict[str, str]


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
    yield _line(Heading("HushkubeBackup", FORMAT, revision, {name: data.decode() for name, data in keys.items()}))
    count = 0
    for resource, objects in resources:
        for obj in objects:
            value = msgspec.json.encode(with_metadata(obj, resourceVersion=None))
            yield _line(_Entry("/".join((resource, *key_of(obj))), msgspec.Raw(value)))
        count += len(objects)
    yield _line(_End(count))


def save(lines: Iterable[bytes], path: Path) -> int:
    """Return the number of objects. The file gets its name only once it has been read back whole."""
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size):
            _refuse_other_file(path)
        with replacing(Path(os.path.realpath(path)), durable=True) as file:
            with gzip.GzipFile("", "wb", 3, file) as packed:
                packed.writelines(lines)
            file.flush()
            return Backup(Path(os.fsdecode(file.name)), shown_as="the server's answer").count()
    except OSError as error:
        raise FatalError(f"cannot write the backup {path}: {error.strerror}") from None


def restored_revision(heading: Heading, now: float) -> int:
    """Above all that the cluster gave out after its backup, and above those of an earlier restore of the same file.

    No cluster makes a change in each microsecond, so the clock's microseconds outrun them.
    """
    return max(heading.revision + REVISION_GAP, int(now * 1e6))


class Backup:
    """Reading raises FatalError for anything but a whole backup."""

    def __init__(self, path: Path, shown_as: str = "") -> None:
        self._path, self._name = path, shown_as or str(path)
        with self._reading(), closing(self._lines()) as lines:
            if not stat.S_ISREG(path.stat().st_mode):  # it is read more than once
                raise FatalError(f"{self._name} is not a plain file")
            try:
                mark = msgspec.json.decode(first := next(lines, b""), type=_Mark)
            except (gzip.BadGzipFile, msgspec.DecodeError):
                raise FatalError(f"{self._name} is not a backup made by `hushkube backup`") from None
            if mark.format > FORMAT:
                raise FatalError(
                    f"{self._name} has format {mark.format}, from a newer hushkube; this one reads format {FORMAT}"
                )
            self.heading = msgspec.json.decode(first, type=Heading)

    def count(self) -> int:
        """Checks the whole file."""
        keys: set[str] = set()
        with self._reading():
            for key, value in self.entries():
                _check_entry(key, value)
                if key in keys:
                    raise ValueError(f"it has {key!r} twice")
                keys.add(key)
        return len(keys)

    def entries(self) -> Iterator[tuple[str, bytes]]:
        """Each object's key in the log, and its JSON."""
        with self._reading(), closing(self._lines()) as lines:
            next(lines)
            for count, line in enumerate(lines):
                match _decode_line(line):
                    case _Entry(key, value):
                        yield key, bytes(value)
                    case _End(objects) if objects == count and next(lines, None) is None:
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
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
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
