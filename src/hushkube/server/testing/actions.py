"""The bodies that the testing URLs take. A class's name, in lower case with hyphens, is the end of its URL."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_ADVANCE_DAYS = 366


class Action(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    pass


class KillNode(Action):
    node: str


class FreezeNode(Action):
    node: str


class ReviveNode(Action):
    node: str


class OnContainer(Action, kw_only=True):
    pod: str
    namespace: str = "default"
    container: str = ""


class CrashContainer(OnContainer):
    exit_code: Annotated[int, Meta(ge=0, le=255)] = 1


class FailProbe(OnContainer):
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
    pass


class Compact(Action):
    pass


class Advance(Action):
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
