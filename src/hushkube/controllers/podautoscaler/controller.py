"""Wakes each HorizontalPodAutoscaler at intervals. With none there is no timer, and the rest is not loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api import kinds
from hushkube.api.objects import Key, Object, key_of
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.controllers.podautoscaler.autoscaler import Autoscaler

SYNC_SECONDS = 15.0


class PodAutoscalers(Controller[Object]):
    """Sets the replicas of each HorizontalPodAutoscaler's target by its metrics."""

    component = "horizontal-pod-autoscaler"
    kind = kinds.HORIZONTAL_POD_AUTOSCALERS

    async def start(self) -> None:
        self._pods = await self.informer(kinds.PODS)
        self._autoscalers: dict[Key, Autoscaler] = {}
        self._selectors: SelectorIndex[Key] = SelectorIndex()
        await super().start()

    def concerns(self, old: Object | None, new: Object) -> bool:
        return old is None or old["spec"] != new["spec"]

    def forget(self, obj: Object) -> None:
        self._autoscalers.pop(key_of(obj), None)
        self._selectors.discard(key_of(obj))

    async def sync(self, obj: Object) -> None:
        from hushkube.controllers.podautoscaler.autoscaler import Autoscaler

        key = key_of(obj)
        self.queue.add_after(key, SYNC_SECONDS)
        if key not in self._autoscalers:
            self._autoscalers[key] = Autoscaler(self.client, self._pods, self.env.clock, self._selectors)
        try:
            with self.env.clock.hold():
                await self.perform(key, await self._autoscalers[key].step(obj))
        finally:
            if key not in self._autoscalers:  # it was deleted during the round
                self._selectors.discard(key)
