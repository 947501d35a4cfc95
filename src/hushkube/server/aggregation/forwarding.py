"""Passing a request that has been authorized on to an extension server."""

from __future__ import annotations

import h11
from aiohttp import web

from hushkube.api.objects import has_condition
from hushkube.api.status import Timeout, Unavailable
from hushkube.auth.identity import User
from hushkube.link.connection import Closed
from hushkube.registry.extensions import Extension
from hushkube.registry.registry import Registry
from hushkube.server.aggregation.connections import ExtensionDialer, identity_headers
from hushkube.server.handlers.streams.proxy import headers_for, relay

REQUEST_SECONDS = 60
"""For all but watches and streams."""


async def forward(
    http: web.BaseRequest, user: User, extension: Extension, registry: Registry, *, is_long_running: bool
) -> web.StreamResponse:
    if not has_condition(extension.api_service, "Available"):
        name = extension.api_service["metadata"]["name"]
        raise Unavailable(f"the server is currently unable to handle the request: the APIService {name} is unavailable")
    dialer = ExtensionDialer(registry, extension)
    # The extension server believes these headers, so none of the client's own may reach it.
    headers = [each for each in headers_for(http, dialer.origin) if not each[0].lower().startswith(b"x-remote-")]
    headers += ((name.encode(), value.encode()) for name, value in identity_headers(user))

    async def exchange() -> web.StreamResponse:
        try:
            async with dialer.stream() as backend:
                return await relay(http, backend, http.rel_url.raw_path_qs, headers)
        except (Closed, h11.ProtocolError, OSError) as error:
            raise Unavailable(f"error trying to reach service: {str(error) or 'it closed the connection'}") from None

    if is_long_running:
        return await exchange()
    try:
        async with registry.env.clock.real.timeout(REQUEST_SECONDS):
            return await exchange()
    except TimeoutError:
        raise Timeout(f"the server of {extension.api_version} did not answer within {REQUEST_SECONDS} s") from None
