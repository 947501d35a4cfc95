"""The messages of the link protocol. A frame is a JSON array of them."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct, field

GROUP = "link.hushkube.io"
VERSION = "v1"
ROOT = f"/apis/{GROUP}/{VERSION}"
LINK_PATH = f"{ROOT}/link"
REPORT_PATH = f"{ROOT}/reports"
STREAM_PATH = f"{ROOT}/streams"

MAX_REPORT_ITEMS = 1000
MAX_ITEM_BYTES = 1 << 20
MAX_FRAME_BYTES = 16 << 20

Json = Any
"""An API object or a part of one. The registry checks it, so that a fault costs only its own item."""


class Message(Struct, frozen=True, tag_field="type", tag=True, rename="camel", omit_defaults=True, gc=False):
    """The base of all messages. A subclass's name is its `type` on the wire, and so must not change."""


# The items of a report. Each is answered by one Outcome.


class NodeStatus(Message, frozen=True):
    """Replace the Node's status, if the Node still has `revision`."""

    node: str
    revision: str
    status: Json


class PodStatus(Message, frozen=True):
    """Replace the pod's status, if the pod still has `uid` and `revision`. Then, with `delete`, remove the pod.

    With no `status`, only the removal is asked for, and `revision` is not compared.
    """

    node: str
    namespace: str
    name: str
    uid: str
    revision: str
    status: Json = None
    delete: bool = False


class EventItem(Message, frozen=True):
    """Create a core v1 Event, or update the count of the one with its name."""

    node: str
    event: Json


class Malformed(Message, frozen=True):
    """Stands for an item that could not be decoded. Never sent."""

    reason: str
    code: int = 400


Item = NodeStatus | PodStatus | EventItem | Malformed


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """200, or a refusal with its Status. 404 means that the pod with that uid is gone; 409, that it has changed.

    After a 200 or 409 the agent needs the server's copy. On a link that copy has come down before the answer.
    In the answer to a POST it is `object`.
    """

    code: int
    status: Json = None
    object: Json = None
    revision: str = ""
    """With a 200 for a status: the revision that the write left, which tells it from a later write by another."""


# From the agent


class Attach(Message, frozen=True):
    """Start serving a node on this link. `template` is created as its Node if there is none, unless it is null."""

    node: str
    template: Json
    have: dict[str, str] = field(default_factory=dict)
    """The revision of every object that the agent holds for this node, by uid."""
    measures: bool = False
    """The agent knows the request `Measure`. One that does not would drop its link at the sight of it."""
    rules: bool = False
    """The agent simulates pods, and wants the PodRules. They come once for the link, with an empty `node`."""


class Detach(Message, frozen=True):
    """Stop serving a node. The server takes it as it takes a closed link."""

    node: str


class Report(Message, frozen=True):
    """At most one is unanswered on a link."""

    id: int
    items: list[Item]


class Pong(Message, frozen=True):
    """On a WebSocket, a pong frame."""


Up = Attach | Detach | Report | Pong


# From the server


class Attached(Message, frozen=True):
    """The node is attached. Differences from `Attach.have` follow, then Synced."""

    node: str
    epoch: int
    beat_seconds: float
    """How often the server pings."""
    renew_lease: bool = False
    """The server's node controller is off, so another may be judging: the agent must renew its Lease."""


class Detached(Message, frozen=True):
    """The attach was refused, or a newer link has taken the node (409)."""

    node: str
    status: Json


class Changed(Message, frozen=True):
    """The newest copy of the Node, one of its pods, or a ConfigMap or Secret that they use, less `managedFields`.

    A ConfigMap or Secret comes before the first pod that uses it: one that has not come does not exist.
    """

    node: str
    object: Json


class Removed(Message, frozen=True):
    """An object is gone, or no pod of the node uses it any more. It comes before any successor of the same name."""

    node: str
    uid: str


class Synced(Message, frozen=True):
    """The agent now has everything. A pod that it runs and has not been told of is gone."""

    node: str


class Answer(Message, frozen=True):
    """The outcome of each item of the Report with this id, in the same order."""

    id: int
    outcomes: list[Outcome]


class Ping(Message, frozen=True):
    """On a WebSocket, a ping frame."""


class Logs(Message, frozen=True):
    """Read a container's log. The options are those of the `log` subresource."""

    container: str
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    since: float | None = None
    """Unix time."""
    tail_lines: int | None = None
    limit_bytes: int | None = None
    stream: Literal["All", "Stdout", "Stderr"] = "All"


class Exec(Message, frozen=True):
    """Run a command in a container. An empty command attaches to the container's own process."""

    container: str
    command: list[str]
    stdin: bool = False
    stdout: bool = True
    stderr: bool = True
    tty: bool = False


class Connect(Message, frozen=True):
    """Connect to a TCP port of the pod."""

    port: int


class Measure(Message, frozen=True):
    """Send what these nodes of the link and their pods use: one Summary in each frame."""

    nodes: list[str]
    pod_uids: list[str] | None = None
    """Only these pods are wanted. None means all."""
    totals: bool = True
    """Whether the figures of the nodes as a whole are wanted."""
    disk: bool = False
    """Whether the pods' files are to be measured too."""


class Open(Message, frozen=True):
    """Asks the agent to dial the stream `id` and serve `request` on it."""

    node: str
    id: str
    pod_uid: str
    request: Logs | Exec | Connect | Measure


Down = Attached | Detached | Changed | Removed | Synced | Answer | Ping | Open


class Channel(IntEnum):
    """The first byte of each frame of a stream. All but READY are those of `v5.channel.k8s.io`."""

    STDIN = 0
    """To the pod; also the bytes sent to a port."""
    STDOUT = 1
    """From the pod; also logs, and the bytes read from a port."""
    STDERR = 2
    STATUS = 3
    """The agent's last frame: a Status in JSON. In place of READY, it is a refusal."""
    RESIZE = 4
    """`{"Width": 80, "Height": 24}`"""
    READY = 5
    """The agent's first frame, empty: the request is accepted."""
    CLOSE = 255
    """One byte, naming a channel on which the sender will send no more."""
