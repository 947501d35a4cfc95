"""Finding the selectors that match some labels, and the objects that match a selector, without trying them all."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from hushkube.api.values.selectors import Selector

K = TypeVar("K", bound=Hashable)

Label = tuple[str, str, str]
"""Namespace, key and value."""


def anchors(namespace: str, selector: Selector) -> list[list[Label]]:
    """Lists of labels. Whatever the selector matches has one label of each list."""
    choices = (each for each in selector.requirements if each.operator == "In")
    return [[(namespace, each.key, value) for value in set(each.values)] for each in choices]


class SelectorIndex(Generic[K]):
    """Finds the selectors that match a set of labels. Each is indexed by the least used label that it requires."""

    def __init__(self) -> None:
        self._by_label: dict[Label, dict[K, Selector]] = {}
        self._labels_of: dict[K, list[Label]] = {}

    def __bool__(self) -> bool:
        return bool(self._labels_of)

    def add(self, key: K, namespace: str, selector: Selector) -> None:
        self.discard(key)
        self._labels_of[key] = min(anchors(namespace, selector), key=self._count_under, default=[(namespace, "", "")])
        for label in self._labels_of[key]:
            self._by_label.setdefault(label, {})[key] = selector

    def discard(self, key: K) -> None:
        for label in self._labels_of.pop(key, ()):
            del self._by_label[label][key]
            if not self._by_label[label]:
                del self._by_label[label]

    def selects(self, key: K, labels: Mapping[str, str]) -> bool:
        """Whether there is a selector of this key, and it matches."""
        return any(self._by_label[label][key].matches(labels) for label in self._labels_of.get(key, ())[:1])

    def matching(self, namespace: str, labels: Mapping[str, str]) -> Iterator[K]:
        for name, value in (("", ""), *labels.items()):
            selectors = self._by_label.get((namespace, name, value))
            if selectors:
                yield from (key for key, selector in selectors.items() if selector.matches(labels))

    def _count_under(self, labels: list[Label]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)
