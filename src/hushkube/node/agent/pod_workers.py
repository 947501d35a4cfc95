"""Which pods a node has: admission, resizes, and what becomes of a pod once it is no longer wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import dig, is_deleting, is_finished, key_of
from hushkube.api.semantics.fit import Demand, Usage, capacity_of, demand_of, misfit, shared_demand_of
from hushkube.api.semantics.resizes import reported_sizes, sizes_of, with_sizes
from hushkube.node.pods.resizing import PendingResize, obstacle, precedence
from hushkube.node.pods.states import Finished, PodFailure
from hushkube.node.pods.worker import PodWorker

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.agent.node_agent import NodeAgent


class PodWorkers:
    """The workers of one node, and the room that their pods hold."""

    __slots__ = ("_demands", "_leaving", "_node", "_resizes", "_usage", "queued", "workers")

    def __init__(self, node: NodeAgent) -> None:
        self._node = node
        self.workers: dict[str, PodWorker] = {}
        self.queued: dict[str, Pod] = {}
        """Not yet admitted or refused."""
        self._leaving: dict[str, PodWorker] = {}  # no longer wanted, and not yet cleared away
        self._demands: dict[str, Demand] = {}  # of the pods that have not finished; `_usage` is their sum
        self._usage = Usage()
        self._resizes: dict[str, Pod] = {}  # the pods that ask for other resources than they have, oldest request first

    def all(self) -> list[PodWorker]:
        return [*self.workers.values(), *self._leaving.values()]

    def admit_queued(self) -> None:
        """Pods that already run come first, so that they keep their room and their addresses."""
        for pod in sorted(self.queued.values(), key=lambda pod: (not _has_started(pod), _created(pod))):
            if self._node.may_start(pod):
                self._admit(pod)
        self._retry_resizes()

    def add(self, pod: Pod) -> None:
        """Take on a pod without asking whether it fits."""
        demand = shared_demand_of(pod)
        self._demands[pod["metadata"]["uid"]] = demand
        self._usage.add(demand)
        self._worker_for(pod).begin()

    def update(self, worker: PodWorker, pod: Pod) -> None:
        uid = pod["metadata"]["uid"]
        granted = with_sizes(pod, sizes_of(worker.pod))
        if granted is pod or is_deleting(pod) or not worker.restarts_containers:
            self._resizes.pop(uid, None)
            worker.update(granted)
        else:
            self._resizes[uid] = pod
            if self._resize(uid):
                self._retry_resizes()

    def remove(self, uid: str, grace: float | None = None) -> None:
        """Stop a pod within `grace`, or its own grace period, and then forget it."""
        self.queued.pop(uid, None)
        self._resizes.pop(uid, None)
        worker = self.workers.pop(uid, None)
        if worker is None:
            return
        self._leaving[uid] = worker
        if isinstance(worker.stage, Finished):
            self.stopped(uid)
        else:
            worker.terminate(worker.grace if grace is None else grace)

    def stopped(self, uid: str) -> None:
        """Free the room of a pod that has nothing left running, and clear it away if it is no longer wanted."""
        self._resizes.pop(uid, None)
        demand = self._demands.pop(uid, None)
        if demand is not None:
            self._usage.remove(demand)
            self._retry_resizes()
        if uid in self._leaving and isinstance(self._leaving[uid].stage, Finished):
            self._node.context.spawn(self._clean_up(uid))

    def _resize(self, uid: str) -> bool:
        """Grant a pod what it asks for, or else tell it why not."""
        pod = self._resizes[uid]
        worker = self.workers[uid]
        wanted = demand_of(pod)
        why = obstacle(self._demands[uid], wanted, self._usage, capacity_of(self._node.node_for_admission()))
        if why:
            pending = PendingResize(*why, pod["metadata"].get("generation", 0))
            worker.update(with_sizes(pod, sizes_of(worker.pod)), pending)
            return False
        del self._resizes[uid]
        self._usage.remove(self._demands[uid])
        self._usage.add(wanted)
        self._demands[uid] = wanted
        worker.update(pod)
        return True

    def _retry_resizes(self) -> None:
        """One that is granted may have made room for another, since it may shrink in one resource."""
        if not self._resizes or any(map(_has_started, self.queued.values())):  # whose room is not yet counted
            return
        granted = True
        while granted:
            waiting = sorted(self._resizes, key=lambda uid: precedence(self._resizes[uid]))
            granted = any(self._may_resize(uid) and self._resize(uid) for uid in waiting)

    def _may_resize(self, uid: str) -> bool:
        """A pod may end while another is told of its resize."""
        return uid in self._resizes and self.workers[uid].restarts_containers

    def _admit(self, pod: Pod) -> None:
        """The kubelet's admission: give a queued pod a worker, refuse it, or leave it queued for now."""
        is_new = not (_has_started(pod) or is_deleting(pod) or is_finished(pod))
        refusal = self._refusal(pod) if is_new else None
        # The scheduler no longer counts a pod that is leaving, and one of the same name may want its files and ports.
        if self._leaving and (refusal or any(key_of(each.pod) == key_of(pod) for each in self._leaving.values())):
            return
        del self.queued[pod["metadata"]["uid"]]
        if refusal is not None:
            self._worker_for(pod).refuse(PodFailure(*refusal))
            return
        granted = with_sizes(pod, reported_sizes(pod))
        if granted is not pod:
            self._resizes[pod["metadata"]["uid"]] = pod
        self.add(granted)

    def _refusal(self, pod: Pod) -> tuple[str, str] | None:
        node = self._node.node_for_admission()
        pressure = self._node.eviction.refusal(pod) if self._node.eviction else None
        return pressure or misfit(pod, shared_demand_of(pod), node, self._usage) or self._node.runtime.refusal(pod)

    def _worker_for(self, pod: Pod) -> PodWorker:
        worker = self.workers[pod["metadata"]["uid"]] = self._node.new_worker(pod)
        self._node.worker_added(worker)
        return worker

    async def _clean_up(self, uid: str) -> None:
        await self._leaving[uid].sandbox.remove()
        del self._leaving[uid]
        self.admit_queued()


def _has_started(pod: Pod) -> bool:
    return dig(pod, "status", "startTime") is not None


def _created(pod: Pod) -> str:
    return pod["metadata"].get("creationTimestamp") or ""
