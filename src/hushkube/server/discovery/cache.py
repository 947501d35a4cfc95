"""Serving discovery and OpenAPI. Each document is made on first use, and again when what is served has changed."""

from __future__ import annotations

import hashlib
from typing import Any

import msgspec
from aiohttp import web

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.registry.catalog import Catalog
from hushkube.server.discovery.documents import REPORTS, aggregated_document, classic_documents, group_kinds
from hushkube.server.http.bodies import JSON
from hushkube.server.http.negotiation import media_ranges
from hushkube.server.http.responses import respond

_V3 = "/openapi/v3"
_EMPTY_V2_PROTOBUF = b"\n\x032.0"  # field 1, `swagger`: kubectl needs a document, and finds all that it uses in v3


class DiscoveryCache:
    """Valid for one generation of the catalog."""

    def __init__(self, catalog: Catalog, address: str) -> None:
        self.generation = catalog.generation
        self._catalog = catalog
        self._groups = group_kinds([*catalog.served(), REPORTS])
        self._classic = classic_documents(self._groups, address)
        self._openapi = {
            kinds[0].path().rpartition("/")[0]: kinds
            for versions in self._groups.values()
            for kinds in versions.values()
            if kinds != [REPORTS]
        }
        self._encoded: dict[str, msgspec.Raw] = {}

    def paths(self) -> list[str]:
        return [*self._classic, "/openapi/v2", _V3]

    def answer(self, request: web.BaseRequest, path: str) -> web.Response | None:
        version = _aggregated_version(request) if path in ("/api", "/apis") else None
        if version:
            media = f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            return respond(request, aggregated_document(self._groups, version, core=path == "/api"), media=media)
        if path in self._classic:
            return respond(request, self._classic[path])
        if path == _V3:
            urls = {root[1:]: f"{_V3}{root}?hash={self._hash(kinds)}" for root, kinds in self._openapi.items()}
            return respond(request, {"paths": {root: {"serverRelativeURL": url} for root, url in urls.items()}})
        root = path.removeprefix(_V3)
        if path.startswith(_V3) and root in self._openapi:
            return respond(request, self._document(root))
        if path != "/openapi/v2":
            return None
        if "protobuf" in request.headers.get("Accept", ""):
            return web.Response(body=_EMPTY_V2_PROTOBUF, content_type="application/octet-stream")
        return respond(
            request, {"swagger": "2.0", "info": {"title": "Kubernetes", "version": KUBERNETES_VERSION}, "paths": {}}
        )

    def _hash(self, kinds: list[Kind[Any]]) -> str:
        """Clients cache a document by this, so it must change when the document does."""
        definitions = filter(None, map(self._catalog.definition, kinds))
        made_from = (__version__, [definition["spec"] for definition in definitions])
        return hashlib.sha256(msgspec.json.encode(made_from)).hexdigest().upper()

    def _document(self, root: str) -> msgspec.Raw:
        if root not in self._encoded:
            from hushkube.server.discovery.openapi import document

            kinds = self._openapi[root]
            schemas = {kind: schema for kind in kinds if (schema := self._custom_schema(kind)) is not None}
            self._encoded[root] = msgspec.Raw(msgspec.json.encode(document(kinds, schemas)))
        return self._encoded[root]

    def _custom_schema(self, kind: Kind[Any]) -> Object | None:
        definition = self._catalog.definition(kind)
        if definition is None:
            computed = self._catalog.computed(kind)
            return computed.schema() if computed else None
        from hushkube.api.crd.definition import openapi_schema

        return openapi_schema(definition, kind.version)


def _aggregated_version(request: web.BaseRequest) -> str | None:
    for media, parameters in media_ranges(request.headers.get("Accept", "")):
        if media in (JSON, "*/*") and "as" not in parameters:
            return None
        if media == JSON and parameters["as"] == "APIGroupDiscoveryList" and parameters.get("v") in ("v2", "v2beta1"):
            return parameters["v"]
    return None
