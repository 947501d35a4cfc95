"""The one OpenAPI v2 document. It is put together from encoded parts, so a new definition costs only its own."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from hushkube import KUBERNETES_VERSION
from hushkube.api.objects import Object
from hushkube.server.discovery.openapi import gnostic
from hushkube.server.discovery.openapi.documents import Contents, Published, contents

_INFO = {"title": "Kubernetes", "version": KUBERNETES_VERSION}
_REFERENCE = re.compile(r'"\$ref":"#/definitions/([^"]+)"')

log = logging.getLogger(__name__)


class _Part(NamedTuple):
    source: object
    """What it was made from."""
    paths: Mapping[str, bytes]
    definitions: Mapping[str, bytes]


class V2Document:
    """Makes the document in one form, JSON or protobuf, and keeps its parts for the next time."""

    def __init__(self, *, protobuf: bool) -> None:
        self._protobuf = protobuf
        self._parts: dict[str, _Part] = {}

    def encode(self, local: Published, remote: Mapping[str, bytes]) -> bytes:
        """`remote` has extension servers' own documents, by the path of the group version that each serves."""
        built_in = {kind: None for kind, custom in local.items() if custom is None}
        sources: dict[str, Published] = {"": built_in}
        sources |= {kind.path(): {kind: custom} for kind, custom in local.items() if custom is not None}
        parts = {key: self._part(key, kinds, partial(contents, kinds, v2=True)) for key, kinds in sources.items()}
        for root, document in remote.items():
            try:
                parts[root] = self._part(root, document, partial(_contents_under, root, document))
            except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
                log.warning("the OpenAPI document of %s is left out, since it cannot be read: %r", root, error)
        self._parts = parts
        return self._joined([*parts.values()])

    def _part(self, key: str, source: object, make: Callable[[], Contents]) -> _Part:
        if key in self._parts and self._parts[key].source == source:
            return self._parts[key]
        paths, schemas = make()
        write_path = gnostic.path if self._protobuf else _json_member
        write_definition = gnostic.definition if self._protobuf else _json_member
        own = {name: schema for name, schema in schemas.items() if not (key and _is_shared(name))}
        return _Part(
            source,
            {url: write_path(url, item) for url, item in paths.items()},
            {name: write_definition(name, schema) for name, schema in own.items()},
        )

    def _joined(self, parts: Sequence[_Part]) -> bytes:
        """Where two parts define one name, the first counts."""
        paths = [item for part in parts for item in part.paths.values()]
        by_name = {name: schema for part in reversed(parts) for name, schema in part.definitions.items()}
        definitions = [by_name[name] for name in sorted(by_name)]
        if self._protobuf:
            return gnostic.document(_INFO, paths, definitions)
        members = (msgspec.json.encode(_INFO), b",".join(paths), b",".join(definitions))
        return b'{"swagger":"2.0","info":%b,"paths":{%b},"definitions":{%b}}' % members


def _is_shared(name: str) -> bool:
    """Whether it is one of the larger schemas that every kind refers to, and that the built-in part has."""
    package, _, bare = name.rpartition(".")
    return package == "io.k8s.apimachinery.pkg.apis.meta.v1" and bare in ("ObjectMeta", "ListMeta", "DeleteOptions")


def _json_member(name: str, value: Object) -> bytes:
    return msgspec.json.encode({name: value})[1:-1]


def _contents_under(root: str, encoded: bytes) -> Contents:
    """The paths of one group version in another server's document, and the schemas that they need."""
    document = msgspec.json.decode(encoded)
    shared = document.get("parameters", {})
    paths = {url: _inlined(item, shared) for url, item in document["paths"].items() if url.startswith(f"{root}/")}
    schemas: dict[str, Object] = {}
    wanted = [*_references(paths)]
    while wanted:
        name = wanted.pop()
        if name not in schemas:
            schemas[name] = document["definitions"][name]
            wanted += _references(schemas[name])
    return Contents(paths, schemas)


def _inlined(value: Any, shared: Object) -> Any:
    """With each reference to a shared parameter replaced by that parameter."""
    if isinstance(value, list):
        return [_inlined(item, shared) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("$ref", "").startswith("#/parameters/"):
        return shared[value["$ref"].removeprefix("#/parameters/")]
    return {name: _inlined(part, shared) for name, part in value.items()}


def _references(value: object) -> Iterator[str]:
    for match in _REFERENCE.finditer(msgspec.json.encode(value).decode()):
        yield match[1].replace("~1", "/").replace("~0", "~")
