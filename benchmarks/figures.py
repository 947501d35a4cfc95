"""How a figure of several runs is written."""

import statistics
from collections.abc import Sequence


def spread(values: Sequence[float]) -> str:
    """The median, with the range."""
    return f"{_rounded(statistics.median(values))} ({_rounded(min(values))} to {_rounded(max(values))})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
