"""What the two kinds of rule have in common: which objects they match, how they rank, and how they draw."""

from __future__ import annotations

import hashlib
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from hushkube.api.objects import EMPTY, Object, labels_of
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.selectors import from_label_selector

FOREVER = "forever"
MAX_OMITTED_PARTS = 16
"""A rule may leave out so many of the leading parts of an image's name."""


class Span(NamedTuple):
    """A range of durations, in seconds."""

    shortest: float
    longest: float

    def at(self, fraction: float) -> float:
        return self.shortest + (self.longest - self.shortest) * fraction


@lru_cache(maxsize=1024)
def parse_span(text: str) -> Span:
    """From `3s` or `1s..5s`. Raises ValueError."""
    first, dots, last = text.partition("..")
    shortest = parse_duration(first.strip())
    longest = parse_duration(last.strip()) if dots else shortest
    if shortest is None or longest is None:
        raise ValueError("must be a duration such as 500ms or 1m30s, or a range such as 1s..5s")
    if shortest > longest:
        raise ValueError("must have the shorter duration first")
    return Span(shortest, longest)


def draw(text: str) -> float:
    """A number from 0 up to 1 that depends on nothing but the text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) / (1 << 48)


def rank(rule: Object) -> tuple[int, str]:
    """The rule that wins sorts first."""
    return -rule["spec"].get("priority", 0), rule["metadata"]["name"]


class Match:
    """The `match` of one rule."""

    def __init__(self, rule: Object) -> None:
        match = rule["spec"].get("match", EMPTY)
        self._namespaces = match.get("namespaces")
        self._selector = from_label_selector(match.get("selector", EMPTY))
        self._images = match.get("images")
        self._containers = match.get("containers")

    def takes(self, obj: Object) -> bool:
        """By namespace and labels."""
        if self._namespaces and obj["metadata"].get("namespace") not in self._namespaces:
            return False
        return self._selector.matches(labels_of(obj))

    def takes_container(self, container: Object, *, is_init: bool) -> bool:
        is_named = container.get("name") in self._containers if self._containers else not is_init
        return is_named and (not self._images or self._takes_image(container.get("image", "")))

    def _takes_image(self, image: str) -> bool:
        folder, slash, last = image.partition("@")[0].rpartition("/")
        untagged = folder + slash + last.partition(":")[0]
        cuts = range(min(image.count("/"), MAX_OMITTED_PARTS) + 1)
        spellings = [whole.split("/", cut)[-1] for whole in (image, untagged) for cut in cuts]
        return any(fits(spelling, pattern) for pattern in self._images for spelling in spellings)


def fits(text: str, pattern: str) -> bool:
    """In the pattern, `*` stands for any text, and every other character for itself."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))
