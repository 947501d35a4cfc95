"""Reading and copying API objects.

An object is a tree of plain dicts and lists, as its JSON would decode. Once it has been handed to a client or
the store it is immutable: a change makes a new object that shares the untouched parts.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final, TypeVar

import msgspec

if TYPE_CHECKING:
    from hushkube.api.generated.types import OwnerReference

Object = Mapping[str, Any]
"""An object of any kind. Where the kind is known, use its type from `api.generated.types`."""

Key = tuple[str, str]
"""Namespace and name. The namespace of a cluster-scoped object is empty."""

T = TypeVar("T", bound=Object)

EMPTY: Final[Object] = {}
MIRROR: Final = "kubernetes.io/config.mirror"
"""The annotation of a static pod's mirror."""
CONFIG_HASH: Final = "kubernetes.io/config.hash"
"""The annotation that holds the hash of a static pod's file."""
NODE_LEASES: Final = "kube-node-lease"
"""The namespace of the nodes' Leases."""
LARGE_FROM: Final = 8000
"""With so many objects of one kind, a little is spent on each change, to save memory and long pauses."""
_ABSENT: Final = object()
_encode = msgspec.json.encode


def key_of(obj: Object) -> Key:
    metadata = obj["metadata"]
    return metadata.get("namespace", ""), metadata["name"]


def identity_of(obj: Object) -> object:
    """What tells the object from the others of its kind. Unlike its key, an index can hold it at no cost."""
    return obj["metadata"].get("uid") or key_of(obj)


def revision_of(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj: Object) -> Mapping[str, str]:
    labels: Mapping[str, str] = obj["metadata"].get("labels", EMPTY)
    return labels


def annotations_of(obj: Object) -> Mapping[str, str]:
    annotations: Mapping[str, str] = obj["metadata"].get("annotations", EMPTY)
    return annotations


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_finished(pod: Object) -> bool:
    return pod.get("status", EMPTY).get("phase") in ("Succeeded", "Failed")


def is_static(pod: Object) -> bool:
    """A static pod's UID is its hash, which no pod that came from a server can have."""
    return bool(annotations_of(pod).get(CONFIG_HASH) == pod["metadata"]["uid"])


def controller_of(obj: Object) -> OwnerReference | None:
    references: Sequence[OwnerReference] = obj["metadata"].get("ownerReferences", ())
    for reference in references:
        if reference.get("controller"):
            return reference
    return None


def find_condition(obj: Object, kind: str) -> Object | None:
    conditions: Sequence[Object] = obj.get("status", EMPTY).get("conditions") or ()
    for condition in conditions:
        if condition.get("type") == kind:
            return condition
    return None


def has_condition(obj: Object, kind: str, status: str = "True") -> bool:
    condition = find_condition(obj, kind)
    return condition is not None and condition.get("status") == status


def with_fields(part: T, /, **changes: object) -> T:
    """Copy one level of an object. A change to None removes the field."""
    merged = {**part, **changes}
    return _without_none(merged, changes) if None in changes.values() else merged  # type: ignore[return-value]


def with_metadata(obj: T, /, **changes: object) -> T:
    merged = {**obj["metadata"], **changes}
    if None in changes.values():
        _without_none(merged, changes)
    return {**obj, "metadata": merged}  # type: ignore[return-value]


def with_spec(obj: T, /, **changes: object) -> T:
    return {**obj, "spec": with_fields(obj.get("spec", EMPTY), **changes)}  # type: ignore[return-value]


def _without_none(merged: dict[str, object], changes: dict[str, object]) -> Object:
    for name, value in changes.items():
        if value is None:
            del merged[name]
    return merged


def dig(obj: Object, *path: str) -> Any:
    """The value at a path of field names, or None if any step is missing."""
    value: Any = obj
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def share(value: Any, like: Any) -> Any:
    """Return a value equal to `value` that reuses each part of `like` that is equal to its own."""
    if value is like or type(value) is not type(like):
        return value
    if type(value) is dict:
        if value == like and _encode(value) == _encode(like):  # Python holds 1, 1.0 and True equal, and JSON does not
            return like
        shared = value.copy()
        same = len(value) == len(like)
        for name, part in value.items():
            other = like.get(name, _ABSENT)
            if part is other:
                continue
            if type(part) is not str:
                part = shared[name] = share(part, other)
                same = same and part is other
            elif part == other:
                shared[name] = other
            else:
                same = False
        return like if same else shared
    if type(value) is list:
        if value == like and _encode(value) == _encode(like):
            return like
        items = [share(part, other) for part, other in zip(value, like, strict=False)] + value[len(like) :]
        return like if len(items) == len(like) and all(map(operator.is_, items, like)) else items
    return like if value == like else value


def timestamp(seconds: float) -> str:
    """Unix time as the API's `Time`."""
    return _timestamp(int(seconds))


@lru_cache(maxsize=8)  # objects written in the same second share one string
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def micro_timestamp(seconds: float) -> str:
    """Unix time as the API's `MicroTime`."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
