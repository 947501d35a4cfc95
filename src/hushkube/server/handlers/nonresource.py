"""The URLs that name no resource: health, version, metrics, token keys and the API's descriptions."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from aiohttp import web

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.api.status import MethodNotAllowed
from hushkube.api.wellknown import OVERVIEW_PATH, REQUESTS_PATH
from hushkube.auth.tokens import ALGORITHM
from hushkube.registry.registry import Registry
from hushkube.server.discovery.cache import DiscoveryCache
from hushkube.server.http.answer import Response
from hushkube.server.http.responses import respond, respond_text
from hushkube.server.insight.overview import Overview
from hushkube.server.insight.request_counts import RequestCounts

if TYPE_CHECKING:
    from hushkube.server.discovery.openapi.pages import OpenApiPages

HEALTH = ("/healthz", "/livez", "/readyz")
_HEALTH_CHECKS = {page + check for page in HEALTH for check in ("", "/ping", "/log", "/etcd")}
_KEYS = "/openid/v1/jwks"


class NonResourceHandlers:
    """Answers health checks, version, metrics, token keys, discovery and OpenAPI."""

    def __init__(self, registry: Registry, request_counts: RequestCounts, overview: Overview) -> None:
        self._registry = registry
        self._pages: dict[str, Callable[[web.BaseRequest], Response]] = {
            "": self._index,
            "/version": _version,
            "/metrics": self._metrics,
            "/.well-known/openid-configuration": partial(_openid_configuration, registry.settings.issuers[0]),
            _KEYS: self._keys,
            REQUESTS_PATH: lambda request: respond(request, {"items": request_counts.busiest_first()}),
            OVERVIEW_PATH: lambda request: respond(request, overview.take()),
        }

    async def answer(self, request: web.BaseRequest) -> Response:
        path = request.path.rstrip("/")
        if path in _HEALTH_CHECKS:
            if not path.startswith("/livez") and not path.endswith("/ping"):
                await self._registry.store.catch_up()  # the listener starts last, so only the log can be at fault
            verbose = f"[+]ping ok\n[+]log ok\n{path[1:]} check passed\n"
            response: Response | None = respond_text(verbose if "verbose" in request.query else "ok")
        else:
            response = await self._page(request, path)
        if response is None:
            return respond_text("404 page not found\n", 404)
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed("the server does not allow this method on the requested resource", {})
        return response

    async def _page(self, request: web.BaseRequest, path: str) -> Response | None:
        if path in self._pages:
            return self._pages[path](request)
        if path.startswith("/openapi/"):
            return await self._openapi.answer(request, path)
        return self._discovery.answer(request, path)

    @cached_property
    def _openapi(self) -> OpenApiPages:
        from hushkube.server.discovery.openapi.pages import OpenApiPages

        return OpenApiPages(self._registry.catalog)

    @cached_property
    def _discovery(self) -> DiscoveryCache:
        host, port = self._registry.settings.address
        return DiscoveryCache(self._registry.catalog, f"{host}:{port}")

    def _index(self, request: web.BaseRequest) -> Response:
        return respond(request, {"paths": sorted(filter(None, [*self._pages, *HEALTH, *self._discovery.paths()]))})

    def _metrics(self, request: web.BaseRequest) -> Response:
        from hushkube.server.handlers.metrics import CONTENT_TYPE, expose

        return web.Response(body=expose(self._registry.env.metrics), headers={"Content-Type": CONTENT_TYPE})

    def _keys(self, request: web.BaseRequest) -> Response:
        keys = [self._registry.authenticator.tokens.public_key]
        return respond(request, {"keys": keys}, media="application/jwk-set+json")


def _version(request: web.BaseRequest) -> Response:
    major, minor, _ = KUBERNETES_VERSION[1:].split(".")
    machine = os.uname().machine
    version = {
        "major": major,
        "minor": minor,
        "emulationMajor": major,
        "emulationMinor": minor,
        "gitVersion": f"{KUBERNETES_VERSION}+hushkube.{__version__}",
        **dict.fromkeys(("gitCommit", "gitTreeState", "buildDate", "goVersion"), ""),  # clients' models require them
        "compiler": sys.implementation.name,
        "platform": f"{sys.platform}/{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }",
    }
    return respond(request, version)


def _openid_configuration(issuer: str, request: web.BaseRequest) -> Response:
    configuration = {
        "issuer": issuer,
        "jwks_uri": f"https://{request.host}{_KEYS}",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
    }
    return respond(request, configuration)
