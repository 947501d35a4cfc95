"""Running the one server assembly as envtest's kube-apiserver."""

from __future__ import annotations

import asyncio
import http.client
import json
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.files import FolderInUse, locked_folder
from hushkube.client.credentials import Credentials, server_url
from hushkube.cluster import ServerSettings, envtest_plane, running_server
from hushkube.envtest.extras import parse_extras
from hushkube.envtest.program import EXTRAS_VARIABLE, STORAGE_PATH, Flags
from hushkube.envtest.settings import FlagPki, api_settings
from hushkube.store.log import Log
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite

ETCD_SECONDS = 5

log = logging.getLogger(__name__)


async def run_server(flags: Flags, listener: socket.socket, stop: asyncio.Event) -> None:
    address = listener.getsockname()[:2]
    extras = parse_extras(os.environ.get(EXTRAS_VARIABLE, ""))
    api = api_settings(flags, address)
    pki = FlagPki(flags)
    # Users come with certificates. Nobody is told this token.
    credentials = Credentials(server_url(*address), pki.ca_pem, secrets.token_urlsafe(32))
    plane = envtest_plane(api, extras.controllers, extras.nodes)
    tls = pki.server_context(api.client_ca)
    settings = ServerSettings(pki, listener, tls, credentials, plane, testing=extras.faults, offers_backups=False)
    async with _open_log(flags) as opened, running_server(opened, settings, Env()) as server:
        if extras.nodes:
            from hushkube.node.launch import FleetSettings, run_fleet

            fleet = FleetSettings(extras.nodes, "node", normal_events=True)
            await run_fleet(fleet, server.uplink, stop, server.on_agent)
        await stop.wait()


@asynccontextmanager
async def _open_log(flags: Flags) -> AsyncIterator[Log]:
    """Objects are kept in etcd's folder, so that they are there again when a suite restarts the server."""
    url = next(iter(flags.items("etcd-servers")), "")
    storage = _ask_for_storage(url)
    if storage is None:
        log.warning("--etcd-servers=%s is not hushkube's stand-in, so objects are kept in memory only", url)
        yield MemoryLog()
        return
    folder = Path(storage["folder"]) / "hushkube"
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(locked_folder(folder))
        except FolderInUse:
            raise FatalError(f"another kube-apiserver uses the etcd at {url}, and hushkube can have only one") from None
        yield await stack.enter_async_context(open_sqlite(folder / "cluster.db", fsync=storage["fsync"]))


def _ask_for_storage(url: str) -> dict[str, Any] | None:
    try:
        with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=ETCD_SECONDS)) as connection:
            if not connection.host:
                return None
            connection.request("GET", STORAGE_PATH)
            response = connection.getresponse()
            return dict(json.load(response)) if response.status == 200 else None
    except (OSError, ValueError, http.client.HTTPException):
        return None
