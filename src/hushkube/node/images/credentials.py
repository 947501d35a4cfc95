"""Which logins, of a pod's pull secrets or of Docker's config, are meant for an image. No I/O."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from hushkube.api.objects import EMPTY, Object
from hushkube.node.images.references import Reference, usual_name

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True, slots=True)
class Credentials:
    """A login to a registry."""

    username: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)
    """An OAuth refresh token, which some registries give to `docker login` in place of the password."""


def credentials_for(reference: Reference, secrets: Iterable[Object]) -> list[Credentials]:
    """Those of pull secrets. What cannot be read gives nothing, so the pull fails with the registry's own words."""
    return matching(reference, (entry for secret in secrets for entry in _entries_of(secret)))


def matching(reference: Reference, entries: Iterable[tuple[str, Object]]) -> list[Credentials]:
    """Of the entries of an `auths` table, those that cover the image, with the longest path first."""
    found = []
    for place, entry in entries:
        registry, path = scope_of(place)
        if _is_same_host(registry, reference.registry) and reference.path.startswith(path):
            with suppress(*_UNREADABLE):
                found.append((path, _credentials_in(entry)))
    found.sort(key=lambda each: -len(each[0]))
    return [credentials for _, credentials in found if credentials != Credentials()]


def scope_of(place: str) -> tuple[str, str]:
    """The registry and the path that a key of `auths` names."""
    registry, _, path = re.sub(r"^https?://", "", place).partition("/")
    return usual_name(registry), re.sub(r"^v[12](/|$)", "", path)


def _entries_of(secret: Object) -> Iterator[tuple[str, Object]]:
    data = secret.get("data", EMPTY)
    with suppress(*_UNREADABLE):
        config = json.loads(base64.b64decode(data.get(".dockerconfigjson") or data[".dockercfg"]))
        yield from (config["auths"] if ".dockerconfigjson" in data else config).items()


def _credentials_in(entry: Object) -> Credentials:
    user = entry.get("username") or ""
    password = entry.get("password") or ""
    if entry.get("auth"):
        user, _, password = base64.b64decode(entry["auth"] + "==").decode().partition(":")
    return Credentials(str(user), str(password), str(entry.get("identitytoken") or ""))


def _is_same_host(pattern: str, registry: str) -> bool:
    """A `*` stands for one part of a host's name."""
    pattern_host, _, pattern_port = pattern.partition(":")
    host, _, port = registry.partition(":")
    patterns = pattern_host.split(".")
    labels = host.split(".")
    fits = len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns))
    return pattern == registry or (fits and pattern_port == port)
