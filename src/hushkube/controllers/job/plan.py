"""Which pods a running Job makes next, and which it has too many of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object
from hushkube.controllers.framework.deletion_order import pods_to_delete
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.workload import BURST
from hushkube.controllers.job.pods import end_time, indexed_pod, is_indexed, plain_pod
from hushkube.controllers.job.tracking import PodTracking, waits_for_termination

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

FIRST_PAUSE = 10.0
LONGEST_PAUSE = 600.0


def pause_after(failures: int) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 10), LONGEST_PAUSE) if failures else 0.0


class FailureBackoff:
    """The failures since a Job's last success, from which its backoff follows."""

    def __init__(self) -> None:
        self._last_success = 0.0
        self._failures: dict[str, float] = {}  # by uid, the latest last

    def record(self, successes: Iterable[Pod], failures: Iterable[Pod]) -> None:
        self._last_success = max((self._last_success, *map(end_time, successes)))
        times = {pod["metadata"]["uid"]: end_time(pod) for pod in failures} | self._failures
        recent = sorted((time, uid) for uid, time in times.items() if time > self._last_success)
        self._failures = {uid: time for time, uid in recent[-10:]}  # more would not lengthen the pause

    @property
    def not_before(self) -> float:
        return max(self._failures.values(), default=0.0) + pause_after(len(self._failures))


class JobPlan(NamedTuple):
    """The pods to create and to delete, and when to plan again."""

    create: list[Object]
    delete: list[Pod]
    """To be deleted without counting as failures."""
    recheck: float | None = None


def plan(job: Job, tracking: PodTracking, counts: PodCounts[int], not_before: float, now: float) -> JobPlan:
    spec = job["spec"]
    active = counts.count(lambda pod: pod.active)
    succeeded = tracking.total("succeeded")
    if spec.get("suspend"):
        wanted = 0
    elif "completions" in spec:
        wanted = max(min(spec["completions"] - succeeded, spec["parallelism"]), 0)
    else:  # the first success shows that the work is running out
        wanted = active if succeeded else spec["parallelism"]
    misplaced = _misplaced(tracking, counts)
    if misplaced:
        return JobPlan([], misplaced)
    if active > wanted:
        return JobPlan([], pods_to_delete(list(counts.pods(lambda pod: pod.active)), min(active - wanted, BURST)))

    def blocks_replacement(pod: PodState) -> bool:
        return pod.active or (waits_for_termination(job) and not pod.finished)

    missing = min(wanted - counts.count(blocks_replacement), BURST)
    if missing <= 0:
        return JobPlan([], [])
    if now < not_before and "backoffLimitPerIndex" not in spec:
        return JobPlan([], [], not_before)
    if not is_indexed(job):
        return JobPlan([plain_pod(job)] * missing, [])
    create: list[Object] = []
    pauses = []
    for index in (tracking.completed | tracking.failed_indexes).absent(spec["completions"]):
        pods = counts.in_slot(index)
        if not any(blocks_replacement(counts.state_of(pod)) for pod in pods):
            failures, ignored, due = _index_failures(
                job, tracking, [pod for pod in pods if counts.state_of(pod).tag.tracked]
            )
            if now < due:
                pauses.append(due)
            else:
                create.append(indexed_pod(job, index, failures, ignored))
            if len(create) == missing:
                break
    return JobPlan(create, [], min(pauses, default=None))


def _index_failures(job: Job, tracking: PodTracking, failed: list[Pod]) -> tuple[int, int, float]:
    """An index's counted and ignored failures, and when it may be tried again."""
    if "backoffLimitPerIndex" not in job["spec"] or not failed:
        return 0, 0, 0.0
    last = max(failed, key=lambda pod: sum(tracking.failures_after(pod)))
    failures, ignored = tracking.failures_after(last)
    return failures, ignored, end_time(last) + pause_after(failures + ignored)


def _misplaced(tracking: PodTracking, counts: PodCounts[int]) -> list[Pod]:
    """The active pods whose index is closed, out of range, or has a better pod."""

    def surplus(index: int) -> list[Pod]:
        pods = [pod for pod in counts.in_slot(index) if counts.state_of(pod).active]
        wanted = 1 if tracking.is_open(index) else 0
        excess = len(pods) - wanted
        return pods_to_delete(pods, excess) if excess > 0 else []

    return [pod for pods in counts.work_in_dirty_slots(surplus).values() for pod in pods]
