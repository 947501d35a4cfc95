"""Semantic versions."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import PARSE
from hushkube.api.cel.library.overloads import comparisons, function, method, succeeds
from hushkube.api.cel.types import BOOL, INT, STRING, Type
from hushkube.api.cel.values import checked_uint

SEMVER = Type("kubernetes.Semver")

_NUMBER = "(0|[1-9][0-9]*+)"
_WORDS = r"[-0-9A-Za-z]++(?:\.[-0-9A-Za-z]++)*+"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")


@dataclass(frozen=True, slots=True, order=True)
class Semver:
    """A version, with its fields in the order of their precedence. Build metadata has none."""

    major: int
    minor: int
    patch: int
    is_release: bool
    prerelease: tuple[tuple[str, int], ...]
    """A number is `("", number)` and a word is `(word, 0)`, so that numbers come first."""
    type_name: ClassVar[str] = SEMVER.name


def _normalized(text: str) -> str:
    """Without a `v` or leading zeros, and with all three numbers."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and re.search("[-+]", parts[-1]):
        raise EvalError("short version cannot contain PreRelease/Build meta data")
    return ".".join([*parts, "0", "0"][:3])


def _identifier(word: str) -> tuple[str, int]:
    if not word.isdigit():
        return word, 0
    if not re.fullmatch(_NUMBER, word):
        raise EvalError(f'a numeric pre-release version must not have leading zeros: "{word}"')
    return "", checked_uint(int(word))


def parse_version(text: str, normalize: bool = False) -> Semver:
    found = _VERSION.fullmatch(_normalized(text) if normalize else text)
    if not found:
        raise EvalError(f'"{text}" is not a semantic version')
    major, minor, patch = (int(checked_uint(int(number))) for number in found.groups()[:3])
    prerelease = tuple(map(_identifier, found[4].split("."))) if found[4] else ()
    return Semver(major, minor, patch, not prerelease, prerelease)


OVERLOADS = (
    function("semver", [STRING], SEMVER, parse_version, PARSE),
    function("semver", [STRING, BOOL], SEMVER, parse_version, PARSE),
    function("isSemver", [STRING], BOOL, succeeds(parse_version), PARSE),
    function("isSemver", [STRING, BOOL], BOOL, succeeds(parse_version), PARSE),
    method("major", [SEMVER], INT, lambda version: version.major),
    method("minor", [SEMVER], INT, lambda version: version.minor),
    method("patch", [SEMVER], INT, lambda version: version.patch),
    *comparisons(SEMVER),
)
