"""The user's `registries.yaml`: mirrors, plain HTTP and private CAs. It is read for each pull."""

from __future__ import annotations

import ipaddress
import os
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml
from yarl import URL

from hushkube.node.images.errors import ImageError
from hushkube.node.images.references import DEFAULT_REGISTRY, usual_name

SETTINGS_VARIABLE = "HUSHKUBE_REGISTRIES"

_DOCKER_HUB = "registry-1.docker.io"


class HostSettings(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """What is set for one registry or mirror."""

    mirrors: tuple[str, ...] = ()
    mirrors_only: bool = False
    plain_http: bool = msgspec.field(default=False, name="plainHTTP")
    ca: str = ""
    skip_verify: bool = False


class _File(msgspec.Struct, forbid_unknown_fields=True):
    offline: bool = False
    registries: dict[str, HostSettings | None] | None = None


class Endpoint(NamedTuple):
    """A place to ask for a registry's images."""

    url: URL
    """Up to and with `/v2`, and any path that a mirror puts before its repositories."""
    is_mirror: bool = False
    may_be_plain: bool = False
    """If it turns out not to speak TLS, it is asked over plain HTTP."""


class Registries:
    """How each registry is reached."""

    def __init__(self, path: Path, text: bytes) -> None:
        """Raises ImageError."""
        self.path = path
        try:
            file = msgspec.convert(yaml.safe_load(text) or {}, _File)
            self._hosts = {usual_name(host): each or HostSettings() for host, each in (file.registries or {}).items()}
            self._mirrors = {host: [_mirror(url) for url in each.mirrors] for host, each in self._hosts.items()}
        except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
            raise ImageError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        for host, each in self._hosts.items():
            if "/" in host:
                raise ImageError(f"{path} names the registry {host!r}: write only its host, and its port if it has one")
            if each.mirrors_only and not each.mirrors:
                raise ImageError(f"{path} sets mirrorsOnly for {host}, but no mirrors")
        self.offline = file.offline

    def of(self, host: str) -> HostSettings:
        """`host` has a port if it is not the usual one."""
        host = DEFAULT_REGISTRY if host == _DOCKER_HUB else host
        return self._hosts.get(host) or self._hosts.get(f"{host}:443") or HostSettings()

    def endpoints(self, registry: str) -> list[Endpoint]:
        """In the order in which they are tried. Raises ImageError."""
        settings = self.of(registry)
        mirrors = self._mirrors.get(registry, [])
        if settings.mirrors_only:
            return mirrors
        scheme = "http" if settings.plain_http else "https"
        try:
            url = URL(f"{scheme}://{_DOCKER_HUB if registry == DEFAULT_REGISTRY else registry}/v2")
        except ValueError as error:
            raise ImageError(f"{registry} is not the address of a registry: {error}") from None
        return [*mirrors, Endpoint(url, may_be_plain=is_loopback(url))]


def read_registries() -> Registries:
    """Raises OSError. The file may be absent, unless the variable names it."""
    chosen = os.environ.get(SETTINGS_VARIABLE)
    if chosen:
        return Registries(Path(chosen), Path(chosen).read_bytes())
    import platformdirs

    path = platformdirs.user_config_path("hushkube") / "registries.yaml"
    return Registries(path, path.read_bytes() if path.exists() else b"")


def is_loopback(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def host_of(url: URL) -> str:
    """As in an image's name."""
    return url.host_port_subcomponent or ""


def _mirror(text: str) -> Endpoint:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query:
        raise ValueError("a mirror must begin with https:// or http://, name a host, and have no login and no query")
    path = url.path.rstrip("/")
    has_api_path = "v2" in path.split("/")
    return Endpoint(url.with_path(path if has_api_path else f"{path}/v2"), is_mirror=True)
