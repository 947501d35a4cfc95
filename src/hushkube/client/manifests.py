"""Users' manifests: finding them, ordering them, and saying where one is at fault."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES
from hushkube.api.objects import Object, with_metadata
from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError

_ENDINGS = (".json", ".yaml", ".yml")
_FIRST = (NAMESPACES.name, CUSTOM_RESOURCE_DEFINITIONS.name)  # other objects may need these
_EXPORTED = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


class Manifest(NamedTuple):
    """An object that a user has asked to apply, with a way to say where in their files each field is."""

    obj: Object
    place: Callable[[str], str]
    """`FILE:LINE` of a field. Empty for an object that came from no file."""

    @classmethod
    def given(cls, obj: Object) -> Manifest:
        if not all(isinstance(obj.get(field), str) for field in ("apiVersion", "kind")):
            raise FatalError("an object needs an apiVersion and a kind")
        return cls(dict(obj), lambda field: "")


def load_manifests(names: Sequence[str]) -> list[Manifest]:
    return in_order(read_manifests(names))


def read_manifests(names: Sequence[str]) -> list[Manifest]:
    """Each name is a file, a folder, or `-` for standard input. All is read before anything is applied."""
    if not names:
        return []
    from hushkube.client.manifest_files import Document, read_documents

    def manifest(document: Document) -> Manifest:
        return Manifest(document.obj, lambda field: f"{document.source}:{document.line_of(field)}")

    try:
        documents = [found for name in names for source, data in _files(name) for found in read_documents(data, source)]
    except OSError as error:
        raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
    if not documents:
        raise FatalError(f"there are no objects in {', '.join(names)}")
    return [*map(manifest, documents)]


def in_order(manifests: Iterable[Manifest]) -> list[Manifest]:
    return sorted(manifests, key=lambda manifest: manifest.obj["kind"] not in _FIRST)


def portable(obj: Object) -> Object:
    """Without the fields that meant something only in the cluster that it was exported from."""
    return with_metadata(obj, **dict.fromkeys(_EXPORTED)) if isinstance(obj.get("metadata"), dict) else obj


def failure(manifest: Manifest, error: ApiError) -> str:
    unknown = re.search(r'unknown field "([^"]*)"|^\.(\S+): field not declared', error.message)
    causes = (error.details or {}).get("causes") or [{}]
    place = manifest.place(unknown[1] or unknown[2] if unknown else causes[0].get("field", ""))
    return f"{place}: {error.message}" if place else error.message


def _files(name: str) -> Iterator[tuple[str, bytes]]:
    path = Path(name)
    if name == "-":
        yield "<stdin>", sys.stdin.buffer.read()
    elif not path.is_dir():
        yield name, path.read_bytes()
    else:
        inside = sorted(file for file in path.iterdir() if file.suffix.lower() in _ENDINGS and file.is_file())
        if not inside:
            raise FatalError(f"the folder {name} has no file that ends in {', '.join(_ENDINGS)}")
        yield from ((str(file), file.read_bytes()) for file in inside)
