"""Serving `/openapi`. Each document is made on first use, and again when what it describes has changed."""

from __future__ import annotations

import asyncio
import gzip
import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from hushkube import __version__
from hushkube.api.crd.definition import openapi_schema
from hushkube.api.kinds import Kind
from hushkube.api.status import NotAcceptable
from hushkube.registry.catalog import Catalog
from hushkube.server.discovery.kind_entries import KindEntries
from hushkube.server.discovery.openapi.documents import v3_document
from hushkube.server.discovery.openapi.schemas import CustomSchema
from hushkube.server.discovery.openapi.v2 import V2Document
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import JSON
from hushkube.server.http.negotiation import media_ranges
from hushkube.server.http.responses import headers_of, respond

_V3 = "/openapi/v3"
_V2_PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_V2_PROTOBUF_AS_ASKED = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
"""Clients ask for this, and cannot parse it as a Content-Type."""


class _Page(NamedTuple):
    source: object
    """What it was made from."""
    packed: bytes
    """With gzip, which nearly every client takes."""
    etag: str


class _Described(NamedTuple):
    kind: Kind[Any]
    custom: CustomSchema | None
    digest: bytes


class OpenApiPages:
    """Answers for `/openapi/v2`, `/openapi/v3` and the documents that the latter lists."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._entries = KindEntries(catalog, self._describe)
        self._by_group: dict[str, list[str]] = {}  # the paths of its versions
        self._roots: dict[str, list[_Described]] = {}  # by path
        self._index: dict[str, msgspec.Raw] = {}  # as `/openapi/v3` lists them
        self._pages: dict[str, _Page] = {}  # by root for v3, and by media type for v2
        self._v2 = {JSON: V2Document(protobuf=False), _V2_PROTOBUF: V2Document(protobuf=True)}
        self._making = asyncio.Lock()

    async def answer(self, request: web.BaseRequest, path: str) -> Response | None:
        for group in self._entries.catch_up():
            self._read_group(group)
        if path == _V3:
            return respond(request, {"paths": self._v3_index()})
        if path == "/openapi/v2":
            return await self._answer_v2(request)
        root = path.removeprefix(_V3)
        if root not in self._roots:
            return None
        kinds = {each.kind: each.custom for each in self._roots[root]}
        return _respond(request, await self._page(root, kinds, lambda: msgspec.json.encode(v3_document(kinds))), JSON)

    async def _answer_v2(self, request: web.BaseRequest) -> Response:
        media = _v2_media(request.headers.get("Accept", ""))
        local = {each.kind: each.custom for root in sorted(self._roots) for each in self._roots[root]}
        remote = {each.root: each.openapi_v2 for each in self._catalog.extensions.values() if each.openapi_v2}
        page = await self._page(media, (local, remote), partial(self._v2[media].encode, local, remote))
        return _respond(request, page, media)

    def _v3_index(self) -> dict[str, msgspec.Raw]:
        index = self._index.copy()
        for extension in self._catalog.extensions.values():
            if extension.openapi_v3_url and extension.resources is not None:
                index[extension.root[1:]] = _listed(extension.openapi_v3_url)
        return index

    async def _page(self, key: str, source: object, make: Callable[[], bytes]) -> _Page:
        """Documents are made in a thread, one at a time, so that the event loop keeps its share of the CPU."""
        page = self._pages.get(key)
        if page is None or page.source != source:
            async with self._making:
                page = self._pages.get(key)
                if page is None or page.source != source:
                    page = await asyncio.to_thread(_make_page, source, make)
                    self._pages[key] = page
        return page

    def _read_group(self, group: str) -> None:
        """Clients cache a document by the hash in its URL, so that changes when the document does."""
        before = self._by_group.pop(group, [])
        for path in before:
            del self._roots[path], self._index[path[1:]]
        for described in self._entries.of(group).values():
            path = described[0].kind.path().rpartition("/")[0]
            digest = hashlib.sha256(__version__.encode() + b"".join([each.digest for each in described]))
            self._roots[path] = described
            self._index[path[1:]] = _listed(f"{_V3}{path}?hash={digest.hexdigest().upper()}")
            self._by_group.setdefault(group, []).append(path)
        for path in before:
            if path not in self._roots:
                self._pages.pop(path, None)

    def _describe(self, kind: Kind[Any]) -> _Described:
        custom = self._custom_schema(kind)
        return _Described(kind, custom, hashlib.sha256(msgspec.json.encode(custom)).digest())

    def _custom_schema(self, kind: Kind[Any]) -> CustomSchema | None:
        definition = self._catalog.definition(kind)
        if definition is None:
            computed = self._catalog.computed(kind)
            return CustomSchema(computed.schema()) if computed else None
        version = next(each for each in definition["spec"]["versions"] if each["name"] == kind.version)
        selectable = [field["jsonPath"] for field in version.get("selectableFields", ())]
        return CustomSchema(openapi_schema(definition, kind.version), selectable, repr(kind))


def _listed(url: str) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode({"serverRelativeURL": url}))


def _make_page(source: object, make: Callable[[], bytes]) -> _Page:
    data = make()
    return _Page(source, gzip.compress(data, 1), f'"{hashlib.sha256(data).hexdigest().upper()}"')


def _v2_media(accept: str) -> str:
    for media, _ in media_ranges(accept):
        if media in (_V2_PROTOBUF, _V2_PROTOBUF_AS_ASKED):
            return _V2_PROTOBUF
        if media in (JSON, "application/*", "*/*"):
            return JSON
    raise NotAcceptable(f"only the following media types are accepted: {JSON}, {_V2_PROTOBUF_AS_ASKED}")


def _respond(request: web.BaseRequest, page: _Page, media: str) -> Response:
    headers = headers_of(media, ())
    headers["Etag"] = page.etag
    headers["Vary"] = "Accept"
    if page.etag in request.headers.get("If-None-Match", ""):
        return web.Response(status=304, headers=headers)
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return web.Response(body=gzip.decompress(page.packed), headers=headers)
    headers["Content-Encoding"] = "gzip"
    return web.Response(body=page.packed, headers=headers)
