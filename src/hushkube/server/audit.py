"""The audit log: who asked for what, and how it ended. No body, header or error is in it, so no Secret's content."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import msgspec
from aiohttp import web

from hushkube.api.objects import Object
from hushkube.auth.identity import User
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.server.http.api_request import ApiRequest
from hushkube.server.http.request_info import RequestInfo

MAX_PENDING_BYTES = 16 << 20
"""Lines wait for a disk that is slow or full up to this much. Further ones are counted and dropped."""
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_audit_log(path: Path | None, env: Env) -> AsyncIterator[AuditLog | None]:
    if path is None:
        yield None
        return
    audit = AuditLog(path, env)
    error = audit.flush()
    if error:
        raise FatalError(f"cannot write the audit log {path}: {error.strerror}")
    try:
        async with background(audit.write_lines()):
            yield audit
    finally:
        audit.flush()


class AuditLog:
    """Appends an audit event for each request to a file, from a thread."""

    def __init__(self, path: Path, env: Env) -> None:
        self._path = path.expanduser().absolute()
        self._clock = env.clock.real
        self._pending = bytearray()
        self._wakeup = asyncio.Event()
        self._dropped = env.metrics.counter("hushkube_audit_dropped_total", "Audit lines that could not be kept.")

    def begin(self, request: web.BaseRequest, info: RequestInfo | None) -> Object:
        """What all lines about a request share."""
        peer = request.transport and request.transport.get_extra_info("peername")
        event = {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": "Metadata",
            "auditID": cast(ApiRequest, request).audit_id,
            "requestURI": _text(request.raw_path),
            "verb": request.method.lower() if info is None else info.verb,
            "sourceIPs": [peer[0]] if peer else [],
            "userAgent": _text(request.headers.get("User-Agent", "")),
            "requestReceivedTimestamp": self._now(),
        }
        return event if info is None else {**event, "objectRef": _reference(info)}

    def record(self, event: Object, actor: User | None, user: User | None, code: int | None) -> None:
        """`actor` has signed in and acts as `user`. A watch or stream has no `code` yet when it is first recorded."""
        line = {
            **event,
            "stage": "RequestReceived",
            "stageTimestamp": self._now(),
            "user": actor.info() if actor else {},
        }
        if user is not None and user is not actor:
            line["impersonatedUser"] = user.info()
        if code is not None:
            line |= {"stage": "ResponseComplete", "responseStatus": {"metadata": {}, "code": code}}
        if len(self._pending) >= MAX_PENDING_BYTES:
            self._dropped[()] += 1
            return
        self._pending += msgspec.json.encode(line) + b"\n"
        self._wakeup.set()

    async def write_lines(self) -> None:
        failing = False
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            writing = asyncio.create_task(asyncio.to_thread(self.flush))
            try:
                error = await asyncio.shield(writing)
            finally:
                await writing  # so that the last flush does not run beside this one
            if error is not None:
                if not failing:
                    log.warning("cannot write the audit log %s for now: %s", self._path, error.strerror)
                await self._clock.sleep(RETRY_SECONDS)
                self._wakeup.set()
            failing = error is not None

    def flush(self) -> OSError | None:
        """The file is opened anew each time, so that renaming it rotates it. Only this shortens `_pending`."""
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0) as file:
                left = len(self._pending)
                while left:
                    written = file.write(self._pending[:left])
                    del self._pending[:written]
                    left -= written
        except OSError as error:
            return error
        return None

    def _now(self) -> str:
        return datetime.fromtimestamp(self._clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _reference(info: RequestInfo) -> Object:
    fields = {
        "resource": info.plural,
        "namespace": info.namespace,
        "name": info.name,
        "apiGroup": info.group,
        "apiVersion": info.version,
        "subresource": info.subresource,
    }
    return {field: _text(value) for field, value in fields.items() if value}


def _text(sent: str) -> str:
    """Bytes that were not UTF-8 have no place in JSON."""
    return sent.encode(errors="replace").decode()
