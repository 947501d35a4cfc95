"""`$(VAR)` in variables, arguments, probes and paths, within the sizes that Linux takes. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from hushkube.node.sandbox.protocol import Blocked

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, VolumeMount

CONFIG_ERROR = "CreateContainerConfigError"

MAX_STRING_BYTES = 128 << 10
"""Of one argument or one `NAME=value`, with its closing NUL: the kernel's MAX_ARG_STRLEN."""
MAX_COMMAND_BYTES = 2 << 20
"""Of all of them together: ARG_MAX, with the usual stack of 8 MiB."""
MAX_PATH_BYTES = 4096
"""PATH_MAX."""

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_POINTER_BYTES = 8


class CommandSize:
    """Adds up the variables and arguments of one command, and raises Blocked once no kernel would start it."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, text: str, what: str) -> None:
        size = _size_of(text) + 1
        if size > MAX_STRING_BYTES:
            raise _too_long(what, MAX_STRING_BYTES)
        self._bytes += size + _POINTER_BYTES
        if self._bytes > MAX_COMMAND_BYTES:
            raise _too_long(f"the command with its variables, up to {what},", MAX_COMMAND_BYTES)


def expand(text: str, variables: Mapping[str, str], what: str, limit: int = MAX_STRING_BYTES) -> str:
    """Replace each `$(NAME)` that is defined. `$$` stands for one dollar sign.

    Raises Blocked, naming `what`, before it has built more than `limit` characters.
    """
    pieces = []
    length = 0
    for written, name in _pieces(text):
        piece = written if name is None else variables.get(name, written)
        length += len(piece)
        if length >= limit:
            raise _too_long(what, limit)
        pieces.append(piece)
    return "".join(pieces)


def expand_words(words: Sequence[str], variables: Mapping[str, str], size: CommandSize) -> list[str]:
    """A command and its arguments. Raises Blocked."""
    expanded = []
    for number, word in enumerate(words):
        what = f"argument {number}"
        expanded.append(expand(word, variables, what))
        size.add(expanded[-1], what)
    return expanded


def probe_command(command: Sequence[str], container: Container) -> list[str]:
    """As with the kubelet, a probe sees each `env` value as it is written, and one with `valueFrom` as empty."""
    written = {variable["name"]: variable.get("value", "") for variable in container.get("env", ())}
    return expand_words(command, written, CommandSize())


def sub_path_of(mount: VolumeMount, variables: Mapping[str, str]) -> str:
    """The part of its volume that a mount shows, or nothing for all of it. Raises Blocked."""
    what = f'the subPath of the mount at "{mount["mountPath"]}"'
    path: str = mount.get("subPath", "")
    expression = mount.get("subPathExpr")
    if expression:
        missing = {name for _, name in _pieces(expression) if name is not None and not variables.get(name)}
        if missing:
            raise Blocked(CONFIG_ERROR, f"missing value for {', '.join(sorted(missing))}")
        path = expand(expression, variables, what, MAX_PATH_BYTES)
    if _size_of(path) >= MAX_PATH_BYTES:
        raise _too_long(what, MAX_PATH_BYTES)
    if path.startswith("/") or ".." in path.split("/"):
        raise Blocked(CONFIG_ERROR, f"{what} leads out of its volume: it must not be absolute or contain '..'")
    if "\0" in path:
        raise Blocked(CONFIG_ERROR, f"{what} holds a NUL character")
    return path


def _pieces(text: str) -> Iterator[tuple[str, str | None]]:
    """Each piece as it reads if nothing is defined, and the name if the piece is a reference."""
    closed = text.rfind(")") + 1  # a search for references beyond this would take quadratic time
    position = 0
    for found in _REFERENCE.finditer(text, 0, closed):
        yield text[position : found.start()], None
        yield "$" if found[1] is None else found[0], found[1]
        position = found.end()
    yield text[position:].replace("$$", "$"), None


def _size_of(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def _too_long(what: str, limit: int) -> Blocked:
    return Blocked(CONFIG_ERROR, f"{what} is too long: Linux takes less than {limit >> 10} KiB")
