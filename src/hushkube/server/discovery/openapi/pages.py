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


class OpenApiPages:
    """Answers for `/openapi/v2`, `/openapi/v3` and the documents that the latter lists."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._generation = -1
        self._by_root: dict[str, dict[Kind[Any], CustomSchema | None]] = {}
        self._hashes: dict[str, str] = {}
        self._pages: dict[str, _Page] = {}  # by root for v3, and by media type for v2
        self._v2 = {JSON: V2Document(protobuf=False), _V2_PROTOBUF: V2Document(protobuf=True)}
        self._making = asyncio.Lock()

    async def answer(self, request: web.BaseRequest, path: str) -> Response | None:
        if self._generation != self._catalog.generation:
            self._read_catalog()
        if path == _V3:
            return respond(request, {"paths": self._v3_index()})
        if path == "/openapi/v2":
            return await self._answer_v2(request)
        root = path.removeprefix(_V3)
        kinds = self._by_root.get(root)
        if kinds is None:
            return None
        return _respond(request, await self._page(root, kinds, lambda: msgspec.json.encode(v3_document(kinds))), JSON)

    async def _answer_v2(self, request: web.BaseRequest) -> Response:
        media = _v2_media(request.headers.get("Accept", ""))
        local = {kind: custom for kinds in self._by_root.values() for kind, custom in kinds.items()}
        remote = {each.root: each.openapi_v2 for each in self._catalog.extensions.values() if each.openapi_v2}
        page = await self._page(media, (local, remote), partial(self._v2[media].encode, local, remote))
        return _respond(request, page, media)

    def _v3_index(self) -> dict[str, object]:
        urls = {root: f"{_V3}{root}?hash={self._hash(root)}" for root in self._by_root}
        for extension in self._catalog.extensions.values():
            if extension.openapi_v3_url and extension.resources is not None:
                urls[extension.root] = extension.openapi_v3_url
        return {root[1:]: {"serverRelativeURL": url} for root, url in urls.items()}

    def _hash(self, root: str) -> str:
        """Clients cache a document by this, so it must change when the document does."""
        if root not in self._hashes:
            made_from = (__version__, [*self._by_root[root].values()])
            self._hashes[root] = hashlib.sha256(msgspec.json.encode(made_from)).hexdigest().upper()
        return self._hashes[root]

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

    def _read_catalog(self) -> None:
        self._generation = self._catalog.generation
        self._by_root = {}
        self._hashes = {}
        for kind in self._catalog.served():
            self._by_root.setdefault(kind.path().rpartition("/")[0], {})[kind] = self._custom_schema(kind)
        self._pages = {key: page for key, page in self._pages.items() if key in self._by_root or key in self._v2}

    def _custom_schema(self, kind: Kind[Any]) -> CustomSchema | None:
        definition = self._catalog.definition(kind)
        if definition is None:
            computed = self._catalog.computed(kind)
            return CustomSchema(computed.schema()) if computed else None
        version = next(each for each in definition["spec"]["versions"] if each["name"] == kind.version)
        selectable = [field["jsonPath"] for field in version.get("selectableFields", ())]
        return CustomSchema(openapi_schema(definition, kind.version), selectable, repr(kind))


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
