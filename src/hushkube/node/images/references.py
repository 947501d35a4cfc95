"""The names of images. No I/O."""

from __future__ import annotations

import re
from typing import NamedTuple

DEFAULT_REGISTRY = "docker.io"
DEFAULT_TAG = "latest"

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?")
_REST = re.compile(rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@([a-z0-9]+:[0-9a-f]{{32,}}))?", re.ASCII)
_LONGEST = 512


class Reference(NamedTuple):
    """An image's name with its defaults filled in. It has either a tag or a digest."""

    registry: str
    path: str
    tag: str
    digest: str

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    @property
    def short(self) -> str:
        """As people write it: `nginx:1` for `docker.io/library/nginx:1`."""
        for prefix in (f"{DEFAULT_REGISTRY}/library/", f"{DEFAULT_REGISTRY}/"):
            short = str(self).removeprefix(prefix)
            if short != str(self) and parse_reference(short) == self:
                return short
        return str(self)

    def __str__(self) -> str:
        return f"{self.repository}@{self.digest}" if self.digest else f"{self.repository}:{self.tag}"


def parse_reference(image: str) -> Reference:
    """A tag beside a digest means nothing, and is dropped. Raises ValueError."""
    registry, slash, rest = image.partition("/")
    if not slash or not (registry == "localhost" or set(".:") & set(registry) or registry != registry.lower()):
        registry = DEFAULT_REGISTRY
        rest = image
    found = _REST.fullmatch(rest) if len(image) <= _LONGEST else None
    if found is None or not _REGISTRY.fullmatch(registry):
        has_capitals = rest != rest.lower() and _REST.fullmatch(rest[:_LONGEST].lower())
        raise ValueError("invalid reference format" + (": repository name must be lowercase" if has_capitals else ""))
    path, tag, digest = found.groups("")
    registry = usual_name(registry)
    if registry == DEFAULT_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return Reference(registry, path, "" if digest else tag or DEFAULT_TAG, digest)


def usual_name(registry: str) -> str:
    return DEFAULT_REGISTRY if registry == f"index.{DEFAULT_REGISTRY}" else registry
