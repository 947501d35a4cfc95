"""The cluster's secrets, kept in a folder: its CA, the server's certificate, the token key and the admin's token."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import secrets
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.files import write_file

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

SERVER_DAYS = 730
RENEW_AFTER_DAYS = 30
"""The server's certificate is made anew when it is older than this."""
CHECK_SECONDS = 86400
_NO_CHECK_TIME = ssl.VerifyFlags(0x200000)
"""OpenSSL's flag. The authenticator checks a client certificate's dates at each request, and can answer 401."""
SHARED_FILES = ("ca.key", "ca.crt", "admin.token", "token.key")
_CURES = {
    "ca.key": "remove it and ca.crt to make a new CA, after which nodes must join again and kubeconfigs be replaced",
    "ca.crt": "remove it, and it is made again from ca.key",
    "admin.token": "remove it to make a new token, which the folder's kubeconfig then gets",
    "token.key": "remove it to make a new key, which ends the tokens of service accounts",
}

log = logging.getLogger(__name__)


def check_keys(folder: Path, keys: Mapping[str, bytes], source: str) -> None:
    """Refuse a folder that has the keys of another cluster. `source` says where these come from."""
    missing = [name for name in SHARED_FILES if not keys.get(name)]
    if missing:
        raise FatalError(f"{source} lacks the cluster's {missing[0]}")
    present = [name for name in SHARED_FILES if (folder / name).exists()]
    differing = [name for name in present if (folder / name).read_bytes() != keys[name]]
    if differing and len(differing) < len(present):
        raise FatalError(f"{folder / differing[0]} is not the one in {source}: remove it, and that one is used")
    if differing:
        raise FatalError(
            f"{folder} holds the keys of another cluster than {source} does: choose another --data-dir, or move it away"
        )


def install_keys(folder: Path, keys: Mapping[str, bytes], source: str) -> None:
    check_keys(folder, keys, source)
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in SHARED_FILES:
        if not (folder / name).exists():
            write_file(folder / name, keys[name], durable=True)


def new_server_context(client_ca: str) -> ssl.SSLContext:
    """It has no certificate yet. Without a CA, it asks clients for none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # they are a part of each handshake's cost, and Kubernetes clients resume no session
    context.set_alpn_protocols(["http/1.1"])
    if client_ca:
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= _NO_CHECK_TIME
        context.load_verify_locations(cadata=client_ca)
    return context


class Pki:
    """Makes what is missing. A start that finds everything does not load the cryptography library."""

    def __init__(self, folder: Path, now: float) -> None:
        self._folder = folder
        self._now = now
        folder.mkdir(mode=0o700, exist_ok=True)
        if (folder / "ca.crt").exists() and not (folder / "ca.key").exists():
            raise self._damaged("ca.key", "is missing")
        self._ca_key = self._file("ca.key", _new_key)
        self.ca_pem = self._file("ca.crt", self._new_authority).decode(errors="replace")
        self.admin_token = self._file("admin.token", lambda: secrets.token_urlsafe(32).encode()).decode().strip()
        self._token_key = self._file("token.key", _new_key)
        self.authority = self.ca_pem.encode(), self._ca_key
        """The CA's certificate and its key."""
        self._digest = hashlib.sha256(b"\0".join(self.files().values())).hexdigest()
        if self._server_heading().get("keys") != self._digest:
            self._check()

    def files(self) -> dict[str, bytes]:
        """What all servers of a cluster share, and a backup keeps."""
        return {name: (self._folder / name).read_bytes() for name in SHARED_FILES}

    def signing_key(self) -> EllipticCurvePrivateKey:
        from hushkube.base import certificates

        return certificates.load_key(self._token_key)

    def server_context(self, hosts: Sequence[str]) -> ssl.SSLContext:
        context = new_server_context(self.ca_pem)
        try:
            context.load_cert_chain(self._server_file(sorted(set(hosts))))
        except ssl.SSLError:
            log.warning("%s was damaged, and is made anew", self._folder / "server.pem")
            (self._folder / "server.pem").unlink()
            context.load_cert_chain(self._server_file(sorted(set(hosts))))
        return context

    async def keep_renewing(self, context: ssl.SSLContext, hosts: Sequence[str], clock: Clock) -> None:
        """New connections get the new certificate, and open ones go on."""
        while True:
            await clock.sleep(CHECK_SECONDS)
            self._now = clock.now()
            try:
                context.load_cert_chain(self._server_file(sorted(set(hosts))))
            except (OSError, ValueError) as error:
                log.warning("cannot renew the server's certificate today: %s", error)

    def _server_file(self, hosts: list[str]) -> Path:
        """The key and certificate, after a first line that says what they were made for."""
        path = self._folder / "server.pem"
        with suppress(LookupError, TypeError):
            made = self._server_heading()
            current = 0 <= self._now - made["at"] < RENEW_AFTER_DAYS * 86400
            if current and made["hosts"] == hosts and made["keys"] == self._digest:
                return path
        from hushkube.base import certificates

        key = _new_key()
        certificate = certificates.issue(self.authority, key, "hushkube", now=self._now, days=SERVER_DAYS, hosts=hosts)
        heading = json.dumps({"at": self._now, "hosts": hosts, "keys": self._digest})
        write_file(path, f"{heading}\n".encode() + key + certificate, durable=True)
        return path

    def _server_heading(self) -> dict[str, Any]:
        """Its `keys` is the digest of the shared files as they were when they were last found sound."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self._folder / "server.pem").read_text().partition("\n")[0]))
        return {}

    def _check(self) -> None:
        from cryptography import x509
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

        from hushkube.base import certificates

        if not re.fullmatch(r"[!-~]+", self.admin_token):
            raise self._damaged("admin.token", "is not one word")
        for name, pem in (("ca.key", self._ca_key), ("token.key", self._token_key)):
            try:
                certificates.load_key(pem)
            except (ValueError, TypeError, UnsupportedAlgorithm):
                raise self._damaged(name, "is not an elliptic-curve key") from None
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(cadata=self.ca_pem)
            authority = x509.load_pem_x509_certificate(self.ca_pem.encode())
            if authority.issuer == authority.subject:
                authority.verify_directly_issued_by(authority)
        except (ValueError, ssl.SSLError, InvalidSignature, UnsupportedAlgorithm):
            raise self._damaged("ca.crt", "is not a sound certificate") from None
        if authority.public_key() != certificates.load_key(self._ca_key).public_key():
            raise self._damaged("ca.key", "is not the key of ca.crt")

    def _file(self, name: str, make: Callable[[], bytes]) -> bytes:
        path = self._folder / name
        if not path.exists():
            write_file(path, make(), durable=True)
        data = path.read_bytes()
        if not data.strip() or not data.isascii():
            raise self._damaged(name, "is empty or not text")
        return data

    def _new_authority(self) -> bytes:
        from hushkube.base import certificates

        try:
            return certificates.new_authority(self._ca_key, self._now)
        except (ValueError, TypeError):
            raise self._damaged("ca.key", "is not an elliptic-curve key") from None

    def _damaged(self, name: str, fault: str) -> FatalError:
        return FatalError(
            f"the keys in {self._folder} are damaged: {name} {fault}. Put back a copy of it, or {_CURES[name]}"
        )


def _new_key() -> bytes:
    from hushkube.base import certificates

    return certificates.new_key()
