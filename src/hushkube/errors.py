"""Errors that are shown to a person."""

from collections.abc import Collection

MAX_LISTED = 30


class FatalError(Exception):
    """The program cannot go on, for a reason that its user can mend. Printed as one line, with no traceback."""


def no_such(what: str, name: str, known: Collection[str]) -> str:
    """Says that a name is unknown, and which ones are near it."""
    from difflib import get_close_matches

    names = sorted(known)
    if near := [other for other in names if name and other.startswith(name)][:3] or get_close_matches(
        name, names[:5000]
    ):
        return f"there is no {what} {name!r}; did you mean {' or '.join(near)}?"
    listed = ", ".join(names[:MAX_LISTED]) + (f" and {len(names) - MAX_LISTED} more" if names[MAX_LISTED:] else "")
    return f"there is no {what} {name!r}; there are {listed or 'none'}"
