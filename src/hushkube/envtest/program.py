"""What both stand-ins do: read their flags, say why they fail, and end with the test process."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hushkube.api.values.booleans import BOOLEANS
from hushkube.base.errors import FatalError

ERRORS_FILE = "errors.log"
"""Beside the programs. envtest throws their output away, so this is where a user finds why one did not start."""
MAX_ERRORS_BYTES = 64 << 10
PARENT_CHECK_SECONDS = 0.5
EXTRAS_VARIABLE = "HUSHKUBE_ENVTEST"
STORAGE_PATH = "/hushkube/storage"
"""Where the stand-in for etcd tells the server its folder."""


class Flags:
    """A command line as Go's programs read it."""

    def __init__(self, words: Sequence[str], known: Collection[str]) -> None:
        """Raises FatalError for a flag that is not `known`."""
        self._given: dict[str, list[str]] = {}
        left = [word for word in words if word]
        while left:
            word = left.pop(0)
            if not word.startswith("-"):
                raise FatalError(f"the argument {word!r} is not a flag")
            name, has_value, value = word.lstrip("-").partition("=")
            if not has_value:
                value = left.pop(0) if left and not left[0].startswith("-") else "true"
            self._given.setdefault(name.replace("_", "-"), []).append(value)
        unknown = [f"--{name}" for name in self._given if name not in known]
        if unknown:
            raise FatalError(f"hushkube cannot honour {', '.join(unknown)}")

    def text(self, name: str, default: str = "") -> str:
        """The last value counts."""
        return self._given.get(name, [""])[-1] or default

    def items(self, name: str) -> tuple[str, ...]:
        """Of a list, which may have commas and may be repeated."""
        return tuple(items_of(",".join(self._given.get(name, ()))))

    def is_on(self, name: str) -> bool:
        return parse_boolean(self.text(name, "false"), f"--{name}")

    def require_defaults(self, defaults: Mapping[str, str]) -> None:
        """For flags that are honoured with one value only."""
        for name, default in defaults.items():
            given = self.text(name, default)
            if BOOLEANS.get(given, given) != BOOLEANS.get(default, default):
                raise FatalError(f"hushkube cannot honour --{name}={given}, but only --{name}={default}")


def items_of(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_boolean(text: str, what: str) -> bool:
    if text not in BOOLEANS:
        raise FatalError(f"{what} must be true or false, not {text!r}")
    return BOOLEANS[text]


def run_program(main: Callable[[Sequence[str]], None]) -> None:
    """The script that starts this gives its own path and its parent's id, and then the flags."""
    _, script, parent, *words = sys.argv
    threading.Thread(target=_end_with, args=[int(parent)], daemon=True).start()
    try:
        with errors_recorded():
            main(words)
    except FatalError as error:
        sys.exit(f"{Path(script).name}: {error}")


@contextmanager
def errors_recorded() -> Iterator[None]:
    """Add the reason for which a block fails to the file of errors."""
    try:
        yield
    except Exception as error:
        script = Path(sys.argv[1])
        why = str(error) if isinstance(error, FatalError) else repr(error)
        with suppress(OSError), script.with_name(ERRORS_FILE).open("a", errors="replace") as file:
            if file.tell() > MAX_ERRORS_BYTES:
                file.truncate(0)
            file.write(f"{script.name}: {why} (at {time.strftime('%F %T')}, in {os.getcwd()})\n")
        raise


def take_errors(folder: Path) -> list[str]:
    """Empty the file of errors, and return each of them once, since envtest tries five times."""
    path = folder / ERRORS_FILE
    lines = []
    with suppress(OSError):  # usually there is no such file
        lines = path.read_text(errors="replace").splitlines()
        path.unlink()
    return list(dict.fromkeys(line.partition(" (at ")[0] for line in lines))


def _end_with(parent: int) -> None:
    """Linux can signal a parent's end, but it means that of the thread, and Go ends threads as it likes."""
    while os.getppid() == parent:
        time.sleep(PARENT_CHECK_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
