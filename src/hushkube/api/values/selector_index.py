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
    """Files each selector under the least crowded of the labels that it demands."""

    def __init__(self) -> None:
        self._shelves: dict[Label, dict[K, Selector]] = {}
        self._places: dict[K, list[Label]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, key: K, namespace: str, selector: Selector) -> None:
        self.discard(key)
        self._places[key] = min(anchors(namespace, selector), key=self._crowd, default=[(namespace, "", "")])
        for label in self._places[key]:
            self._shelves.setdefault(label, {})[key] = selector

    def discard(self, key: K) -> None:
        for label in self._places.pop(key, ()):
            del self._shelves[label][key]
            if not self._shelves[label]:
                del self._shelves[label]

    def matching(self, namespace: str, labels: Mapping[str, str]) -> Iterator[K]:
        for name, value in (("", ""), *labels.items()):
            shelf = self._shelves.get((namespace, name, value))
            if shelf:
                yield from (key for key, selector in shelf.items() if selector.matches(labels))

    def _crowd(self, labels: list[Label]) -> int:
        return sum(len(self._shelves.get(label, ())) for label in labels)
