"""One node: what the server has told it, and the pods that follow from that. A transport feeds it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, cast

from hushkube.api.objects import MIRROR, Object, annotations_of, is_deleting, is_static, key_of
from hushkube.api.semantics.references import Source, sources_of
from hushkube.api.semantics.simulation import is_declared
from hushkube.client.events import Severity
from hushkube.node.agent.pod_workers import PodWorkers
from hushkube.node.agent.sources import Sources, as_source
from hushkube.node.context import NodeContext
from hushkube.node.pods.states import Finished, Suspended
from hushkube.node.pods.worker import PodWorker
from hushkube.node.sandbox.protocol import Runtime
from hushkube.node.settings import EvictionSettings
from hushkube.node.status.machine import Machine, not_ready
from hushkube.node.status.reporter import LocalStatus, Reporter, Tracked

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.agent.eviction.monitor import EvictionMonitor
    from hushkube.node.agent.stats import StatsProvider
    from hushkube.node.state.orphans import OrphanMarks

GONE_GRACE = 1.0
"""Between SIGTERM and SIGKILL, for a pod that is gone from the server."""
SHUTDOWN_GRACE = 15.0
"""The most that a pod gets when the agent stops."""
RUNTIME_DOWN_SECONDS = 4.0
"""A stopping agent waits no longer for a runtime that is down."""
LAST_REPORT_SECONDS = 2.0
"""How long a stopping agent waits for its last report to be answered."""

_USUAL_EVICTION = EvictionSettings()


class NodeAgent:
    """One node's kubelet: it holds the server's copies of its objects, and runs a worker for each pod."""

    def __init__(self, machine: Machine, runtime: Runtime, context: NodeContext, reporter: Reporter) -> None:
        self.machine = machine
        self.runtime = runtime
        self.context = context
        self.reporter = reporter
        self.name = machine.name
        self.sources = Sources()
        self.pod_workers = PodWorkers(self)
        self.synced = False
        """The copies are the server's newest, and reports may go."""
        self.has_ever_synced = False
        self.tracked: dict[str, Tracked] = {}
        """The Node and its pods, by UID."""
        self.tracked_node: Tracked | None = None
        """The Node, once the server has sent it."""
        self.mirrors_changed: Callable[[], object] | None = None
        self.orphan_marks: OrphanMarks | None = None
        """None for a node that keeps no files."""
        self.eviction_settings = _USUAL_EVICTION
        self.eviction: EvictionMonitor | None = None
        """None until something on the node can run short."""
        self._closing = False
        self._runtime_error = ""
        self._runtime_failed_at = 0.0

    @cached_property
    def stats(self) -> StatsProvider:
        from hushkube.node.agent.stats import StatsProvider

        return StatsProvider(self)

    def watch_for_pressure(self, settings: EvictionSettings) -> None:
        """Thresholds that the user has given hold even while there is no pod."""
        self.eviction_settings = settings
        if settings.has_own_thresholds:
            self._wake_eviction()

    def recover(self) -> None:
        """Take over the pods of an earlier agent. None is killed for being absent until the server has been heard."""
        for pod in self.runtime.saved():
            self.pod_workers.add(pod)

    async def shut_down(self) -> None:
        self._closing = True
        for worker in self.pod_workers.all():
            worker.suspend(SHUTDOWN_GRACE)
        await self._until(SHUTDOWN_GRACE * 2, lambda: self._all_stopped() or self._runtime_is_lost())
        await self._until(LAST_REPORT_SECONDS, lambda: self.reporter.idle or not self.synced)

    def close(self) -> None:
        self._closing = True
        for worker in self.pod_workers.all():
            worker.close()
        for tracked in self.tracked.values():
            self.reporter.forget(tracked)
        self.reporter.forget_events(self)
        if self.eviction is not None:
            self.eviction.close()

    # What a transport tells and asks

    def template(self) -> Object | None:
        """The Node to create if there is none. None if the node ends with its Node."""
        return self.machine.template(self.context.clock.now())

    def known_revisions(self) -> dict[str, str]:
        """Of the objects that the node has, by UID."""
        copies = (*(tracked.copy for tracked in self.tracked.values()), *self.sources.all())
        return {copy["metadata"]["uid"]: copy["metadata"]["resourceVersion"] for copy in copies}

    def changed(self, obj: Object) -> None:
        if obj["kind"] not in ("Pod", "Node"):
            self.sources.put(self.context.compact(obj, None))
            self._refresh_users(obj)
            return
        uid = obj["metadata"]["uid"]
        tracked = self.tracked.get(uid)
        if tracked is None:
            tracked = self.tracked[uid] = Tracked(self, self.context.compact(obj, None))
        else:
            tracked.copy = self.context.compact(obj, tracked.copy)
        if obj["kind"] == "Node":
            self.tracked_node = tracked
            tracked.status_source = self
        else:
            self._pod_changed(tracked)
        self.reporter.recheck(tracked)

    def removed(self, uid: str, *, seen: bool = True) -> None:
        """`seen` is false for an object that is only absent: from a list, or by a 404."""
        source = self.sources.pop(uid)
        if source is not None:
            self._refresh_users(source)
        tracked = self.tracked.pop(uid, None)
        if tracked is None:
            if seen and source is None and self.orphan_marks is not None:
                self.orphan_marks.unmark(uid)  # a 404 has overtaken the event
            return
        self.reporter.forget(tracked)
        if tracked is self.tracked_node:
            self.tracked_node = None
        elif MIRROR in annotations_of(tracked.copy):
            self._notify_mirrors()
        else:
            if self.orphan_marks is not None and not (seen or is_deleting(tracked.copy)):
                self.orphan_marks.mark(uid)
            self.pod_workers.remove(uid, GONE_GRACE)

    def mark_synced(self) -> None:
        """The transport has delivered all that the server has for this node."""
        first = not self.has_ever_synced
        self.has_ever_synced = True
        self.synced = True
        if first:
            self._review_recovered_pods()
        self.pod_workers.admit_queued()
        for tracked in self.tracked.values():
            self.reporter.start_over(tracked)
        self._notify_mirrors()

    def worker_of(self, uid: str) -> PodWorker | None:
        """The worker of one of the server's pods. For a mirror pod, it is that of the static pod."""
        status_source = self.tracked[uid].status_source if uid in self.tracked else None
        return status_source if isinstance(status_source, PodWorker) else None

    # What the reporter and the pod workers tell and ask

    @property
    def is_declared_elsewhere(self) -> bool:
        """Whether its Node has been declared since, so that the server runs it in this agent's place."""
        return self.tracked_node is not None and is_declared(self.tracked_node.copy) and self.template() is not None

    def local_status(self) -> LocalStatus | None:
        if self.is_declared_elsewhere:
            return None
        status = self.machine.status()
        if self.eviction is not None:
            status = {**status, "conditions": self.eviction.conditions(status["conditions"])}
        if self._runtime_error:
            status = {**status, "conditions": not_ready(status["conditions"], self._runtime_error)}
        return LocalStatus(status)

    def set_runtime_error(self, error: str) -> None:
        """Why the runtime cannot run pods, or nothing once it can again."""
        if not self._runtime_error:
            self._runtime_failed_at = self.context.clock.real.monotonic()
        self._runtime_error = error
        if self.tracked_node is not None:
            self.reporter.status_changed(self.tracked_node)

    def node_for_admission(self) -> Object:
        """The Node with the capacity that the agent knows, even if the server has not yet heard of it."""
        node = self.machine.template(0) if self.tracked_node is None else self.tracked_node.copy
        allocatable = {**node.get("status", {}).get("capacity", {}), **self.machine.capacity}
        return {**node, "status": {"allocatable": allocatable}}

    def may_start(self, pod: Pod) -> bool:
        """A pod of the server may have been evicted while the agent was down, and its sources are not yet known."""
        return not self._closing and (self.has_ever_synced or is_static(pod))

    def source(self, namespace: str, source: Source) -> Object | None:
        return self.sources.get(namespace, source)

    def status_changed(self, tracked: Tracked) -> None:
        self.reporter.status_changed(tracked)
        self._watch_room_of(tracked)

    def stopped(self, pod: Pod) -> None:
        self.pod_workers.stopped(pod["metadata"]["uid"])

    def new_worker(self, pod: Pod) -> PodWorker:
        return PodWorker(self, pod)

    def worker_added(self, worker: PodWorker) -> None:
        uid = worker.pod["metadata"]["uid"]
        candidates = self.tracked.values() if is_static(worker.pod) else filter(None, [self.tracked.get(uid)])
        for tracked in candidates:
            if _worker_uid(tracked.copy) == uid:
                tracked.status_source = worker
                worker.tracked = tracked
        if is_static(worker.pod):
            self._notify_mirrors()

    def record(
        self, obj: Object, about: Tracked | None, severity: Severity, reason: str, message: str, field_path: str = ""
    ) -> None:
        if (about is not None and about.gone) or (severity == "Normal" and not self.context.normal_events):
            return
        event = self.context.events.note(obj, severity, reason, message, field_path=field_path, host=self.name)
        if event is not None:
            self.reporter.add_event(self, event, about)

    def _watch_room_of(self, tracked: Tracked) -> None:
        if self.eviction is not None or self.runtime.takes_room(cast("Pod", tracked.copy)):
            self._wake_eviction()

    def _wake_eviction(self) -> None:
        if self._closing:
            return
        if self.eviction is None:
            from hushkube.node.agent.eviction.monitor import EvictionMonitor

            self.eviction = EvictionMonitor(self)
        self.eviction.wake()

    def _review_recovered_pods(self) -> None:
        """The server has been heard for the first time, so the pods that it does not have can be stopped."""
        for uid, worker in list(self.pod_workers.workers.items()):
            is_wanted = uid in self.tracked or is_static(worker.pod)
            if self.orphan_marks is not None and (is_wanted or is_deleting(worker.pod)):
                self.orphan_marks.unmark(uid)
            if is_wanted:
                worker.refresh()
            else:
                self.pod_workers.remove(uid, GONE_GRACE)

    def _pod_changed(self, tracked: Tracked) -> None:
        pod = cast("Pod", tracked.copy)
        worker = self.pod_workers.workers.get(_worker_uid(pod))
        if worker is not None:
            tracked.status_source = worker
            worker.tracked = tracked
            if not self.synced:  # a pod that is taken over may never change its status
                self._watch_room_of(tracked)
        if MIRROR in annotations_of(pod):
            self._notify_mirrors()
        elif worker is not None:
            self.pod_workers.update(worker, pod)
        else:
            self.pod_workers.queued[pod["metadata"]["uid"]] = pod
            if self.synced:
                self.pod_workers.admit_queued()

    def _refresh_users(self, obj: Object) -> None:
        namespace = key_of(obj)[0]
        source = as_source(obj)
        for worker in self.pod_workers.workers.values():
            if key_of(worker.pod)[0] == namespace and source in sources_of(worker.pod):
                worker.refresh()

    def _notify_mirrors(self) -> None:
        if self.mirrors_changed is not None:
            self.mirrors_changed()

    def _all_stopped(self) -> bool:
        return all(isinstance(worker.stage, Finished | Suspended) for worker in self.pod_workers.all())

    def _runtime_is_lost(self) -> bool:
        down_seconds = self.context.clock.real.monotonic() - self._runtime_failed_at
        return bool(self._runtime_error) and down_seconds > RUNTIME_DOWN_SECONDS

    async def _until(self, seconds: float, condition: Callable[[], bool]) -> None:
        clock = self.context.clock.real
        with suppress(TimeoutError):
            async with clock.timeout(seconds):
                while not condition():
                    await clock.sleep(0.01)


def _worker_uid(pod: Object) -> str:
    return annotations_of(pod).get(MIRROR) or str(pod["metadata"]["uid"])
