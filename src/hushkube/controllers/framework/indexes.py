"""The indexes that controllers share. An informer keeps one index for each function."""

from collections.abc import Iterable

from hushkube.api.objects import Object, T, controller_of, labels_of
from hushkube.api.values.selector_index import Label, anchors
from hushkube.api.values.selectors import Selector
from hushkube.client.informer import Index, Informer


def by_owner(obj: Object) -> list[str]:
    return [reference["uid"] for reference in obj["metadata"].get("ownerReferences", ())]


def by_label(obj: Object) -> list[Label]:
    namespace = obj["metadata"].get("namespace", "")
    return [(namespace, name, value) for name, value in labels_of(obj).items()]


def orphans_by_label(obj: Object) -> list[Label]:
    """Only objects that have no controller."""
    return by_label(obj) if controller_of(obj) is None else []


def select(informer: Informer[T], index: Index[Label, T], namespace: str, selector: Selector) -> list[T]:
    """The objects that match, sought under the selector's rarest label. Without one, in the whole namespace."""
    candidates: Iterable[T] = informer.in_namespace(namespace)
    choices = anchors(namespace, selector)
    if choices:
        rarest = min(choices, key=lambda labels: sum(len(index[label]) for label in labels))
        candidates = (obj for label in rarest for obj in index[label])
    return [obj for obj in candidates if selector.matches(labels_of(obj))]
