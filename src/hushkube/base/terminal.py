"""Writing text that came from users to a terminal."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO


def printable(text: str) -> str:
    """One line, with control characters shown as escapes instead of acted on."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str, file: TextIO | None = None) -> None:
    with suppress(OSError):  # a cluster outlives a reader such as `head`, and a terminal that has closed
        print(printable(text), file=file, flush=True)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """In columns, as kubectl prints them. The first row is the heading."""
    cells = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("   ".join(map(str.ljust, row, widths)).rstrip())


def say_error(error: BaseException) -> None:
    """Its message on one line, and below that its notes, which tell the cure."""
    say(f"hushkube: {error}", file=sys.stderr)
    for line in "\n".join(getattr(error, "__notes__", ())).splitlines():
        say(line, file=sys.stderr)
