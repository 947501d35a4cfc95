"""Which pods a running Job makes next, and which it has too many of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.workload import BURST, least_useful
from hushkube.controllers.job.pods import end_time, indexed_pod, is_indexed, plain_pod
from hushkube.controllers.job.tracking import PodTracking, waits_for_termination

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

FIRST_PAUSE = 10.0
LONGEST_PAUSE = 600.0


def pause_after(failures: int) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 10), LONGEST_PAUSE) if failures else 0.0


class Streak:
    """The failures since the Job's last success."""

    def __init__(self) -> None:
        self._last_success = 0.0
        self._failures: dict[str, float] = {}  # by uid, the latest last

    def note(self, successes: Iterable[Pod], failures: Iterable[Pod]) -> None:
        self._last_success = max((self._last_success, *map(end_time, successes)))
        times = {pod["metadata"]["uid"]: end_time(pod) for pod in failures} | self._failures
        recent = sorted((time, uid) for uid, time in times.items() if time > self._last_success)
        self._failures = {uid: time for time, uid in recent[-10:]}  # more would not lengthen the pause

    @property
    def not_before(self) -> float:
        return max(self._failures.values(), default=0.0) + pause_after(len(self._failures))


class Staffing(NamedTuple):
    create: list[Object]
    dismiss: list[Pod]
    """To be deleted without counting as failures."""
    recheck: float | None = None


def plan(job: Job, ledger: PodTracking, census: PodCounts[int], not_before: float, now: float) -> Staffing:
    spec = job["spec"]
    active = census.count(lambda pod: pod.active)
    succeeded = ledger.total("succeeded")
    if spec.get("suspend"):
        wanted = 0
    elif "completions" in spec:
        wanted = max(min(spec["completions"] - succeeded, spec["parallelism"]), 0)
    else:  # the first success shows that the work is running out
        wanted = active if succeeded else spec["parallelism"]
    misplaced = _misplaced(ledger, census)
    if misplaced:
        return Staffing([], misplaced)
    if active > wanted:
        return Staffing([], least_useful(list(census.pods(lambda pod: pod.active)), min(active - wanted, BURST)))

    def holds_a_place(pod: PodState) -> bool:
        return pod.active or (waits_for_termination(job) and not pod.finished)

    missing = min(wanted - census.count(holds_a_place), BURST)
    if missing <= 0:
        return Staffing([], [])
    if now < not_before and "backoffLimitPerIndex" not in spec:
        return Staffing([], [], not_before)
    if not is_indexed(job):
        return Staffing([plain_pod(job)] * missing, [])
    create: list[Object] = []
    pauses = []
    for index in (ledger.completed | ledger.failed_indexes).absent(spec["completions"]):
        pods = census.in_slot(index)
        if not any(holds_a_place(census.state_of(pod)) for pod in pods):
            failures, ignored, due = _record_of(job, ledger, [pod for pod in pods if census.state_of(pod).mark.tracked])
            if now < due:
                pauses.append(due)
            else:
                create.append(indexed_pod(job, index, failures, ignored))
            if len(create) == missing:
                break
    return Staffing(create, [], min(pauses, default=None))


def _record_of(job: Job, ledger: PodTracking, failed: list[Pod]) -> tuple[int, int, float]:
    """An index's counted and ignored failures, and when it may be tried again."""
    if "backoffLimitPerIndex" not in job["spec"] or not failed:
        return 0, 0, 0.0
    last = max(failed, key=lambda pod: sum(ledger.failures_after(pod)))
    failures, ignored = ledger.failures_after(last)
    return failures, ignored, end_time(last) + pause_after(failures + ignored)


def _misplaced(ledger: PodTracking, census: PodCounts[int]) -> list[Pod]:
    """The active pods whose index is closed, out of range, or has a better pod."""

    def surplus(index: int) -> list[Pod]:
        pods = [pod for pod in census.in_slot(index) if census.state_of(pod).active]
        excess = len(pods) - ledger.is_open(index)
        return least_useful(pods, excess) if excess > 0 else []

    return [pod for pods in census.review(surplus).values() for pod in pods]
