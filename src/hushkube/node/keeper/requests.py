"""What the agent asks of the keeper. Each request is the first message of a connection of its own.

The message is a verb, a space and the path of a run's folder. A `Command` travels in the first attached file.

A keeper outlives an upgrade, so it greets each agent with the `VERSION` that it speaks. An agent sends a keeper of
another version only the `STABLE_VERBS`, and starts one of its own for the rest.
"""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hushkube.node.keeper import syscalls

VERSION = 2
"""Raise it with each change to a request, or to the fields of `Command`, `Confinement` or `Network`."""

HOLD = b"hold"
"""Send the `greeting`, and stay while this connection is open."""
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
"""Close the keeper's own copy of that."""
NETWORK = b"network"
"""Make a network namespace. Attached: the user namespace that is to own it, or nothing for a new one."""
SOCKETS = b"sockets"
"""Make sockets. In place of a folder: how many, family, type and protocol. Attached: a user and a network namespace."""
MADE = b"m"
"""The answer to `NETWORK` and `SOCKETS`, with what was made attached."""

STABLE_VERBS = (HOLD, RELAY, FOLLOW, INPUT, END_INPUT)
"""These mean the same in every version, and must never change."""

NODE_NETWORK = 7
"""A shim holds the node's network namespace as this descriptor, so that lasts as long as any container does."""

# The handshake. The kernel attaches the sender's process ID to each message, as the agent's namespace counts it.
SHIM = b"s"
"""The shim's process exists."""
COMMAND = b"\n"
"""The command's process exists. It goes on when it gets the same back, and exits if the connection closes."""
NOT_CONFINED = b"c"
"""The sandbox could not be built. Followed by why."""
NOT_STARTED = b"e"
"""The command itself is at fault. Followed by why."""


def greeting() -> bytes:
    return b"%d" % VERSION


def version_in(greeting: bytes) -> int:
    """The keeper of the first release greets with a dot."""
    return int(greeting) if greeting.isdigit() else 1


class Confinement(NamedTuple):
    """What a sandboxed command sees of the host's files, and who it seems to be."""

    mounts: Sequence[tuple[str, str, bool]]
    """Source, target, and whether it is read-only."""
    hidden: Sequence[str]
    hostname: str
    user: int
    group: int


class Network(NamedTuple):
    """Descriptors of a pod's network namespace, the node's, and the user namespace that owns both."""

    owner: int
    pod: int
    node: int


class Command(NamedTuple):
    """A program for the keeper to start, as a container or inside one."""

    argv: Sequence[str]
    variables: dict[str, str]
    folder: str
    stdin: bool = False
    tty: bool = False
    networked: bool = False
    """Whether its pod has a network namespace."""
    confinement: Confinement | None = None
    no_new_privileges: bool = False
    # New fields go here, at the end, with a default.

    @classmethod
    def from_file(cls, descriptor: int) -> Command:
        """An agent of the first release checks no version, and sends no field after `confinement`."""
        command = cls(*marshal.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0)))
        return command._replace(confinement=command.confinement and Confinement(*command.confinement))

    def encode(self) -> bytes:
        return marshal.dumps(_plain(self))


def _plain(value: Any) -> Any:
    """`marshal` takes no named tuples. It is used because it costs the keeper no import."""
    return [_plain(part) for part in value] if isinstance(value, tuple | list) else value


@contextmanager
def as_file(command: Command) -> Iterator[int]:
    descriptor = memory_file(command.encode())
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def memory_file(data: bytes = b"") -> int:
    descriptor = syscalls.memfd_create("hushkube")
    os.pwrite(descriptor, data, 0)
    return descriptor
