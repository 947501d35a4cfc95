"""Wakes each HorizontalPodAutoscaler at intervals. With none there is no timer, and the rest is not loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api import kinds
from hushkube.api.objects import Object, key_of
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
        self._autoscalers: dict[str, dict[str, Autoscaler]] = {}  # by namespace, then name
        await super().start()

    def concerns(self, old: Object | None, new: Object) -> bool:
        return old is None or old["spec"] != new["spec"]

    def forget(self, obj: Object) -> None:
        namespace, name = key_of(obj)
        self._autoscalers.get(namespace, {}).pop(name, None)
        if not self._autoscalers.get(namespace):
            self._autoscalers.pop(namespace, None)

    async def sync(self, obj: Object) -> None:
        from hushkube.controllers.podautoscaler.autoscaler import Autoscaler

        namespace, name = key_of(obj)
        self.queue.add_after(key_of(obj), SYNC_SECONDS)
        neighbours = self._autoscalers.setdefault(namespace, {})
        if name not in neighbours:
            neighbours[name] = Autoscaler(self.client, self._pods, self.env.clock, neighbours)
        with self.env.clock.hold():
            await self.perform(key_of(obj), await neighbours[name].step(obj))
