"""Where an etcd cluster is, and how to be let in."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

SCHEME = "etcd://"
MAX_PASSWORD_BYTES = 4096
"""etcd looks at only the first 72."""
_ENDPOINT = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_NAME = re.compile(r"[\w.-]+", re.ASCII)


class EtcdSettings(NamedTuple):
    """What an `etcd://` URL and the --etcd-* flags say."""

    endpoints: tuple[str, ...]
    """Each is HOST:PORT."""
    name: str = "hushkube"
    """All of the cluster's keys begin with /NAME/."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    user: str | None = None
    password: bytes | Path | None = None
    """Itself, or the file that holds it."""

    @property
    def uses_tls(self) -> bool:
        return self.ca_file is not None or self.cert_file is not None

    def __str__(self) -> str:
        return f"{SCHEME}{','.join(self.endpoints)}/{self.name}"

    def __repr__(self) -> str:
        return f"<{self}>"  # without the password

    def read_password(self) -> bytes:
        """A file is read anew each time, so that the password can be changed while servers run. Raises OSError."""
        if not isinstance(self.password, Path):
            return self.password or b""
        with self.password.open("rb") as file:
            return file.readline(MAX_PASSWORD_BYTES).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def parse_url(url: str) -> EtcdSettings:
    """Read `etcd://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME`. Raises ValueError, which never shows the password."""
    login, has_login, rest = url.removeprefix(SCHEME).rpartition("@")
    if f",{SCHEME}" in login:
        raise ValueError("give USER:PASSWORD@ only once, before the first HOST:PORT")
    listed, _, name = rest.replace(SCHEME, "").partition("/")
    settings = EtcdSettings(tuple(_endpoint(word.strip()) for word in listed.split(",")))
    if has_login:
        user, has_password, password = login.partition(":")
        if not user:
            raise ValueError("the user is missing from USER:PASSWORD@HOST:PORT")
        settings = settings._replace(user=unquote(user), password=unquote_to_bytes(password) if has_password else None)
    if name and not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a cluster: use only letters, digits, '.', '_' and '-'")
    return settings._replace(name=name) if name else settings


def _endpoint(text: str) -> str:
    found = _ENDPOINT.fullmatch(text)
    port = int(found["port"] or 2379) if found else 0
    if found is None or not 0 < port < 65536:
        raise ValueError(f"{text!r} is not HOST:PORT")
    return f"{found['host']}:{port}"
