"""Looks at a node soon after its pods change, and at a real one also at intervals, and evicts pods if it must."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object
from hushkube.base.clock import Timer
from hushkube.client.events import Severity
from hushkube.node.agent.eviction import policy
from hushkube.node.agent.eviction.policy import DISK_PRESSURE, PRESSURES, SIGNALS, DiskGrowth, Pressure, Shortage
from hushkube.node.agent.eviction.survey import Survey
from hushkube.node.pods.states import Finished, PodFailure, Suspended
from hushkube.node.pods.worker import PodWorker

if TYPE_CHECKING:
    from hushkube.node.agent.node_agent import NodeAgent

FIRST_PAUSE = 1.0
"""Between a change and the next look. The pause then doubles."""
LAST_PAUSE = 10.0
REST_FACTOR = 20
"""A pause is at least this many times as long as the look before it, which may have walked through many files."""
LONGEST_REST = 30.0
TRANSITION_SECONDS = 300.0
"""A condition stays for this long after the shortage was last seen, so that it does not flap."""
GRACE = 1.0
STOP_SECONDS = 30.0
"""The next eviction waits this long at most for the last one's pod to stop, beyond its grace period."""

log = logging.getLogger(__name__)


class _Eviction(NamedTuple):
    kill_at: float
    is_for_disk: bool


