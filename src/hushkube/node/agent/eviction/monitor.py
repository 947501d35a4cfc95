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
from hushkube.node.agent.eviction.policy import DISK, PRESSURES, DiskGrowth, Shortage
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
"""The next eviction waits this long at most for the last one's pod to stop."""

log = logging.getLogger(__name__)


class _Eviction(NamedTuple):
    at: float
    is_for_disk: bool


class EvictionMonitor:
    """The kubelet's eviction manager, for one node. With no pod, and no thresholds of the user's, it has no timer."""

    def __init__(self, node: NodeAgent) -> None:
        self._node = node
        self._meter = node.runtime.meter()
        self._clock = node.context.clock
        # Advancing the clock fills no real disk, so it need not stop for each look at one.
        self._pace = self._clock if self._meter.is_simulated else self._clock.real
        self._last_seen: dict[str, float] = {}  # by resource, of the shortages whose conditions are set
        self._evictions: dict[PodWorker, _Eviction] = {}
        self._growth = DiskGrowth()
        self._due = asyncio.Event()
        self._pause = FIRST_PAUSE
        self._rest_until = 0.0
        self._next_look: Timer | None = None
        self._transition: Timer | None = None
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
        pressures = (PRESSURES[resource] for resource in self._last_seen)
        raised = {
            each.condition: {"status": "True", "reason": f"Kubelet{each.begun}", "message": each.message}
            for each in pressures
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
            for timer in filter(None, (self._next_look, self._transition)):
                timer.cancel()

    def _plan_next_look(self, began: float) -> None:
        now = self._pace.monotonic()
        self._rest_until = now + min((now - began) * REST_FACTOR, LONGEST_REST)
        if self._active() or self._evictions or self._node.eviction_settings.thresholds:
            self._pause = min(self._pause * 2, LAST_PAUSE)
            self._look_in(self._pause)

    async def _look(self) -> None:
        await self._wind_up_evictions()
        workers = self._active()
        survey = Survey(self._meter, workers, self._node.machine.capacity, self._node.eviction_settings, self._growth)
        shortages = [*filter(None, [await survey.shortage(resource) for resource in PRESSURES])]
        self._set_conditions({shortage.resource for shortage in shortages})
        for worker in workers:
            if self._may_evict(worker) and policy.has_disk_limits(worker.pod):
                failure = policy.for_disk_limits(worker.pod, await survey.files(worker))
                if failure is not None:
                    self._evict(worker, failure, is_for_disk=True)
        now = self._clock.monotonic()
        if shortages and not any(now < eviction.at + STOP_SECONDS for eviction in self._evictions.values()):
            await self._evict_one(shortages[0], survey)

    async def _evict_one(self, shortage: Shortage, survey: Survey) -> None:
        resource = shortage.resource
        uses = await survey.uses(resource)
        candidates = [*filter(self._may_evict, uses)]
        if candidates:
            worker = min(candidates, key=lambda each: policy.rank(uses[each], resource))
            self._record("Warning", "EvictionThresholdMet", f"Attempting to reclaim {resource}")
            self._evict(worker, policy.for_shortage(uses[worker], shortage), is_for_disk=resource == DISK)

    def _evict(self, worker: PodWorker, failure: PodFailure, *, is_for_disk: bool) -> None:
        if not self._may_evict(worker):  # it has ended while it was measured
            return
        self._evictions[worker] = _Eviction(self._clock.monotonic(), is_for_disk)
        worker.record("Warning", *failure)
        worker.terminate(GRACE, failure)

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

    def _set_conditions(self, short_of: Collection[str]) -> None:
        now = self._clock.monotonic()
        before = set(self._last_seen)
        recent = {resource: at for resource, at in self._last_seen.items() if now < at + TRANSITION_SECONDS}
        self._last_seen = recent | dict.fromkeys(short_of, now)
        if self._transition is not None:
            self._transition.cancel()
        if self._last_seen:
            left = min(self._last_seen.values()) + TRANSITION_SECONDS - now
            self._transition = self._clock.call_later(left, self._due.set)
        for resource in sorted(before ^ self._last_seen.keys()):
            pressure = PRESSURES[resource]
            reason = f"Node{pressure.ended if resource in before else pressure.begun}"
            self._record("Normal", reason, f"Node {self._node.name} status is now: {reason}")
            if self._node.tracked_node is not None:
                self._node.reporter.status_changed(self._node.tracked_node)

    def _record(self, severity: Severity, reason: str, message: str) -> None:
        tracked = self._node.tracked_node
        if tracked is not None:
            self._node.record(tracked.copy, tracked, severity, reason, message)
