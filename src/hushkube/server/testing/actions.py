"""The bodies that the testing URLs take. A class's name, in lower case with hyphens, is the end of its URL."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_ADVANCE_DAYS = 366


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
    """An empty verb, resource or client stands for any. A count of zero ends an earlier rule with the same three."""

    code: Literal[409, 429, 500]
    verb: Literal["", "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"] = ""
    resource: str = ""
    client: str = ""
    count: Annotated[int, Meta(ge=0)] = 1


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
        DropWatches,
        Compact,
        Advance,
    )
}
