"""Errors that are shown to a person."""

from collections.abc import Collection

MAX_LISTED = 40
"""Up to this many names are all listed. Of more, a few are."""


class FatalError(Exception):
    """The program cannot go on, for a reason that its user can mend. Printed as one line, with no traceback."""

    def __init__(self, message: str, *cures: str) -> None:
        """A cure is our own text, never a user's, and may have several lines. It is printed below the message."""
        super().__init__(message)
        for cure in cures:
            self.add_note(cure)


def no_such(what: str, name: str, known: Collection[str]) -> str:
    """Says that a name is unknown, and which ones are near it."""
    from difflib import get_close_matches

    names = sorted(known)
    near = [other for other in names if name and other.startswith(name)][:3] or get_close_matches(name, names[:5000])
    if near:
        return f"there is no {what} {name!r}; did you mean {' or '.join(near)}?"
    listed = f"{', '.join(names[:3])} and {len(names) - 3} more" if len(names) > MAX_LISTED else ", ".join(names)
    return f"there is no {what} {name!r}; there are {listed or 'none'}"
