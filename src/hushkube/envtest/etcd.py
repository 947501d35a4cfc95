"""The stand-in for etcd. It stores nothing: it says that it is healthy, and tells the server which folder to use."""

from __future__ import annotations

import json
import signal
import socket
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from hushkube.base.errors import FatalError
from hushkube.envtest.program import STORAGE_PATH, Flags, run_program

_HONOURED = ("listen-client-urls", "data-dir", "unsafe-no-fsync")
_WITHOUT_EFFECT = (
    *("advertise-client-urls", "listen-peer-urls", "initial-advertise-peer-urls", "name"),
    *("log-level", "log-outputs", "logger", "quota-backend-bytes", "snapshot-count"),
    *("heartbeat-interval", "election-timeout"),
)
"""They are about peers, logs and etcd's own upkeep, which no client of the API can see."""
_NOT_ETCD = {"error": "this is hushkube's stand-in for etcd, which holds no keys: read objects through the API"}


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, pages: Mapping[str, object]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.pages = pages
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        page = self.server.pages.get(urlsplit(self.path).path)
        self.send_response(501 if page is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page or _NOT_ETCD).encode())

    do_POST = do_GET  # the library's name

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A request that is answered is not worth a line."""


def main(words: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    flags = Flags(words, (*_HONOURED, *_WITHOUT_EFFECT))
    folder = Path(flags.text("data-dir", "default.etcd")).absolute()
    if (folder / "member").exists():
        raise FatalError(f"{folder} holds the data of a real etcd, which hushkube cannot read: use an empty folder")
    storage = {"folder": str(folder), "fsync": not flags.is_on("unsafe-no-fsync")}
    given = flags.text("listen-client-urls", "http://localhost:2379")
    try:
        url = urlsplit(given)
        if url.scheme != "http" or not url.hostname or not url.port:
            raise ValueError("it must be one URL of the form http://HOST:PORT")
        server = _Server(url.hostname, url.port, {"/health": {"health": "true", "reason": ""}, STORAGE_PATH: storage})
    except (OSError, ValueError) as error:
        raise FatalError(f"cannot listen at --listen-client-urls={given}: {error}") from None
    while True:
        server.handle_request()


if __name__ == "__main__":
    run_program(main)
