"""Plain blocking requests, for short commands and for tests. It loads in a few milliseconds, which aiohttp does not."""

from __future__ import annotations

import http.client
import json
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any
from urllib.parse import urlencode, urlsplit

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, Unavailable
from hushkube.client.credentials import Credentials
from hushkube.client.pauses import MAX_PAUSES, asked_pause

REQUEST_SECONDS = 60.0


class BlockingClient:
    """Each request has its own connection, so it can be used from any thread and holds nothing open."""

    def __init__(self, credentials: Credentials, user_agent: str) -> None:
        self.server = credentials.server
        self._server_name = credentials.server_name
        self._tls = credentials.tls()
        self.credentials = credentials
        self._headers = [("User-Agent", user_agent), ("Accept", "application/json"), *credentials.headers()]

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        *,
        content_type: str = "application/json",
        seconds: float | None = REQUEST_SECONDS,
    ) -> Any:
        with self.open(method, path, body, query, content_type=content_type, seconds=seconds) as (_, response):
            return json.load(response)

    def lines(self, path: str) -> Iterator[bytes]:
        """The lines of a long answer, as they arrive."""
        with self.open("GET", path) as (_, response):
            yield from response

    def watch(
        self,
        path: str,
        query: Mapping[str, str],
        seconds: float,
        guard: Callable[[socket.socket], AbstractContextManager[object]] = nullcontext,
    ) -> Iterator[Object]:
        """The events of one watch, until it ends or the time is up. An ERROR event is raised.

        `guard` is entered with the watch's socket, by which another thread can end it.
        """
        deadline = time.monotonic() + seconds
        with self.open("GET", path, query={**query, "watch": "true"}) as (connection, response), guard(connection.sock):
            while (left := deadline - time.monotonic()) > 0:
                if connection.sock is not None:
                    connection.sock.settimeout(left)
                try:
                    line = response.readline()
                except TimeoutError:
                    return
                if not line:
                    return
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError.from_status(event["object"])
                yield event

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        *,
        content_type: str = "application/json",
        seconds: float | None = REQUEST_SECONDS,
    ) -> Iterator[tuple[http.client.HTTPConnection, http.client.HTTPResponse]]:
        """A successful answer whose body is still to be read."""
        target = path + (f"?{urlencode(query)}" if query else "")
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            for pauses in range(MAX_PAUSES + 1):
                with closing(self._connect(seconds)) as connection:
                    connection.putrequest(method, urlsplit(self.server).path + target)
                    for name, value in (*self._headers, ("Content-Type", content_type)):
                        connection.putheader(name, value.encode())
                    connection.putheader("Content-Length", str(len(data or b"")))
                    connection.endheaders(data)
                    with connection.getresponse() as response:
                        if response.status < 300:
                            yield connection, response
                            return
                        pause = asked_pause(response.getheader("Retry-After"))
                        if response.status != 429 or pause is None or pauses == MAX_PAUSES:
                            raise ApiError.from_response(response.status, response.read())
                time.sleep(pause)
        except json.JSONDecodeError:
            raise Unavailable(f"{self.server} does not answer in JSON, as a Kubernetes API server would") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Unavailable(f"cannot reach {self.server}: {error}") from None

    def _connect(self, seconds: float | None) -> http.client.HTTPConnection:
        url = urlsplit(self.server)
        secure = url.scheme == "https"
        host = url.hostname or ""
        connection = http.client.HTTPConnection(host, url.port or (443 if secure else 80), seconds)
        if self.credentials.proxy_url:
            from hushkube.client.proxies import dial

            connection.sock = dial(self.credentials.proxy_url, host, connection.port, seconds)
        else:
            connection.connect()
        if secure:  # a failed handshake closes the socket
            connection.sock = self._tls.wrap_socket(connection.sock, server_hostname=self._server_name or host)
        return connection
