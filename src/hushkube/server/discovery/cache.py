"""Serving discovery. Its documents are made on first use, and again when what is served has changed."""

from __future__ import annotations

from bisect import bisect_left, insort
from operator import attrgetter

from aiohttp import web

from hushkube.api.objects import Object
from hushkube.registry.catalog import Catalog
from hushkube.server.discovery.documents import REPORTS, Group, aggregated_document, core_versions, entries_of
from hushkube.server.discovery.kind_entries import KindEntries
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import JSON
from hushkube.server.http.negotiation import media_ranges
from hushkube.server.http.responses import respond

_ORDER = attrgetter("order")


class DiscoveryCache:
    """Keeps the documents by group, so that a change costs nothing for the other groups."""

    def __init__(self, catalog: Catalog, address: str) -> None:
        self._catalog = catalog
        self._address = address
        self._groups: dict[str, Group] = {}
        self._named: list[Group] = []  # all but the core group, in the order of discovery
        self._entries = KindEntries(catalog, entries_of, REPORTS.group)

    def paths(self) -> list[str]:
        self._catch_up()
        paths = ["/api", "/api/v1", "/apis", "/openapi/v2", "/openapi/v3"]
        for group in self._named:
            paths += f"/apis/{group.name}", *(f"/apis/{group.api_version(each)}" for each in group.versions)
        return paths

    def answer(self, request: web.BaseRequest, path: str) -> Response | None:
        self._catch_up()
        version = _aggregated_version(request) if path in ("/api", "/apis") else None
        if version:
            media = f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
            groups = [self._groups[""]] if path == "/api" else self._named
            return respond(request, aggregated_document(groups, version), media=media)
        document = self._classic(path)
        return None if document is None else respond(request, document)

    def _classic(self, path: str) -> Object | None:
        match path.split("/"):
            case ["", "api"]:
                return core_versions(self._address)
            case ["", "api", "v1"]:
                return self._groups[""].resource_list("v1")
            case ["", "apis"]:
                return {"kind": "APIGroupList", "apiVersion": "v1", "groups": [each.summary for each in self._named]}
            case ["", "apis", name] if name and name in self._groups:
                return {"kind": "APIGroup", "apiVersion": "v1", **self._groups[name].summary}
            case ["", "apis", name, version] if name and name in self._groups:
                group = self._groups[name]
                return group.resource_list(version) if version in group.versions else None
        return None

    def _catch_up(self) -> None:
        for name in self._entries.catch_up():
            before = self._groups.pop(name, None)
            if before and name:
                del self._named[bisect_left(self._named, before.order, key=_ORDER)]
            group = Group(name, self._catalog, self._entries.of(name))
            if group.versions:
                self._groups[name] = group
                if name:
                    insort(self._named, group, key=_ORDER)


def _aggregated_version(request: web.BaseRequest) -> str | None:
    for media, parameters in media_ranges(request.headers.get("Accept", "")):
        if media in (JSON, "*/*") and "as" not in parameters:
            return None
        if media == JSON and parameters["as"] == "APIGroupDiscoveryList" and parameters.get("v") in ("v2", "v2beta1"):
            return parameters["v"]
    return None
