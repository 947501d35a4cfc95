"""Evicts the pods that do not tolerate a node's NoExecute taints, or no longer do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hushkube.api.conditions import condition
from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import EMPTY, Object, dig, find_condition, is_deleting, key_of, parse_time
from hushkube.api.semantics.fit import tolerates
from hushkube.client.informer import by_node
from hushkube.controllers.framework.actions import Action, Delete, Recheck, RecordEvent, set_pod_condition
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.nodes.health import HEALTH_TAINTS, readiness_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Node, Pod

STARTUP_GRACE_SECONDS = 3.0
"""After our own start, nodes get this long to come back before any is emptied."""

TimedTaints = Sequence[tuple[Object, float]]
"""Taints, each with the time from which it counts."""


def is_outage(nodes: int, unhealthy: int) -> bool:
    """So many failures at once suggest a fault on our side, and there would be nowhere for the pods to go."""
    return unhealthy > 0 and (unhealthy == nodes or (unhealthy >= 3 and unhealthy * 100 >= nodes * 55))


def eviction_time(pod: Object, taints: TimedTaints) -> float:
    """Infinite if the pod may stay."""
    arrived = (find_condition(pod, "PodScheduled") or EMPTY).get("lastTransitionTime")
    arrival = parse_time(arrived or pod["metadata"]["creationTimestamp"])

    def tolerated_seconds(taint: Object) -> float:
        matching = (each for each in pod["spec"].get("tolerations", ()) if tolerates(each, taint))
        seconds: float = next(matching, {"tolerationSeconds": 0}).get("tolerationSeconds", math.inf)
        return seconds if seconds > 0 else -math.inf

    return min((max(since, arrival) + tolerated_seconds(taint) for taint, since in taints), default=math.inf)


def _no_execute_taints(node: Object | None) -> list[Object]:
    return [taint for taint in dig(node or EMPTY, "spec", "taints") or () if taint["effect"] == "NoExecute"]


def _eviction(pod: Pod, now: float) -> list[Action]:
    why = "Taint manager: deleting due to NoExecute taint"
    return [
        RecordEvent(pod, "Normal", "TaintManagerEviction", f"Marking for deletion Pod {'/'.join(key_of(pod))}"),
        set_pod_condition(pod, condition("DisruptionTarget", True, "DeletionByTaintManager", why, now)),
        Delete(PODS, pod),
    ]


class TaintEviction(Controller["Node"]):
    """Deletes the pods on a node with NoExecute taints, each when its toleration runs out.

    Nodes that are tainted for their health are emptied at a limited rate, and not at all during an outage.
    """

    component = "taint-eviction-controller"
    kind = NODES

    async def start(self) -> None:
        self._first_seen: dict[str, dict[str, float]] = {}  # by node and key, for the nodes with NoExecute taints
        self._turns: dict[str, float] = {}  # when each unhealthy node may be emptied
        self._next_turn = self.env.clock.now() + STARTUP_GRACE_SECONDS
        self._nodes = 0
        self._unhealthy = 0
        self._outage_ended = 0.0
        self._pods = await self.informer(PODS)
        await super().start()
        self.subscribe(self.objects, self._count)
        self._outage_ended = 0.0  # counting the nodes one by one may have looked like an outage
        self.subscribe(self._pods, self._pod_changed)

    def concerns(self, old: Node | None, new: Node) -> bool:
        name = new["metadata"]["name"]
        taints = _no_execute_taints(new)
        if not any(taint["key"] in HEALTH_TAINTS for taint in taints):
            self._turns.pop(name, None)
        known = self._first_seen.pop(name, EMPTY)
        if taints:
            self._first_seen[name] = {each["key"]: known.get(each["key"], self.env.clock.now()) for each in taints}
        return bool(taints) and taints != _no_execute_taints(old)

    def forget(self, obj: Node) -> None:
        self._first_seen.pop(obj["metadata"]["name"], None)
        self._turns.pop(obj["metadata"]["name"], None)

    async def sync(self, obj: Node) -> None:
        name = obj["metadata"]["name"]
        now = self.env.clock.now()
        taints = [(taint, self._since(name, taint)) for taint in _no_execute_taints(obj)]
        other_taints = [each for each in taints if each[0]["key"] not in HEALTH_TAINTS]
        pods = [pod for pod in self._pods.index(by_node)[name] if not is_deleting(pod)]
        times = [eviction_time(pod, other_taints) for pod in pods]
        if not is_outage(self._nodes, self._unhealthy):
            for_health = [eviction_time(pod, [each for each in taints if each not in other_taints]) for pod in pods]
            turn = self._turn(name, now) if min(for_health, default=math.inf) <= now else now
            times = [min(time, max(other, turn)) for time, other in zip(times, for_health, strict=True)]
        plans: list[Iterable[Action]] = [_eviction(pod, now) for pod, at in zip(pods, times, strict=True) if at <= now]
        later = [at for at in times if now < at < math.inf]
        if later:
            plans.append([Recheck(min(later))])
        await self.perform_together(key_of(obj), plans)

    def _since(self, node: str, taint: Object) -> float:
        since = self._first_seen[node][taint["key"]]
        if "timeAdded" in taint:  # which is rounded down to the second
            since = min(since, parse_time(taint["timeAdded"]) + 1)
        return max(since, self._outage_ended) if taint["key"] in HEALTH_TAINTS else since

    def _turn(self, node: str, now: float) -> float:
        """When the rate limit lets this unhealthy node be emptied."""
        if node not in self._turns:
            self._turns[node] = max(now, self._next_turn)
            self._next_turn = self._turns[node] + 1 / self.settings.eviction_nodes_per_second
        return self._turns[node]

    def _count(self, old: Node | None, new: Node | None) -> None:
        was_outage = is_outage(self._nodes, self._unhealthy)
        for node, step in ((old, -1), (new, 1)):
            if node is not None:
                self._nodes += step
                if readiness_of(node) in ("False", "Unknown"):
                    self._unhealthy += step
        if was_outage and not is_outage(self._nodes, self._unhealthy):
            self._outage_ended = self.env.clock.now()  # the others may be on their way back too
            for name in self._first_seen:
                self.enqueue(("", name))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new["spec"].get("nodeName") in self._first_seen and (old is None or old["spec"] != new["spec"]):
            self.enqueue(("", new["spec"]["nodeName"]))
