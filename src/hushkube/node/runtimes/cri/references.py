"""Image names, and which of a pod's pull secrets are meant for one. No I/O."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from hushkube.api.objects import EMPTY, Object

DEFAULT_REGISTRY = "docker.io"

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::\d+)?")
_REST = re.compile(rf"({_PART}(?:/{_PART})*)(?::\w[\w.-]{{0,127}})?(?:@[a-z0-9]+:[0-9a-f]{{32,}})?", re.ASCII)
_LONGEST = 512


class Repository(NamedTuple):
    """An image's name without its tag or digest."""

    registry: str
    path: str


def repository_of(image: str) -> Repository:
    """Raises ValueError."""
    registry, slash, rest = image.partition("/")
    if not slash or not (registry == "localhost" or set(".:") & set(registry) or registry != registry.lower()):
        registry = DEFAULT_REGISTRY
        rest = image
    found = _REST.fullmatch(rest) if len(image) <= _LONGEST else None
    if found is None or not _REGISTRY.fullmatch(registry):
        lower = ": repository name must be lowercase" if _REST.fullmatch(rest[:_LONGEST].lower()) else ""
        raise ValueError(f"invalid reference format{lower}")
    registry = _usual_name(registry)
    return Repository(registry, found[1] if "/" in found[1] or registry != DEFAULT_REGISTRY else f"library/{found[1]}")


def credentials_for(repository: Repository, secrets: Iterable[Object]) -> list[dict[str, str]]:
    """As CRI's AuthConfig, those for the longest path first."""
    entries = [entry for secret in secrets for entry in _entries(secret) if _covers(entry[0], repository)]
    return [credentials for _, credentials in sorted(entries, key=lambda entry: -len(entry[0].path))]


def _entries(secret: Object) -> Iterator[tuple[Repository, dict[str, str]]]:
    """What cannot be read gives nothing, so the pull fails with the registry's own words."""
    data = secret.get("data", EMPTY)
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        config = json.loads(base64.b64decode(data.get(".dockerconfigjson") or data[".dockercfg"]))
        for place, entry in (config["auths"] if ".dockerconfigjson" in data else config).items():
            user = entry.get("username", "")
            password = entry.get("password", "")
            if entry.get("auth"):
                user, _, password = base64.b64decode(entry["auth"] + "==").decode().partition(":")
            registry, _, path = re.sub(r"^https?://", "", place).partition("/")
            scope = Repository(_usual_name(registry), re.sub(r"^v[12](/|$)", "", path))
            yield scope, {"username": str(user), "password": str(password)}


def _covers(scope: Repository, repository: Repository) -> bool:
    """A `*` stands for one part of a host's name."""
    pattern, _, port = scope.registry.partition(":")
    host, _, wanted = repository.registry.partition(":")
    patterns = pattern.split(".")
    labels = host.split(".")
    same_host = pattern == host or (len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns)))
    return same_host and port == wanted and repository.path.startswith(scope.path)


def _usual_name(registry: str) -> str:
    return DEFAULT_REGISTRY if registry == f"index.{DEFAULT_REGISTRY}" else registry
