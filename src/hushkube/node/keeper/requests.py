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
"""Raise it with each change to a request, or to the fields of a class in this module."""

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
"""Make a network namespace. Attached: the user namespace that is to own it, or nothing for a new one.

In place of a folder, `FOR_NODE` says that it is the node's own although it has an owner.
"""
FOR_NODE = b"node"
SOCKETS = b"sockets"
"""Make sockets. In place of a folder: how many, family, type and protocol. Attached: a user and a network namespace."""
USERS = b"users"
"""Make a user namespace. Attached: its `UserIds`."""
POD = b"pod"
"""Make a pod's `PodNamespaces`. Attached: a `PodSetup`, their user namespace, and any network namespace."""
GIVE = b"give"
"""Give a volume to a group. Attached: a `Gift`, and the `PodNamespaces`."""
MADE = b"m"
"""The answer to `NETWORK`, `SOCKETS`, `USERS`, `POD` and `GIVE`, with what was made attached."""
START_IMAGE = b"start-image"
"""As `START`. Attached: it, the `PodNamespaces`, any `Network`, and any pidfd of a process that it is to see."""
WATCH = b"watch"
"""Watch the container of an image as its `WATCH_FILE` now says. `RELAY` does so too. Answered with `MADE`."""

STABLE_VERBS = (HOLD, RELAY, FOLLOW, INPUT, END_INPUT, WATCH)
"""These mean the same in every version, and must never change."""

NODE_NETWORK = 7
"""A shim holds the node's network namespace as this descriptor, so that lasts as long as any container does."""
UID_REQUESTS = 8
"""A shim holds, as this descriptor, the seccomp listener by which its command asks for another uid."""

# Files in the folder of an image's run
WATCH_FILE = "watch"
"""From the agent: the IDs of the shim and of the command, and the memory limit to be watched or 0."""
OOM_FILE = "oom"
"""It exists if the container was killed for its memory."""
UID_FILE = "uid"
"""From the keeper, which has killed the container: the uid that it wants to have."""

# The handshake. The kernel attaches the sender's process ID to each message, as the agent's namespace counts it.
SHIM = b"s"
"""The shim's process exists."""
COMMAND = b"\n"
"""The command's process exists. It goes on when it gets the same back, and exits if the connection closes.

That of an image adds who it is: its uid, its gid and its further groups.
"""
NOT_CONFINED = b"c"
"""The sandbox could not be built. Followed by why."""
NOT_STARTED = b"e"
"""The command itself is at fault. Followed by why."""
MISCONFIGURED = b"f"
"""The container's spec is at fault. Followed by why."""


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


class UserIds(NamedTuple):
    """An `IdMaps` in plain values."""

    mode: str
    uids: Sequence[tuple[int, int, int]]
    gids: Sequence[tuple[int, int, int]]


class PodNamespaces(NamedTuple):
    """Descriptors of the namespaces that the containers of one pod's images share, besides the network."""

    user: int
    mounts: int
    """It has the pod's volumes in memory."""
    ipc: int


class PodSetup(NamedTuple):
    """What a pod's new namespaces are to have."""

    own_ipc: bool
    sysctls: dict[str, str]
    memory_folders: dict[str, int]
    """Each gets a tmpfs of that size, or with 0 of the default size."""


class Gift(NamedTuple):
    """A volume that is to belong to a pod's `fsGroup`."""

    folder: str
    group: int
    always: bool
    """Even if its top folder belongs to the group already."""


class ImageMount(NamedTuple):
    """A volume or a part of it, and where the container of an image sees it."""

    volume: str
    sub_path: str
    target: str
    read_only: bool


class ImageRoot(NamedTuple):
    """What the container of an image sees."""

    layers: Sequence[str]
    """Folders, lowest first."""
    overlay: bool
    """If not, there is one layer, and it is copied."""
    mounts: Sequence[ImageMount]
    writable: Sequence[str]
    """The image's own volumes, which a read-only root does not cover."""
    read_only: bool
    hostname: str
    scratch: str
    """A folder for what the container writes. A later start with the same one finds those files."""


class Privileges(NamedTuple):
    """Who a command in the container of an image is, and what it may do."""

    user: str
    """A name or a number."""
    group: str
    """The same, or empty for the user's own."""
    groups: Sequence[int]
    image_groups: bool
    """Whether it is also in the groups that the image lists it in."""
    capabilities: int
    """A bit for each."""
    one_uid: bool
    """Whether its user namespace has a single uid."""
    was_root: bool = False
    """It began as root with a single uid, and was started again as the user that it asked to be."""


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
    root: ImageRoot | None = None
    privileges: Privileges | None = None
    """Set for each command in the container of an image."""
    own_ipc: bool = False
    cgroups: Sequence[str] = ()
    """The folders of those that it is to be in."""
    # New fields go here, at the end, with a default.

    @classmethod
    def from_file(cls, descriptor: int) -> Command:
        """An agent of the first release checks no version, and sends no field after `confinement`."""
        command = cls(*fields_in(descriptor))
        return command._replace(
            confinement=command.confinement and Confinement(*command.confinement),
            root=command.root and ImageRoot(*command.root),
            privileges=command.privileges and Privileges(*command.privileges),
            cgroups=tuple(command.cgroups),
        )

    def encode(self) -> bytes:
        return marshal.dumps(_plain(self))


def _plain(value: Any) -> Any:
    """`marshal` takes no named tuples. It is used because it costs the keeper no import."""
    return [_plain(part) for part in value] if isinstance(value, tuple | list) else value


def fields_in(descriptor: int) -> list[Any]:
    """Those of the request that `as_file` wrote."""
    fields: list[Any] = marshal.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    return fields


@contextmanager
def as_file(request: Command | UserIds | PodSetup | Gift) -> Iterator[int]:
    descriptor = memory_file(request.encode() if isinstance(request, Command) else marshal.dumps(_plain(request)))
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def memory_file(data: bytes = b"") -> int:
    descriptor = syscalls.memfd_create("hushkube")
    os.pwrite(descriptor, data, 0)
    return descriptor