class EvictionMonitor:
    """The kubelet's eviction manager, for one node. With no pod, and no thresholds of the user's, it has no timer."""

    def __init__(self, node: NodeAgent) -> None:
        self._node = node
        self._meter = node.runtime.meter()
        self._clock = node.context.clock
        # Advancing the clock fills no real disk, so it need not stop for each look at one.
        self._pace = self._clock if self._meter.is_simulated else self._clock.real
        self._last_seen: dict[Pressure, float] = {}  # of the conditions that are set
        self._soft_due: dict[str, float] = {}  # by resource, when a soft threshold that is met begins to evict
        self._evictions: dict[PodWorker, _Eviction] = {}
        self._growth = DiskGrowth()
        self._due = asyncio.Event()
        self._pause = FIRST_PAUSE
        self._rest_until = 0.0
        self._next_look: Timer | None = None
        self._transition: Timer | None = None
        self._soft_timer: Timer | None = None
        self._task = node.context.serve(self._run())

    def close(self) -> None:
        self._task.cancel()

    def wake(self) -> None:
        """A pod has changed."""
        self._pause = FIRST_PAUSE
        self._look_in(FIRST_PAUSE)

    def refusal(self, pod: Object) -> PodFailure | None:
        return policy.refusal(pod, self._last_seen.keys())

    def conditions(self, usual: Sequence[Object]) -> list[Object]:
        """The node's conditions, with those of its shortages put in."""
        raised = {
            each.condition: {"status": "True", "reason": f"Kubelet{each.begun}", "message": each.message}
            for each in self._last_seen
        }
        return [{**condition, **raised.get(condition["type"], {})} for condition in usual]

    def _look_in(self, seconds: float) -> None:
        now = self._pace.monotonic()
        seconds = max(seconds, self._rest_until - now)
        timer = self._next_look
        if timer is not None and timer.callback is not None:
            if timer.due <= now + seconds:
                return
            timer.cancel()
        self._next_look = self._pace.call_later(seconds, self._due.set)

    async def _run(self) -> None:
        try:
            while await self._due.wait():
                self._due.clear()
                began = self._pace.monotonic()
                try:
                    await self._look()
                except OSError as error:
                    log.debug("node %s cannot be measured: %s", self._node.name, error)
                if not self._meter.is_simulated:
                    self._plan_next_look(began)
        finally:
            for timer in filter(None, (self._next_look, self._transition, self._soft_timer)):
                timer.cancel()

    def _plan_next_look(self, began: float) -> None:
        now = self._pace.monotonic()
        self._rest_until = now + min((now - began) * REST_FACTOR, LONGEST_REST)
        if self._active() or self._evictions or self._node.eviction_settings.has_own_thresholds:
            self._pause = min(self._pause * 2, LAST_PAUSE)
            self._look_in(self._pause)

    async def _look(self) -> None:
        await self._wind_up_evictions()
        workers = self._active()
        survey = Survey(self._meter, workers, self._node.machine.capacity, self._node.eviction_settings, self._growth)
        hard = [*filter(None, [await survey.hard_shortage(resource) for resource in SIGNALS])]
        soft = [*filter(None, [await survey.soft_shortage(resource) for resource in SIGNALS])]
        self._set_conditions({PRESSURES[shortage.resource] for shortage in (*hard, *soft)})
        overdue = self._overdue(soft)
        for worker in workers:
            if self._may_evict(worker) and policy.has_disk_limits(worker.pod):
                failure = policy.for_disk_limits(worker.pod, await survey.files(worker))
                if failure is not None:
                    self._evict(worker, failure, GRACE, is_for_disk=True)
        now = self._clock.monotonic()
        if any(now < eviction.kill_at + STOP_SECONDS for eviction in self._evictions.values()):
            return
        if hard:
            await self._evict_one(hard[0], survey, GRACE)
        elif overdue:
            await self._evict_one(overdue[0], survey, self._node.eviction_settings.max_pod_grace)

    def _overdue(self, soft: Sequence[Shortage]) -> list[Shortage]:
        """Those that have lasted for their grace period. It begins anew when a shortage has paused."""
        now = self._clock.monotonic()
        thresholds = self._node.eviction_settings.soft
        self._soft_due = {
            each.resource: self._soft_due.get(each.resource, now + thresholds[SIGNALS[each.resource]].seconds)
            for each in soft
        }
        if self._soft_timer is not None:
            self._soft_timer.cancel()
        later = [due for due in self._soft_due.values() if due > now]
        if later:
            self._soft_timer = self._clock.call_later(min(later) - now, self._due.set)
        return [each for each in soft if self._soft_due[each.resource] <= now]

    async def _evict_one(self, shortage: Shortage, survey: Survey, most_grace: float) -> None:
        resource = shortage.resource
        uses = await survey.uses(resource)
        candidates = [*filter(self._may_evict, uses)]
        if candidates:
            worker = min(candidates, key=lambda each: policy.rank(uses[each], resource))
            self._record("Warning", "EvictionThresholdMet", f"Attempting to reclaim {resource}")
            failure = policy.for_shortage(uses[worker], shortage)
            grace = max(min(worker.grace, most_grace), GRACE)
            self._evict(worker, failure, grace, is_for_disk=PRESSURES[resource] == DISK_PRESSURE)

    def _evict(self, worker: PodWorker, failure: PodFailure, grace: float, *, is_for_disk: bool) -> None:
        if not self._may_evict(worker):  # it has ended while it was measured
            return
        self._evictions[worker] = _Eviction(self._clock.monotonic() + grace, is_for_disk)
        worker.record("Warning", *failure)
        worker.terminate(grace, failure)

    async def _wind_up_evictions(self) -> None:
        """Stopping a pod frees no disk, so the files that it was evicted for are removed."""
        for worker, eviction in list(self._evictions.items()):
            if isinstance(worker.stage, Finished | Suspended):
                if eviction.is_for_disk and isinstance(worker.stage, Finished):
                    await self._meter.reclaim(worker.pod)
                del self._evictions[worker]

    def _active(self) -> list[PodWorker]:
        return [each for each in self._node.pod_workers.all() if not isinstance(each.stage, Finished | Suspended)]

    def _may_evict(self, worker: PodWorker) -> bool:
        """A pod that the server has not shown may belong to another cluster. One that resumes is stopping anyway."""
        is_stopped = isinstance(worker.stage, Finished | Suspended) or worker.resumes or worker in self._evictions
        return worker.tracked is not None and not is_stopped and not policy.is_critical(worker.pod)

    def _set_conditions(self, pressures: Collection[Pressure]) -> None:
        now = self._clock.monotonic()
        before = set(self._last_seen)
        recent = {pressure: at for pressure, at in self._last_seen.items() if now < at + TRANSITION_SECONDS}
        self._last_seen = recent | dict.fromkeys(pressures, now)
        if self._transition is not None:
            self._transition.cancel()
        if self._last_seen:
            left = min(self._last_seen.values()) + TRANSITION_SECONDS - now
            self._transition = self._clock.call_later(left, self._due.set)
        for pressure in sorted(before ^ self._last_seen.keys()):
            reason = f"Node{pressure.ended if pressure in before else pressure.begun}"
            self._record("Normal", reason, f"Node {self._node.name} status is now: {reason}")
            if self._node.tracked_node is not None:
                self._node.reporter.status_changed(self._node.tracked_node)

    def _record(self, severity: Severity, reason: str, message: str) -> None:
        tracked = self._node.tracked_node
        if tracked is not None:
            self._node.record(tracked.copy, tracked, severity, reason, message)
