"""Where a cluster is, and who a client is to it."""

from __future__ import annotations

import ssl
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from hushkube.base.trust import client_context


class Credentials(NamedTuple):
    """All that a client needs to make requests."""

    server: str
    ca_pem: str = ""
    token: str = ""
    client_pem: str = ""
    """A certificate and its key."""
    server_name: str = ""
    verify: bool = True
    other_servers: tuple[str, ...] = ()
    """Of the same cluster, for when `server` fails."""
    impersonation: tuple[tuple[str, str], ...] = ()
    """The `Impersonate-` headers."""
    proxy_url: str = ""
    namespace: str = "default"
    """For commands that are given none."""

    def at(self, servers: Sequence[str]) -> Credentials:
        """With these servers in place of its own, if any are given."""
        return self._replace(server=servers[0], other_servers=tuple(servers[1:])) if servers else self

    def headers(self) -> list[tuple[str, str]]:
        """Those that say who sends a request. A name may be repeated."""
        authorization = [("Authorization", f"Bearer {self.token}")] if self.token else []
        return [*authorization, *self.impersonation]

    def tls(self) -> ssl.SSLContext:
        if self.verify:
            context = client_context(self.ca_pem)
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.client_pem:
            load_own_certificate(context, self.client_pem)
        return context


def load_own_certificate(context: ssl.SSLContext, pem: str) -> None:
    with tempfile.NamedTemporaryFile("w") as file:  # `ssl` takes a key only from a file
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name, password="")


def server_url(host: str, port: int) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
