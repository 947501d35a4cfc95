"""Listeners that select by label, indexed so that a change costs nothing for those which it does not concern."""

from __future__ import annotations

from collections.abc import Callable

from hushkube.api.objects import Object, labels_of
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import Selector
from hushkube.store.collection import Collection, Event, Listener, tell


class LabelListeners:
    """Listens to a collection once, for as long as it has listeners by label."""

    def __init__(self) -> None:
        self._selectors: dict[Collection[Object], tuple[SelectorIndex[Listener], Callable[[], None]]] = {}

    def listen(
        self, collection: Collection[Object], listener: Listener, namespace: str, selector: Selector
    ) -> Callable[[], None]:
        """Call `listener` for each change to an object that matches before or after. Returns what ends this."""
        if collection not in self._selectors:
            new = SelectorIndex[Listener]()
            self._selectors[collection] = new, collection.listen(lambda event: _dispatch(new, event))
        selectors, stop_dispatching = self._selectors[collection]
        selectors.add(listener, namespace, selector)

        def stop() -> None:
            selectors.discard(listener)
            if not selectors:
                del self._selectors[collection]
                stop_dispatching()

        return stop


def _dispatch(selectors: SelectorIndex[Listener], event: Event) -> None:
    versions = [labels_of(obj) for obj in (event.old, event.new) if obj is not None]
    if len(versions) == 2 and versions[0] is versions[1]:
        del versions[1]
    namespaces = {"", event.key[0]}
    tell({each for labels in versions for where in namespaces for each in selectors.matching(where, labels)}, event)
