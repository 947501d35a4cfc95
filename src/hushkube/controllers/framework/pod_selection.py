"""For kinds that select pods without owning them: each object's view of its pods, updated one pod at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from hushkube.api.kinds import PODS
from hushkube.api.objects import EMPTY, Key, T, key_of, labels_of
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import Selector
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.indexes import by_label, select

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class PodView(Protocol):
    """What a `SelectingController` controller keeps of the pods that one of its objects selects."""

    def update(self, name: str, pod: Pod | None) -> bool:
        """Take in a selected pod, or its departure. Returns whether that makes a difference."""


V = TypeVar("V", bound=PodView)


class SelectingController(Controller[T], Generic[T, V]):
    """A controller whose objects select pods without owning them. Each has a view that follows its pods."""

    def selector_of(self, obj: T) -> Selector:
        raise NotImplementedError

    def empty_view(self, obj: T) -> V:
        raise NotImplementedError

    async def start(self) -> None:
        self.views: dict[Key, V] = {}
        self._selectors: SelectorIndex[Key] = SelectorIndex()
        self.pods = await self.informer(PODS)
        await super().start()
        self.listen_while_any(self.pods, self.pod_changed)

    def concerns(self, old: T | None, new: T) -> bool:
        if old is not None and (old.get("spec") != new.get("spec") or labels_of(old) != labels_of(new)):
            self.invalidate(key_of(new))
        return True

    def forget(self, obj: T) -> None:
        self.invalidate(key_of(obj))

    def invalidate(self, key: Key) -> None:
        self.views.pop(key, None)
        self._selectors.discard(key)

    def view_of(self, obj: T) -> V:
        """`obj` must be the cache's present version."""
        key = key_of(obj)
        if key not in self.views:
            view = self.empty_view(obj)
            selector = self.selector_of(obj)
            if not selector.nothing:
                for pod in select(self.pods, self.pods.index(by_label), key[0], selector):
                    view.update(pod["metadata"]["name"], pod)
                self._selectors.add(key, key[0], selector)
            self.views[key] = view
        return self.views[key]

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._selectors:
            return
        namespace, name = key_of(new or old or EMPTY)
        updates: dict[Key, Pod | None] = {}  # None for the objects that no longer select the pod
        if old is not None and (new is None or labels_of(old) != labels_of(new)):
            updates |= dict.fromkeys(self._selectors.matching(namespace, labels_of(old)))
        if new is not None:
            updates |= dict.fromkeys(self._selectors.matching(namespace, labels_of(new)), new)
        for key, pod in updates.items():
            if self.views[key].update(name, pod):
                self.enqueue(key)
