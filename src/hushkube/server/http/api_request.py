"""A request whose answer gets some headers whichever handler makes it, and even if that streams."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from aiohttp import web

from hushkube.server.http.connection import HttpConnection

MAX_AUDIT_ID = 64

Release = Callable[[], None]


class ApiRequest(web.BaseRequest):
    """aiohttp's request, with the headers that its answer must have."""

    def __init__(self, message: Any, payload: Any, protocol: Any, writer: Any, task: Any) -> None:
        super().__init__(message, payload, protocol, writer, task, task.get_loop())
        given = message.headers.get("Audit-Id")
        is_usable = given and len(given) <= MAX_AUDIT_ID and given.isascii() and given.isprintable()
        self.audit_id: str = given if is_usable else _new_id()
        self.connection: HttpConnection = protocol
        self.priority_headers: tuple[tuple[str, str], ...] = ()
        self.releases: list[Release] = []
        """What gives back the request's seats, once it has been handled."""
        self.on_large_body: Callable[[], Release] | None = None
        """Takes another seat, once the body is known to be large. It may refuse the request."""

    async def _prepare_hook(self, response: web.StreamResponse) -> None:
        """What aiohttp calls for an application's `on_response_prepare`. We have no application, as that is slower."""
        response.headers["Audit-Id"] = self.audit_id
        response.headers.update(self.priority_headers)


def _new_id() -> str:
    """A random UUID, in a quarter of the time that the `uuid` module takes."""
    text = os.urandom(16).hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-8{text[17:20]}-{text[20:]}"
