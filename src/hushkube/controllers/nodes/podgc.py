"""Removes the pods whose end no node will ever report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from hushkube.api.conditions import condition
from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import EMPTY, Object, dig, is_deleting, is_finished, key_of
from hushkube.client.informer import by_node
from hushkube.controllers.framework.actions import Action, Delete, Patch, Recheck, set_pod_condition
from hushkube.controllers.framework.controller import Controller, Loop
from hushkube.controllers.nodes.health import readiness_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Node, Pod

COMPONENT = "pod-garbage-collector"


def removal(pod: Pod, disruption: Object | None = None) -> Iterator[Action]:
    if not is_finished(pod) and disruption is not None:
        yield set_pod_condition(pod, disruption, phase="Failed")
    elif not is_finished(pod):
        yield Patch(PODS, pod, {"status": {"phase": "Failed"}}, "status")
    if pod["metadata"].get("deletionGracePeriodSeconds") != 0:
        yield Delete(PODS, pod, at_once=True)


def _is_out_of_service(node: Node) -> bool:
    taints = dig(node, "spec", "taints") or ()
    return any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in taints) and readiness_of(node) != "True"


class StrandedPods(Loop[str]):
    """Deletes the pods of a node that is deleted or out of service. Its keys are the names of nodes."""

    component = COMPONENT

    async def start(self) -> None:
        self._missing_since: dict[str, float] = {}
        self._nodes = await self.informer(NODES)
        self._pods = await self.informer(PODS)
        self.subscribe(self._nodes, self._node_changed)
        self.subscribe(self._pods, self._pod_changed)

    def all_keys(self) -> Iterable[str]:
        return self._pods.index(by_node)

    async def handle(self, key: str) -> None:
        node = self._nodes.get("", key)
        now = self.env.clock.now()
        if node is not None or not self._pods.index(by_node)[key]:
            self._missing_since.pop(key, None)
            if node is not None and _is_out_of_service(node):
                pods = self._pods.index(by_node)[key]
                await self.perform_together(key, [removal(pod) for pod in pods if is_deleting(pod)])
            return
        due = self._missing_since.setdefault(key, now) + self.settings.orphan_pod_seconds
        if now < due:
            await self.perform(key, [Recheck(due)])
        elif await self.fetch(NODES, "", key) is None:
            why = condition("DisruptionTarget", True, "DeletionByPodGC", "PodGC: node no longer exists", now)
            await self.perform_together(key, [removal(pod, why) for pod in self._pods.index(by_node)[key]])
            self._missing_since.pop(key, None)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name = key_of(new or old or EMPTY)[1]
        if new is None or name in self._missing_since or _is_out_of_service(new):
            self.enqueue(name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and new["spec"].get("nodeName"):
            name = new["spec"]["nodeName"]
            node = self._nodes.get("", name)
            if node is None or (is_deleting(new) and _is_out_of_service(node)):
                self.enqueue(name)


class UnboundPods(Controller["Pod"]):
    """Marks as Failed the pods that are deleted before they are bound, so that their finalizers can go."""

    component = COMPONENT
    kind = PODS

    def concerns(self, old: Pod | None, new: Pod) -> bool:
        return "nodeName" not in new["spec"] and is_deleting(new) and not is_finished(new)

    def plan(self, obj: Pod) -> Iterable[Action]:
        return removal(obj) if self.concerns(None, obj) else ()
