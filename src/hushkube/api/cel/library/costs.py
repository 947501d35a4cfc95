"""What calls cost, in upstream's units: at most, from the bounds of their operands, and in fact, from their values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from hushkube.api.cel.types import Type
from hushkube.api.cel.values import MAX_UINT, size_of

UNBOUNDED = MAX_UINT
LIST_COST = 10
MAP_COST = 30
PER_CHARACTER = 0.1
PER_PATTERN_CHARACTER = 0.25


class Operand(NamedTuple):
    """What is known about an operand before any run."""

    type: Type
    size: int
    item_size: int
    literal: Any
    """None unless it is a literal."""


class Estimate(NamedTuple):
    """The most that a call costs, without its operands, and the largest result if that is known."""

    cost: int
    size: int | None = None


class Cost(NamedTuple):
    """The cost of one overload. Both functions get one argument for each operand."""

    estimate: Callable[..., Estimate]
    actual: Callable[..., int] | None = None
    """None for 1."""
    needs_types: bool = False
    """Whether upstream charges 1 instead if the checker could not single this overload out."""


UNIT = Cost(lambda *_: Estimate(1))


def scaled(size: int, factor: float) -> int:
    return min(math.ceil(size * factor), UNBOUNDED)


def scan(size: int, passes: int = 1) -> int:
    """Of reading a string."""
    return math.ceil(size * (passes * PER_CHARACTER))


def by_sizes(cost: Callable[..., int], result: Callable[..., int] | None = None, *, needs_types: bool = False) -> Cost:
    """For a call whose cost and result are the same functions of its operands' sizes, before a run and in one."""

    def estimate(*operands: Operand) -> Estimate:
        sizes = [operand.size for operand in operands]
        return Estimate(cost(*sizes), result(*sizes) if result else None)

    return Cost(estimate, lambda *values: cost(*map(size_of, values)), needs_types)


def pattern_search(text: int, pattern: int, *_: int) -> int:
    return scan(text + 1) * scaled(pattern, PER_PATTERN_CHARACTER)


PARSE = by_sizes(lambda text, *_: scan(text))
"""Reads its first operand once."""
REWRITE = by_sizes(lambda text, *_: scan(text), lambda text, *_: text)
"""Reads its first operand once, and makes nothing larger."""
