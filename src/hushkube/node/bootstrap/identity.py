"""What a joined node keeps in its data folder."""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import NamedTuple

import msgspec

from hushkube.api.semantics.bootstrap_tokens import NODE_PREFIX
from hushkube.base import certificates
from hushkube.base.errors import FatalError
from hushkube.base.files import write_file
from hushkube.client.credentials import Credentials

FORMAT = 1
RENEW_AT = 0.7
"""The part of a certificate's life after which it is renewed."""


class _Cluster(msgspec.Struct):
    format: int
    servers: tuple[str, ...] = ()


class Identity(NamedTuple):
    """A joined node's name and credentials, and when its certificate needs renewing."""

    name: str
    credentials: Credentials
    renew_at: float
    expires: float

    @classmethod
    def of(cls, credentials: Credentials) -> Identity:
        name, start, end = certificates.holder_and_life(credentials.client_pem.encode())
        return cls(name.removeprefix(NODE_PREFIX), credentials, start + (end - start) * RENEW_AT, end)


def load_identity(folder: Path) -> Identity | None:
    if not (folder / "node.pem").exists():
        return None
    try:
        cluster = msgspec.json.decode((folder / "cluster.json").read_bytes(), type=_Cluster)
        if cluster.format > FORMAT:
            raise FatalError(f"{folder} has format {cluster.format}, from a newer hushkube; this one reads {FORMAT}")
        ca_pem = (folder / "ca.crt").read_text()
        client_pem = (folder / "node.pem").read_text()
        credentials = Credentials(cluster.servers[0], ca_pem, client_pem=client_pem).at(cluster.servers)
        credentials.tls()
        return Identity.of(credentials)
    except (OSError, ValueError, IndexError, ssl.SSLError) as error:
        raise FatalError(
            f"the node's credentials in {folder} cannot be used ({error}): remove that folder and join again"
        ) from None


def save_identity(folder: Path, credentials: Credentials) -> None:
    """The key and its certificate are one file, written last, so that a crash leaves the old pair or the new."""
    cluster = _Cluster(FORMAT, (credentials.server, *credentials.other_servers))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(folder / "cluster.json", msgspec.json.encode(cluster), durable=True)
        write_file(folder / "ca.crt", credentials.ca_pem.encode(), durable=True)
        write_file(folder / "node.pem", credentials.client_pem.encode(), durable=True)
    except OSError as error:
        raise FatalError(f"cannot keep the node's credentials in {folder}: {error.strerror}") from None
