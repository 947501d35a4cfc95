"""Resource quantities such as `500m` and `1.5Gi`, as exact fractions."""

import math
import re
from fractions import Fraction
from functools import lru_cache

MAX_LENGTH = 100
MAX_EXPONENT = 100

_SYNTAX = re.compile(r"([-+]?)([0-9]*)(?:\.([0-9]*))?([eE][-+]?[0-9]+|[KMGTPE]i|[numkMGTPE]?)")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_NANO = 10**9


def _split(text: str) -> tuple[str, str, str, str]:
    found = _SYNTAX.fullmatch(text.strip()) if len(text) <= MAX_LENGTH else None
    if not found or not found[0]:
        raise ValueError("quantities must be a number with an optional suffix, such as 500m, 1.5Gi or 2e3")
    return found[1], found[2], found[3] or "", found[4]


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The value, rounded away from zero to whole billionths."""
    sign, units, decimals, suffix = _split(text)
    value = Fraction(int(units + decimals or "0"), 10 ** len(decimals))
    if suffix.endswith("i"):
        value = min(value * 1024 ** _BINARY.index(suffix), Fraction(2**63 - 1))
    else:
        exponent = _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])
        if abs(exponent) > MAX_EXPONENT:
            raise ValueError(f"the exponent of a quantity may not exceed {MAX_EXPONENT}")
        value *= Fraction(10) ** exponent
    value = Fraction(math.ceil(value * _NANO), _NANO)
    return -value if sign == "-" else value


@lru_cache(maxsize=4096)
def milli(text: str) -> int:
    """Thousandths, rounded up."""
    return math.ceil(parse_quantity(text) * 1000)


@lru_cache(maxsize=4096)
def whole(text: str) -> int:
    """Whole units, rounded up."""
    return math.ceil(parse_quantity(text))


@lru_cache(maxsize=4096, typed=True)
def canonical(amount: str | float) -> str:
    """The spelling that the API stores: no fraction, the largest suffix of the same family."""
    text = str(amount)
    suffix = _split(text)[3]
    if suffix in _DECIMAL or suffix.endswith("i"):
        return format_quantity(parse_quantity(text), binary=suffix.endswith("i"))
    digits, exponent = _scaled(parse_quantity(text), MAX_EXPONENT - 2)
    return f"{digits}e{exponent}" if exponent else str(digits)


def format_quantity(value: Fraction, *, binary: bool) -> str:
    if binary and value.denominator == 1 and abs(value) >= 1024:
        digits = int(value)
        power = 0
        while digits % 1024 == 0 and power < len(_BINARY) - 1:
            digits = digits // 1024
            power = power + 1
        return f"{digits}{_BINARY[power]}"
    digits, exponent = _scaled(value, max(_SUFFIXES))
    return f"{digits}{_SUFFIXES[exponent]}"


def _scaled(value: Fraction, largest: int) -> tuple[int, int]:
    """Digits and a power of ten that is a multiple of three."""
    digits = math.ceil(value * _NANO)
    exponent = -9
    while digits and digits % 1000 == 0 and exponent < largest:
        digits = digits // 1000
        exponent = exponent + 3
    return digits, exponent if digits else 0
