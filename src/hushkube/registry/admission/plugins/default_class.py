"""Finding the StorageClass or IngressClass that is marked as the default."""

from collections.abc import Iterable

from hushkube.api.objects import Object, annotations_of


def newest_default(classes: Iterable[Object], *annotations: str) -> str | None:
    """The name of the newest class that has one of the annotations set to "true". Of equal ages, the first by name."""
    marked = [each["metadata"] for each in classes if "true" in map(annotations_of(each).get, annotations)]
    if not marked:
        return None
    by_name = sorted(marked, key=lambda metadata: metadata["name"])
    name: str = max(by_name, key=lambda metadata: metadata["creationTimestamp"])["name"]
    return name
