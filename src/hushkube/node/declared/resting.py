"""Pods that come with a status which no hollow node has written, as those of a copied cluster do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, find_condition, has_condition, is_deleting, is_finished
from hushkube.api.semantics.resizes import IN_PROGRESS, PENDING
from hushkube.api.semantics.simulation import is_simulated
from hushkube.node.pods.resizing import PendingResize
from hushkube.node.pods.states import CREATING, INITIALIZING, PodFailure
from hushkube.node.pods.status import unmet_readiness_gates
from hushkube.node.pods.worker import PodWorker
from hushkube.node.runtimes.hollow.script import reported_times
from hushkube.node.sandbox.protocol import Run
from hushkube.node.status.reporter import LocalStatus

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.declared.agent import DeclaredAgent


def has_foreign_status(pod: Pod) -> bool:
    has_begun = any(_container_statuses(pod)) or pod.get("status", EMPTY).get("phase", "Pending") != "Pending"
    return has_begun and not is_simulated(pod)


class RestingWorker(PodWorker):
    """Leaves a pod in the state in which it was found, until something happens to it. Then it is a worker like any."""

    __slots__ = ("_agent", "_is_resting")

    def __init__(self, agent: DeclaredAgent, pod: Pod) -> None:
        super().__init__(agent, pod)
        self._agent = agent
        self._is_resting = True

    def begin(self) -> None:
        if is_finished(self.pod):
            super().begin()  # which frees its room
        elif is_deleting(self.pod) or self._agent.runtime.directs(self.pod):
            self.wake()

    def wake(self) -> None:
        if self._is_resting and not is_finished(self.pod):
            self._is_resting = False
            super().begin()

    def running(self) -> dict[Run, float]:
        if not self._is_resting:
            return super().running()
        now = self.host.context.clock.now()
        return {
            Run(each["name"], each.get("restartCount", 0)): reported_times(self.pod, each["name"], now)[0]
            for each in _container_statuses(self.pod)
            if "running" in each.get("state", EMPTY) and not is_finished(self.pod)
        }

    def resting_run(self, container: str) -> Run | None:
        for each in _container_statuses(self.pod) if self._is_resting else ():
            has_run = "waiting" not in each.get("state", EMPTY) or each.get("lastState")
            if each["name"] == container and has_run:
                return Run(container, each.get("restartCount", 0))
        return None

    def update(self, pod: Pod, pending: PendingResize | None = None) -> None:
        if pod["spec"] != self.pod["spec"] or is_deleting(pod) or is_finished(pod) or self._agent.runtime.directs(pod):
            self.wake()
        if self._is_resting:
            self.pod = pod
        else:
            super().update(pod, pending)

    def refresh(self) -> None:
        if self._is_resting and (_waits_for_source(self.pod) or self._agent.runtime.directs(self.pod)):
            self.wake()
        elif not self._is_resting:
            super().refresh()

    def terminate(self, grace: float, failure: PodFailure | None = None) -> None:
        self.wake()
        super().terminate(grace, failure)

    def local_status(self) -> LocalStatus | None:
        if not self._is_resting:
            return super().local_status()
        pod = self.pod
        reason = pod["status"].get("reason")
        owned: Object = {"reason": reason} if reason else EMPTY  # or `NodeLost` would be cleared
        if self._was_marked_unready():
            resizes = filter(None, (find_condition(pod, kind) for kind in (PENDING, IN_PROGRESS)))
            owned = {"conditions": [{"type": "Ready", "status": "True"}, *resizes]}
        return LocalStatus(owned, stopped=is_finished(pod))

    def _was_marked_unready(self) -> bool:
        """By the node controller, while the node was down."""
        pod = self.pod
        if has_condition(pod, "Ready") or not has_condition(pod, "ContainersReady"):
            return False
        return self._agent.is_ready and not is_finished(pod) and not unmet_readiness_gates(pod)


def _container_statuses(pod: Pod) -> Iterator[Object]:
    status: Object = pod.get("status", EMPTY)
    yield from status.get("initContainerStatuses", ())
    yield from status.get("containerStatuses", ())


def _waits_for_source(pod: Pod) -> bool:
    """Whether a ConfigMap or a Secret that is missing may be all that holds the pod up."""
    reasons = {each.get("state", EMPTY).get("waiting", EMPTY).get("reason") for each in _container_statuses(pod)}
    return reasons == {INITIALIZING} or not reasons.isdisjoint(("CreateContainerConfigError", CREATING))
