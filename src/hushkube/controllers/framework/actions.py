"""What a plan can ask for."""

from __future__ import annotations

from typing import Any, NamedTuple

from hushkube.api.kinds import PODS, Kind
from hushkube.api.objects import Object, is_deleting, with_fields
from hushkube.api.strategy import PatchType
from hushkube.client.events import Severity


class Create(NamedTuple):
    """Create the object."""

    kind: Kind[Any]
    obj: Object


class Update(NamedTuple):
    """Replace the object or a subresource. This fails if the object has changed since it was read."""

    kind: Kind[Any]
    obj: Object
    subresource: str = ""


class Patch(NamedTuple):
    """Patch any version of the object, but not a successor of the same name. It is no error if the object is gone."""

    kind: Kind[Any]
    obj: Object
    changes: Object
    subresource: str = ""
    how: PatchType = PatchType.STRATEGIC


class Delete(NamedTuple):
    """Delete the object, but not a successor of the same name. It is no error if the object is gone."""

    kind: Kind[Any]
    obj: Object
    propagation: str = "Background"
    at_once: bool = False
    if_unchanged: bool = False


class RecordEvent(NamedTuple):
    """Record an event about the object."""

    obj: Object
    severity: Severity
    reason: str
    message: str


class Recheck(NamedTuple):
    """Plan again at this time on the wall clock."""

    at: float


Write = Create | Update | Patch | Delete


class WriteWithEvents(NamedTuple):
    """A write with an event for either outcome. The error is added to the message of `failed`."""

    write: Write
    done: RecordEvent | None
    failed: RecordEvent


Action = Write | WriteWithEvents | RecordEvent | Recheck


def set_status(kind: Kind[Any], obj: Object, status: Object) -> list[Action]:
    """Nothing, if the object has that status already."""
    return [] if obj.get("status", {}) == status else [Update(kind, with_fields(obj, status=status), "status")]


def is_held_by(obj: Object, finalizer: str) -> bool:
    """Whether the object is being deleted, and still has this finalizer."""
    return is_deleting(obj) and finalizer in obj["metadata"].get("finalizers", ())


def set_metadata(kind: Kind[Any], obj: Object, **fields: object) -> Patch:
    """Fails if the object has changed. It needs nothing but metadata, so it works in any version of any kind."""
    changes = {"resourceVersion": obj["metadata"]["resourceVersion"], **fields}
    return Patch(kind, obj, {"metadata": changes}, how=PatchType.MERGE)


def drop_finalizer(kind: Kind[Any], obj: Object, finalizer: str) -> Patch:
    return set_metadata(
        kind, obj, finalizers=[name for name in obj["metadata"]["finalizers"] if name != finalizer] or None
    )


def set_pod_condition(pod: Object, condition: Object, **status: object) -> Patch:
    return Patch(PODS, pod, {"status": {"conditions": [condition], **status}}, "status")
