"""Which standard a namespace asks for in each mode."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from hushkube.api.status import FieldError, invalid

PREFIX = "pod-security.kubernetes.io/"
LEVELS = ("privileged", "baseline", "restricted")
"""From the laxest to the strictest."""
LATEST = "latest"

_VERSION = re.compile(r"latest|v1\.(0|[1-9][0-9]{0,17})")


class Standard(NamedTuple):
    """A level, as one version of Kubernetes defined it."""

    level: str
    version: str

    def __str__(self) -> str:
        return f"{self.level}:{self.version}"

    def has_rules_of(self, minor: int) -> bool:
        """Whether what Kubernetes 1.`minor` added is part of it."""
        return self.version == LATEST or int(self.version.removeprefix("v1.")) >= minor

    def is_stricter_than(self, other: Standard) -> bool:
        return LEVELS.index(self.level) > LEVELS.index(other.level)


class Modes(NamedTuple):
    """The standards of one namespace, and what is wrong with its labels."""

    enforce: Standard
    audit: Standard
    warn: Standard
    faults: list[FieldError]


def modes_of(labels: Mapping[str, str]) -> Modes:
    """A level that is misspelled enforces the most, and audits and warns of nothing."""
    faults: list[FieldError] = []

    def read(mode: str, if_invalid: str) -> Standard:
        level = labels.get(PREFIX + mode, "privileged")
        version = labels.get(f"{PREFIX}{mode}-version", LATEST)
        if level not in LEVELS:
            faults.append(invalid(f"metadata.labels[{PREFIX}{mode}]", level, f"must be one of {', '.join(LEVELS)}"))
            level = if_invalid
        if not _VERSION.fullmatch(version):
            faults.append(invalid(f"metadata.labels[{PREFIX}{mode}-version]", version, 'must be "latest" or "v1.x"'))
            version = LATEST
        return Standard(level, version)

    enforce = read("enforce", "restricted")
    audit = read("audit", "privileged")
    warn = read("warn", "privileged")
    if f"{PREFIX}warn" not in labels and labels.get(f"{PREFIX}enforce") in LEVELS:
        # So whoever writes a workload hears that its pods will be refused.
        warn = Standard(enforce.level, warn.version if f"{PREFIX}warn-version" in labels else enforce.version)
    return Modes(enforce, audit, warn, faults)
