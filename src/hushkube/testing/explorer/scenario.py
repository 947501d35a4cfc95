"""What is explored: an operator, and the steps that are taken while it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from hushkube.api.objects import Object
from hushkube.testing.processes import Command

if TYPE_CHECKING:
    from hushkube.testing.cluster import Cluster

Function = Callable[["Cluster"], object]


class Apply(NamedTuple):
    """Applies files, directories or objects."""

    sources: tuple[Path | Object, ...]


class Delete(NamedTuple):
    """Deletes objects, each given as `KIND/NAME` with the namespace that it names, if any."""

    targets: tuple[tuple[str, str], ...]


class Patch(NamedTuple):
    """Merges fields into an object."""

    target: str
    fields: Object


class Advance(NamedTuple):
    """Advances the cluster's clock."""

    seconds: float


class Execute(NamedTuple):
    """Runs a command as an administrator."""

    command: Command


class Call(NamedTuple):
    """Calls a function with the cluster."""

    function: Function


Action = Apply | Delete | Patch | Advance | Execute | Call


class Step(NamedTuple):
    """One thing that a user does."""

    action: Action
    title: str
    place: str
    """`FILE:LINE`, or the like for a scenario that came from no file."""
    namespace: str
    check: Execute | Call | None = None


class Ignored(NamedTuple):
    """Objects, or a field of them, that are not compared. An empty kind or name stands for any."""

    kind: str
    name: str
    field: str

    def covers_object(self, resource: str, obj: Object) -> bool:
        names = ("", resource, resource.partition(".")[0], str(obj.get("kind")).lower())
        return self.kind.lower() in names and fnmatchcase(obj["metadata"]["name"], self.name or "*")

    def covers_field(self, path: str) -> bool:
        pattern = self.field.replace("[", "[[]")
        return any(fnmatchcase(path, pattern + rest) for rest in ("", ".*", "[[]*"))


@dataclass(frozen=True)
class Scenario:
    """A scenario that has been checked. `docs/reference/explore.md` describes each field."""

    name: str
    folder: Path
    operator: Command
    setup: tuple[Step, ...]
    steps: tuple[Step, ...]
    check: Execute | Call | None
    env: Mapping[str, str]
    service_account: str
    account_place: str
    """Where the scenario names it."""
    namespace: str
    nodes: int
    runtime: Literal["hollow", "image", "process"]
    images: tuple[Path, ...]
    controllers: str
    webhook_port: int | None
    """Zero for a free one, and None to leave webhooks as they are."""
    ignored: tuple[Ignored, ...]
    quiet: float
    patience: float

    def title_of(self, step: int) -> str:
        """Step 0 is the operator's start."""
        return f"step {step} ({self.steps[step - 1].title})" if step else "the operator's start"
