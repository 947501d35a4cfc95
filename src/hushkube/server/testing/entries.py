"""The lines of a test cluster's journal."""

from typing import Any

from msgspec import Struct

WRITING_VERBS = frozenset(("create", "update", "patch", "delete", "deletecollection"))


class Request(Struct, tag=True, frozen=True, rename="camel", omit_defaults=True):
    """A request about a resource, and its outcome. A watch or a stream is recorded as it begins."""

    user: str
    """Whose credentials it had, even if it impersonated another."""
    client: str
    verb: str
    resource: str
    """The plural, with any subresource."""
    namespace: str = ""
    name: str = ""
    code: int = 200
    """0 if the connection was dropped in place of an answer."""
    message: str = ""
    """Of a failure."""
    changed_after: int = 0
    """For a write that changed something, the revision of the cluster just before that. Otherwise 0."""
    conditional: bool = False
    """Whether it is a write that names a resourceVersion, and so can meet a conflict."""
    may_be_stale: bool = False
    """Whether it is a list or a watch with `resourceVersion=0`, which any older state satisfies."""
    injected: bool = False
    """Whether a rule of `fail_requests` acted on it."""

    def __str__(self) -> str:
        target = "/".join(filter(None, (self.namespace, self.name)))
        outcome = f"{self.code} {self.message}" if self.code else "no answer"
        return f"{self.verb} {self.resource} {target}".rstrip() + f": {outcome}".rstrip()


class Change(Struct, tag=True, frozen=True):
    """An object as it is now stored, without its managedFields."""

    resource: str
    """The plural, with its group: `deployments.apps`."""
    namespace: str
    name: str
    object: dict[str, Any] | None
    """None for a deletion."""


class Mark(Struct, tag=True, frozen=True):
    """All that happened before the `mark` action with this label has been sent."""

    label: str
    revision: int


Entry = Request | Change | Mark
