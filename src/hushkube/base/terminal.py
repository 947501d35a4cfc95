"""Writing text that came from users to a terminal."""

import sys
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


def say_error(error: BaseException) -> None:
    """Its message on one line, and below that its notes, which tell the cure."""
    say(f"hushkube: {error}", file=sys.stderr)
    for line in "\n".join(getattr(error, "__notes__", ())).splitlines():
        say(line, file=sys.stderr)
