"""Where an etcd cluster is, and how to be let in."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

SCHEME = "etcd://"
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

    @property
    def uses_tls(self) -> bool:
        return self.ca_file is not None or self.cert_file is not None

    def __str__(self) -> str:
        return f"{SCHEME}{','.join(self.endpoints)}/{self.name}"


def parse_url(url: str) -> EtcdSettings:
    """Read `etcd://HOST:PORT,HOST:PORT/NAME`. Raises ValueError."""
    listed, _, name = url.replace(SCHEME, "").partition("/")
    settings = EtcdSettings(tuple(_endpoint(word.strip()) for word in listed.split(",")))
    if name and not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a cluster: use only letters, digits, '.', '_' and '-'")
    return settings._replace(name=name) if name else settings


def _endpoint(text: str) -> str:
    found = _ENDPOINT.fullmatch(text)
    port = int(found["port"] or 2379) if found else 0
    if found is None or not 0 < port < 65536:
        raise ValueError(f"{text!r} is not HOST:PORT")
    return f"{found['host']}:{port}"
