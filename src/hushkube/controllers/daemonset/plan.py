"""Which nodes get a DaemonSet's pod and which lose it. Only the nodes where something changed are looked at."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import Object, dig, labels_of
from hushkube.controllers.daemonset.pods import Fit, fit_of, node_of, tolerant_spec
from hushkube.controllers.framework.history import REVISION_LABEL
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.state_counts import StateCounts
from hushkube.controllers.framework.statuses import scaled, tidy
from hushkube.controllers.framework.workload import BURST

if TYPE_CHECKING:
    from hushkube.api.generated.types import DaemonSet, Pod

_NO_POD = PodState("", deleting=False, ready=False, available=False, mark=None)


class DaemonPod(Enum):
    ABSENT = auto()
    UNAVAILABLE = auto()
    AVAILABLE = auto()


class Post(NamedTuple):
    """How things stand on one node."""

    wanted: bool
    occupied: bool
    ready: bool
    available: bool
    updated: bool
    old: DaemonPod
    new: DaemonPod


class DaemonSetPlan(NamedTuple):
    create: list[str]
    delete: list[Pod]


class Coverage(PodCounts[str]):
    """A census by node, which marks each pod with the hash of its revision."""

    def __init__(self, owner: DaemonSet, digest: str) -> None:
        min_ready = owner["spec"].get("minReadySeconds", 0)
        super().__init__(lambda pod: labels_of(pod).get(REVISION_LABEL, ""), node_of, min_ready)
        self.spec = tolerant_spec(owner)
        self.digest = digest
        self.posts: StateCounts[Post] = StateCounts()
        strategy = owner["spec"]["updateStrategy"]
        self._rolling: Object | None = strategy.get("rollingUpdate") if strategy["type"] == "RollingUpdate" else None
        self._surges = self._rolling is not None and scaled(self._rolling.get("maxSurge", 0), 1, round_up=True) > 0

    def plan(self, find_node: Callable[[str], Object | None]) -> DaemonSetPlan:
        """Also brings `posts` up to date."""
        steps = [*self.review(lambda name: self._tend(name, find_node(name))).values(), self._roll()]
        create = sorted(node for step in steps if step for node in step.create)
        delete = {pod["metadata"]["name"]: pod for step in steps if step for pod in step.delete}
        return DaemonSetPlan(create[:BURST], list(delete.values())[:BURST])

    def status(self, owner: DaemonSet) -> Object:
        count = self.posts.count
        desired = count(lambda post: post.wanted)
        available = count(lambda post: post.wanted and post.available)
        return {
            "currentNumberScheduled": count(lambda post: post.wanted and post.occupied),
            "numberMisscheduled": count(lambda post: not post.wanted and post.occupied),
            "desiredNumberScheduled": desired,
            "numberReady": count(lambda post: post.wanted and post.ready),
        } | tidy(
            observedGeneration=owner["metadata"].get("generation"),
            updatedNumberScheduled=count(lambda post: post.wanted and post.updated),
            numberAvailable=available,
            numberUnavailable=desired - available,
            collisionCount=dig(owner, "status", "collisionCount"),
            conditions=conditions_of(owner),
        )

    def _tend(self, name: str, node: Object | None) -> DaemonSetPlan | None:
        fit = fit_of(self.spec, node)
        pods = self._oldest_first(name)
        self.posts.put(name, self._post(fit, pods) if fit is not Fit.NO_NODE else None)
        surplus = self._surplus(fit, pods)
        if surplus:
            return DaemonSetPlan([], surplus)
        return DaemonSetPlan([name], []) if fit is Fit.WANTED and not pods else None

    def _oldest_first(self, node: str) -> list[Pod]:
        return sorted(
            self.in_slot(node), key=lambda pod: ("nodeName" not in pod["spec"], pod["metadata"]["creationTimestamp"])
        )

    def _generations(self, pods: list[Pod]) -> tuple[list[Pod], list[Pod]]:
        """The active pods of other revisions, and those of the present one."""
        active = [pod for pod in pods if self.state_of(pod).active]
        new = [pod for pod in active if self.state_of(pod).mark == self.digest]
        return [pod for pod in active if self.state_of(pod).mark != self.digest], new

    def _daemon(self, pods: list[Pod]) -> DaemonPod:
        if not pods:
            return DaemonPod.ABSENT
        return DaemonPod.AVAILABLE if self.state_of(pods[0]).available else DaemonPod.UNAVAILABLE

    def _post(self, fit: Fit, pods: list[Pod]) -> Post:
        first = self.state_of(pods[0]) if pods else _NO_POD
        old, new = map(self._daemon, self._generations(pods))
        return Post(fit is Fit.WANTED, bool(pods), first.ready, first.available, first.mark == self.digest, old, new)

    def _surplus(self, fit: Fit, pods: list[Pod]) -> list[Pod]:
        staying = [pod for pod in pods if not self.state_of(pod).deleting]
        if fit is Fit.NO_NODE:  # a pod that is bound to it waits for the node's return, or for the pod collector
            return [pod for pod in staying if "nodeName" not in pod["spec"]]
        if fit is Fit.UNWANTED:
            return staying
        finished = [pod for pod in staying if self.state_of(pod).finished]
        if not self._surges:
            return finished + [pod for pod in staying if self.state_of(pod).active][1:]
        old, new = self._generations(pods)
        superseded = old and new and (self._daemon(new) is DaemonPod.AVAILABLE or not self.state_of(old[0]).ready)
        return finished + new[1:] + (old if superseded else old[1:])

    def _roll(self) -> DaemonSetPlan:
        def waiting(old: DaemonPod, limit: int | None = None) -> list[str]:
            nodes = self.posts.names(lambda post: post.wanted and (post.old, post.new) == (old, DaemonPod.ABSENT))
            return list(islice(nodes, limit))

        if self._rolling is None:
            return DaemonSetPlan([], [])
        count = self.posts.count
        broken = waiting(DaemonPod.UNAVAILABLE)
        desired = count(lambda post: post.wanted)
        if self._surges:
            doubled = count(lambda post: DaemonPod.ABSENT not in (post.old, post.new))
            room = scaled(self._rolling["maxSurge"], desired, round_up=True) - doubled
            return DaemonSetPlan(broken + waiting(DaemonPod.AVAILABLE, max(room, 0)), [])
        down = count(lambda post: post.wanted and DaemonPod.AVAILABLE not in (post.old, post.new))
        room = max(scaled(self._rolling.get("maxUnavailable", 1), desired, round_up=True), 1) - down
        nodes = broken + waiting(DaemonPod.AVAILABLE, max(room, 0))
        return DaemonSetPlan([], [pod for node in nodes for pod in self._generations(self.in_slot(node))[0]])
