"""Building statuses in the form in which they are stored, so that an unchanged one compares equal."""

from typing import Any


def omit_empty(**fields: object) -> dict[str, Any]:
    """The fields that are not zero or empty."""
    return {name: value for name, value in fields.items() if value}


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number, or a percentage of `total`."""
    if isinstance(amount, int):
        return amount
    return (int(amount.removesuffix("%")) * total + (99 if round_up else 0)) // 100
