"""Which pods a node has: admission, and what becomes of a pod once it is no longer wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.fit import Demand, Usage, demand_of, misfit
from hushkube.api.objects import dig, is_deleting, is_finished, key_of
from hushkube.node.pods.states import Finished, Verdict
from hushkube.node.pods.worker import PodWorker

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.agent import NodeAgent


class Roster:
    __slots__ = ("_demands", "_leaving", "_node", "_usage", "queued", "workers")

    def __init__(self, node: NodeAgent) -> None:
        self._node = node
        self.workers: dict[str, PodWorker] = {}
        self.queued: dict[str, Pod] = {}
        """Not yet admitted or refused."""
        self._leaving: dict[str, PodWorker] = {}  # no longer wanted, and not yet cleared away
        self._demands: dict[str, Demand] = {}  # of the pods that have not finished; `_usage` is their sum
        self._usage = Usage()

    def everyone(self) -> list[PodWorker]:
        return [*self.workers.values(), *self._leaving.values()]

    def admit_queued(self) -> None:
        """Pods that already run come first, so that they keep their room and their addresses."""
        for pod in sorted(self.queued.values(), key=lambda pod: (not _has_begun(pod), _created(pod))):
            if self._node.may_start(pod):
                self._consider(pod)

    def enrol(self, pod: Pod) -> None:
        """Take on a pod without asking whether it fits."""
        demand = self._demands[pod["metadata"]["uid"]] = demand_of(pod)
        self._usage.add(demand)
        self._worker_for(pod).begin()

    def update(self, worker: PodWorker, pod: Pod) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._demands and pod["spec"] != worker.pod["spec"]:  # it may have been resized
            self._usage.remove(self._demands[uid])
            self._demands[uid] = demand_of(pod)
            self._usage.add(self._demands[uid])
        worker.update(pod)

    def dismiss(self, uid: str, grace: float | None = None) -> None:
        """Stop a pod within `grace`, or its own grace period, and then forget it."""
        self.queued.pop(uid, None)
        if (worker := self.workers.pop(uid, None)) is None:
            return
        self._leaving[uid] = worker
        if isinstance(worker.stage, Finished):
            self.stopped(worker)
        else:
            worker.terminate(worker.grace if grace is None else grace)

    def stopped(self, worker: PodWorker) -> None:
        uid = worker.pod["metadata"]["uid"]
        if (demand := self._demands.pop(uid, None)) is not None:
            self._usage.remove(demand)
        if uid in self._leaving and isinstance(worker.stage, Finished):
            self._node.shared.spawn(self._clear_away(uid))

    def _consider(self, pod: Pod) -> None:
        judged = not (_has_begun(pod) or is_deleting(pod) or is_finished(pod))
        refusal = self._refusal(pod) if judged else None
        # The scheduler no longer counts a pod that is leaving, and a namesake may want the same files and ports.
        if self._leaving and (refusal or any(key_of(each.pod) == key_of(pod) for each in self._leaving.values())):
            return
        del self.queued[pod["metadata"]["uid"]]
        if refusal is None:
            self.enrol(pod)
        else:
            self._worker_for(pod).refuse(Verdict(*refusal))

    def _refusal(self, pod: Pod) -> tuple[str, str] | None:
        return misfit(pod, demand_of(pod), self._node.description(), self._usage) or self._node.runtime.refusal(pod)

    def _worker_for(self, pod: Pod) -> PodWorker:
        worker = self.workers[pod["metadata"]["uid"]] = PodWorker(self._node, pod)
        self._node.enrolled(worker)
        return worker

    async def _clear_away(self, uid: str) -> None:
        await self._leaving[uid].sandbox.remove()
        del self._leaving[uid]
        self.admit_queued()


def _has_begun(pod: Pod) -> bool:
    return dig(pod, "status", "startTime") is not None


def _created(pod: Pod) -> str:
    return pod["metadata"].get("creationTimestamp") or ""
