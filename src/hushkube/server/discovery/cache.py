"""Serving discovery. Its documents are made on first use, and again when what is served has changed."""

from __future__ import annotations

from aiohttp import web

from hushkube.registry.catalog import Catalog
from hushkube.server.discovery.documents import aggregated_document, classic_documents, served_groups
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import JSON
from hushkube.server.http.negotiation import media_ranges
from hushkube.server.http.responses import respond


class DiscoveryCache:
    """Valid for one generation of the catalog."""

    def __init__(self, catalog: Catalog, address: str) -> None:
        self.generation = catalog.generation
        self._groups = served_groups(catalog)
        self._classic = classic_documents(self._groups, address)

    def paths(self) -> list[str]:
        return [*self._classic, "/openapi/v2", "/openapi/v3"]

    def answer(self, request: web.BaseRequest, path: str) -> Response | None:
        version = _aggregated_version(request) if path in ("/api", "/apis") else None
        if version:
            media = f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            return respond(request, aggregated_document(self._groups, version, core=path == "/api"), media=media)
        return respond(request, self._classic[path]) if path in self._classic else None


def _aggregated_version(request: web.BaseRequest) -> str | None:
    for media, parameters in media_ranges(request.headers.get("Accept", "")):
        if media in (JSON, "*/*") and "as" not in parameters:
            return None
        if media == JSON and parameters["as"] == "APIGroupDiscoveryList" and parameters.get("v") in ("v2", "v2beta1"):
            return parameters["v"]
    return None
