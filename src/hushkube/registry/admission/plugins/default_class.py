"""Finding the StorageClass, IngressClass or PriorityClass that is marked as the default."""

from collections.abc import Callable, Collection
from typing import Any

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, annotations_of
from hushkube.client.informer import Index
from hushkube.store.cache import Store

Defaults = Callable[[], Collection[Any]]
"""Gives the classes that are marked now."""


def follow_defaults(store: Store, kind: Kind[Any], is_marked: Callable[[Object], object]) -> Defaults:
    marked: Index[bool, Any] = Index(lambda each: [True] if is_marked(each) else [], {})
    store[kind].mirror(marked.update)
    return lambda: marked[True]


def annotated_with(*annotations: str) -> Callable[[Object], bool]:
    return lambda each: "true" in map(annotations_of(each).get, annotations)


def newest(defaults: Defaults) -> str | None:
    """Its name. Of equal ages, the first by name."""
    by_name = sorted((each["metadata"] for each in defaults()), key=lambda metadata: metadata["name"])
    return max(by_name, key=lambda metadata: metadata["creationTimestamp"])["name"] if by_name else None
