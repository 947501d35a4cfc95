"""What the agent asks of the keeper. Each request is the first message of a connection of its own.

The message is a verb, a space and the path of a run's folder. A `Command` travels in the first attached file.

A keeper outlives an upgrade. That of the first release reads one value from the file and fails on a field too many, so
later fields follow by name in a second value, which it never sees.
"""

from __future__ import annotations

import io
import marshal
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hushkube.node.keeper import syscalls

HOLD = b"hold"
"""Stay while this connection is open."""
START = b"start"
"""Start a container and relay its output. Attached: it, and a `Network` if it has one. The handshake follows."""
EXEC = b"exec"
"""Start a command. Attached: it, stdin, stdout, stderr, a file for the exit code, and the pidfd of a shim to join."""
RELAY = b"relay"
"""Take over the output of a container that an earlier keeper started."""
FOLLOW = b"follow"
"""Send a message once the log is up to date, and whenever it grows. Close when it is complete."""
INPUT = b"input"
"""Send the write end of the container's stdin, or its terminal."""
END_INPUT = b"end-input"
NETWORK = b"network"
"""Make a network namespace. Attached: the user namespace that is to own it, or nothing for a new one."""
SOCKETS = b"sockets"
"""Make sockets. In place of a folder: how many, family, type and protocol. Attached: a user and a network namespace."""
MADE = b"m"
"""The answer to those two, with what was made attached."""

NODE_NETWORK = 7
"""A shim holds the node's network namespace as this descriptor, so that lasts as long as any container does."""

# The handshake. The kernel attaches the sender's process ID to each message, as the agent's namespace counts it.
SHIM = b"s"
COMMAND = b"\n"
"""The command's process exists. It goes on when it gets the same back, and exits if the connection closes."""
NOT_CONFINED = b"c"
NOT_STARTED = b"e"
"""Followed by why."""


class Confinement(NamedTuple):
    mounts: Sequence[tuple[str, str, bool]]
    """Source, target, and whether it is read-only."""
    hidden: Sequence[str]
    hostname: str
    user: int
    group: int


class Network(NamedTuple):
    """Descriptors of namespaces."""

    owner: int
    pod: int
    node: int


class Command(NamedTuple):
    argv: Sequence[str]
    variables: dict[str, str]
    folder: str
    stdin: bool = False
    tty: bool = False
    networked: bool = False
    """Whether its pod has a network namespace."""
    confinement: Confinement | None = None
    no_new_privileges: bool = False

    @classmethod
    def from_file(cls, descriptor: int) -> Command:
        file = io.BytesIO(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
        *fields, confinement = marshal.load(file)
        command = cls(*fields)._replace(confinement=confinement and Confinement(*confinement))
        later = marshal.load(file) if file.tell() < len(file.getbuffer()) else {}
        return command._replace(**{name: value for name, value in later.items() if name in cls._fields})


_FIRST_FIELDS = Command._fields.index("confinement") + 1


def _plain(value: Any) -> Any:
    """`marshal` takes no named tuples. It is used because it costs the keeper no import."""
    return [_plain(part) for part in value] if isinstance(value, tuple | list) else value


@contextmanager
def as_file(command: Command) -> Iterator[int]:
    later = {name: _plain(getattr(command, name)) for name in Command._fields[_FIRST_FIELDS:]}
    descriptor = memory_file(marshal.dumps(_plain(command[:_FIRST_FIELDS])) + marshal.dumps(later))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def memory_file(data: bytes = b"") -> int:
    descriptor = syscalls.memfd_create("hushkube")
    os.pwrite(descriptor, data, 0)
    return descriptor
