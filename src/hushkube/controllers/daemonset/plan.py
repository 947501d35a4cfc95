"""Which nodes get a DaemonSet's pod and which lose it. Only the nodes where something changed are looked at."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import Object, dig, labels_of
from hushkube.controllers.daemonset.pods import DaemonFit, fit_of, node_of, tolerant_spec
from hushkube.controllers.framework.history import REVISION_LABEL
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.state_counts import StateCounts
from hushkube.controllers.framework.statuses import omit_empty, scaled
from hushkube.controllers.framework.workload import BURST

if TYPE_CHECKING:
    from hushkube.api.generated.types import DaemonSet, Pod

_NO_POD = PodState("", deleting=False, ready=False, available=False, tag=None)


class DaemonAvailability(Enum):
    """Whether a node has an active pod of some revision, and whether that pod is available."""

    ABSENT = auto()
    UNAVAILABLE = auto()
    AVAILABLE = auto()


class DaemonNodeState(NamedTuple):
    """What one node has of a DaemonSet. The status and the rolling update count nodes by this."""

    wanted: bool
    scheduled: bool
    ready: bool
    available: bool
    updated: bool
    old: DaemonAvailability
    new: DaemonAvailability


class DaemonSetPlan(NamedTuple):
    """The nodes on which to create a pod, and the pods to delete."""

    create: list[str]
    delete: list[Pod]


class DaemonPodCounts(PodCounts[str]):
    """A DaemonSet's pods by node. Each pod is tagged with the hash of its revision."""

    def __init__(self, owner: DaemonSet, digest: str) -> None:
        min_ready = owner["spec"].get("minReadySeconds", 0)
        super().__init__(lambda pod: labels_of(pod).get(REVISION_LABEL, ""), node_of, min_ready)
        self.spec = tolerant_spec(owner)
        self.digest = digest
        self.node_states: StateCounts[DaemonNodeState] = StateCounts()
        strategy = owner["spec"]["updateStrategy"]
        self._rolling: Object | None = strategy.get("rollingUpdate") if strategy["type"] == "RollingUpdate" else None
        self._surges = self._rolling is not None and scaled(self._rolling.get("maxSurge", 0), 1, round_up=True) > 0

    def plan(self, find_node: Callable[[str], Object | None]) -> DaemonSetPlan:
        """Also brings `node_states` up to date."""
        steps = [
            *self.work_in_dirty_slots(lambda name: self._plan_node(name, find_node(name))).values(),
            self._rolling_update(),
        ]
        create = sorted(node for step in steps if step for node in step.create)
        delete = {pod["metadata"]["name"]: pod for step in steps if step for pod in step.delete}
        return DaemonSetPlan(create[:BURST], list(delete.values())[:BURST])

    def status(self, owner: DaemonSet) -> Object:
        count = self.node_states.count
        desired = count(lambda state: state.wanted)
        available = count(lambda state: state.wanted and state.available)
        return {
            "currentNumberScheduled": count(lambda state: state.wanted and state.scheduled),
            "numberMisscheduled": count(lambda state: not state.wanted and state.scheduled),
            "desiredNumberScheduled": desired,
            "numberReady": count(lambda state: state.wanted and state.ready),
        } | omit_empty(
            observedGeneration=owner["metadata"].get("generation"),
            updatedNumberScheduled=count(lambda state: state.wanted and state.updated),
            numberAvailable=available,
            numberUnavailable=desired - available,
            collisionCount=dig(owner, "status", "collisionCount"),
            conditions=conditions_of(owner),
        )

    def _plan_node(self, name: str, node: Object | None) -> DaemonSetPlan | None:
        fit = fit_of(self.spec, node)
        pods = self._oldest_first(name)
        self.node_states.put(name, self._node_state(fit, pods) if fit is not DaemonFit.NO_NODE else None)
        surplus = self._surplus(fit, pods)
        if surplus:
            return DaemonSetPlan([], surplus)
        return DaemonSetPlan([name], []) if fit is DaemonFit.WANTED and not pods else None

    def _oldest_first(self, node: str) -> list[Pod]:
        return sorted(
            self.in_slot(node), key=lambda pod: ("nodeName" not in pod["spec"], pod["metadata"]["creationTimestamp"])
        )

    def _old_and_new(self, pods: list[Pod]) -> tuple[list[Pod], list[Pod]]:
        """The active pods of other revisions, and those of the present one."""
        active = [pod for pod in pods if self.state_of(pod).active]
        new = [pod for pod in active if self.state_of(pod).tag == self.digest]
        return [pod for pod in active if self.state_of(pod).tag != self.digest], new

    def _availability(self, pods: list[Pod]) -> DaemonAvailability:
        if not pods:
            return DaemonAvailability.ABSENT
        return DaemonAvailability.AVAILABLE if self.state_of(pods[0]).available else DaemonAvailability.UNAVAILABLE

    def _node_state(self, fit: DaemonFit, pods: list[Pod]) -> DaemonNodeState:
        first = self.state_of(pods[0]) if pods else _NO_POD
        old, new = self._old_and_new(pods)
        return DaemonNodeState(
            wanted=fit is DaemonFit.WANTED,
            scheduled=bool(pods),
            ready=first.ready,
            available=first.available,
            updated=first.tag == self.digest,
            old=self._availability(old),
            new=self._availability(new),
        )

    def _surplus(self, fit: DaemonFit, pods: list[Pod]) -> list[Pod]:
        staying = [pod for pod in pods if not self.state_of(pod).deleting]
        if fit is DaemonFit.NO_NODE:  # a pod that is bound to it waits for the node's return, or for the pod collector
            return [pod for pod in staying if "nodeName" not in pod["spec"]]
        if fit is DaemonFit.UNWANTED:
            return staying
        finished = [pod for pod in staying if self.state_of(pod).finished]
        if not self._surges:
            return finished + [pod for pod in staying if self.state_of(pod).active][1:]
        old, new = self._old_and_new(pods)
        superseded = (
            old and new and (self._availability(new) is DaemonAvailability.AVAILABLE or not self.state_of(old[0]).ready)
        )
        return finished + new[1:] + (old if superseded else old[1:])

    def _rolling_update(self) -> DaemonSetPlan:
        def waiting(old: DaemonAvailability, limit: int | None = None) -> list[str]:
            nodes = self.node_states.names(
                lambda state: state.wanted and (state.old, state.new) == (old, DaemonAvailability.ABSENT)
            )
            return list(islice(nodes, limit))

        if self._rolling is None:
            return DaemonSetPlan([], [])
        count = self.node_states.count
        unavailable = waiting(DaemonAvailability.UNAVAILABLE)
        desired = count(lambda state: state.wanted)
        if self._surges:
            doubled = count(lambda state: DaemonAvailability.ABSENT not in (state.old, state.new))
            room = scaled(self._rolling["maxSurge"], desired, round_up=True) - doubled
            return DaemonSetPlan(unavailable + waiting(DaemonAvailability.AVAILABLE, max(room, 0)), [])
        down = count(lambda state: state.wanted and DaemonAvailability.AVAILABLE not in (state.old, state.new))
        room = max(scaled(self._rolling.get("maxUnavailable", 1), desired, round_up=True), 1) - down
        nodes = unavailable + waiting(DaemonAvailability.AVAILABLE, max(room, 0))
        return DaemonSetPlan([], [pod for node in nodes for pod in self._old_and_new(self.in_slot(node))[0]])
