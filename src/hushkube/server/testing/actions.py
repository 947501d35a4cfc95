"""The bodies that the testing URLs take. A class's name, in lower case with hyphens, is the end of its URL."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_ADVANCE_DAYS = 366
MAX_DELAY_SECONDS = 3600

Moment = Literal["arrival", "commit", "stored"]
"""When a rule acts. Every request arrives. Only a write that changes something is committed, and then stored."""


class Action(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """The body of a request to a testing URL."""


class KillNode(Action):
    """The node's link closes, as if its agent had been killed."""

    node: str


class FreezeNode(Action):
    """The node falls silent with its link still open."""

    node: str


class ReviveNode(Action):
    """A killed or frozen node attaches again."""

    node: str


class OnContainer(Action, kw_only=True):
    """An action on one container, by default the pod's first."""

    pod: str
    namespace: str = "default"
    container: str = ""


class CrashContainer(OnContainer):
    """The container exits with this code."""

    exit_code: Annotated[int, Meta(ge=0, le=255)] = 1


class FailProbe(OnContainer):
    """A probe of the container starts or stops failing."""

    probe: Literal["startup", "liveness", "readiness"]
    failing: bool = True


class FailRequests(Action):
    """Of the fields that choose requests, an empty one stands for any.

    A rule replaces one that chooses by the same values. With a count of zero, it only ends that one.
    """

    code: Annotated[int, Meta(ge=400, le=599)] | Literal["drop"] | None
    """`drop` closes the connection in place of an answer. None leaves the answer as it is, for a delay alone."""
    verb: Literal["", "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"] = ""
    resource: str = ""
    client: str = ""
    user: str = ""
    namespace: str = ""
    name: str = ""
    count: Annotated[int, Meta(ge=0)] = 1
    after: Annotated[int, Meta(ge=0)] = 0
    delay: Annotated[float, Meta(ge=0, le=MAX_DELAY_SECONDS)] = 0
    when: Moment = "arrival"

    def __post_init__(self) -> None:
        if self.code is None and not self.delay and self.count:
            raise ValueError("a rule with neither a code nor a delay would do nothing")
        if self.when != "arrival" and self.verb in ("get", "list", "watch"):
            raise ValueError(f"only writes reach the moment {self.when!r}, and a {self.verb} is none")


class HoldWatches(Action):
    """The watches of a user, or of all, get no events until this is sent again with `holding` false."""

    user: str = ""
    resource: str = ""
    from_write: bool = False
    """The hold begins only with that user's next write to the resource."""
    holding: bool = True


class StaleReads(Action):
    """Lists and watches with `resourceVersion=0` show this revision, until this is sent again with zero."""

    revision: Annotated[int, Meta(ge=0)]
    user: str = ""


class Follow(Action):
    """The answer is the journal, which goes on until the client leaves."""

    objects: bool = True


class Mark(Action):
    """The journal gets a line with this label, once the cluster has done all that it can do for now."""

    label: Annotated[str, Meta(min_length=1, max_length=100)]


class Inspect(Action):
    """The answer has the cluster's time, the rules for failing requests, and the latest failures."""


class DropWatches(Action):
    """Every open watch ends, so that its client has to resume."""


class Compact(Action):
    """All history is forgotten, so that resuming a watch gives 410 Gone."""


class Advance(Action):
    """The cluster's clock moves forward, and each timer on the way fires."""

    seconds: Annotated[float, Meta(ge=0, le=MAX_ADVANCE_DAYS * 86400)]


BY_NAME = {
    re.sub(r"(?<=.)([A-Z])", r"-\1", action.__name__).lower(): action
    for action in (
        KillNode,
        FreezeNode,
        ReviveNode,
        CrashContainer,
        FailProbe,
        FailRequests,
        HoldWatches,
        StaleReads,
        Follow,
        Mark,
        Inspect,
        DropWatches,
        Compact,
        Advance,
    )
}
