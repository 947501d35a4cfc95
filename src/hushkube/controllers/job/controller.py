"""Runs Jobs, frees the pods that no Job will count any more, and deletes ended Jobs when their time is up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import JOBS, PODS
from hushkube.api.objects import EMPTY, Key, find_condition, has_condition, is_deleting, key_of, parse_time
from hushkube.controllers.framework.actions import Action, Delete, Patch, Recheck, set_status
from hushkube.controllers.framework.controller import Controller, afterwards
from hushkube.controllers.framework.controller_ref import controlled_by, controller_key, is_controlled_by
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.workload import WorkloadController
from hushkube.controllers.job.plan import FailureBackoff, plan
from hushkube.controllers.job.pods import TRACKING_FINALIZER, empty_counts, has_ended, is_tracked
from hushkube.controllers.job.status import SUCCESS, deadline_of, events_for, outcome_of, status_of
from hushkube.controllers.job.tracking import PodTracking

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

BUILT_IN = "kubernetes.io/job-controller"


def release(pod: Pod) -> Action:
    """Remove the pod's tracking finalizer."""
    return Patch(PODS, pod, {"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING_FINALIZER]}})


def _is_ours(job: Job) -> bool:
    return job["spec"].get("managedBy", BUILT_IN) == BUILT_IN


class Jobs(WorkloadController["Job"]):
    """Creates each Job's pods, counts those that finish, and completes or fails the Job."""

    component = "job-controller"
    kind = JOBS

    async def start(self) -> None:
        self._failure_backoffs: dict[Key, FailureBackoff] = {}
        await super().start()

    def forget(self, obj: Job) -> None:
        super().forget(obj)
        self._failure_backoffs.pop(key_of(obj), None)

    def pod_admitted(self, key: Key, pod: Pod, *, admitted: bool) -> None:
        """A Job backs off after every failure, so rejections need no backoff of their own."""

    async def sync(self, obj: Job) -> None:
        if has_ended(obj) or not _is_ours(obj):
            self.forget(obj)
            return
        await self.dependents.claim(obj)
        counts = self.pod_counts(obj, obj["spec"].get("completions"), lambda: empty_counts(obj))
        async with afterwards(lambda: self._update_status(obj, counts)):
            await self._manage_pods(obj, counts)

    async def _manage_pods(self, job: Job, counts: PodCounts[int]) -> None:
        key = key_of(job)
        now = self.env.clock.now()
        tracking = PodTracking(job, counts)
        if is_deleting(job) or outcome_of(job, tracking, counts, now) is not None:
            return
        if key not in self._failure_backoffs:
            self._failure_backoffs[key] = FailureBackoff()
            succeeded = counts.pods(lambda pod: pod.phase == "Succeeded")
            self._failure_backoffs[key].record(succeeded, counts.pods(lambda pod: pod.phase == "Failed"))
        self._failure_backoffs[key].record(tracking.successes, tracking.failures)
        create, delete, recheck = plan(job, tracking, counts, self._failure_backoffs[key].not_before, now)
        await self.perform(key, [Recheck(recheck)] if recheck else [])
        await self.perform_together(key, [[release(pod), *self.deletion(job, pod)] for pod in delete])
        await self.create_pods(job, create)

    async def _update_status(self, job: Job, counts: PodCounts[int]) -> None:
        key = key_of(job)
        now = self.env.clock.now()
        tracking = PodTracking(job, counts)
        backoff = self._failure_backoffs.get(key)
        if backoff:
            backoff.record(tracking.successes, tracking.failures)
        outcome = outcome_of(job, tracking, counts, now)
        status = status_of(job, tracking, counts, outcome, now)
        # The tracking adds to the status that it read, so this write must fail if that has changed.
        await self.perform(key, [*set_status(JOBS, job, status), *events_for(job, status)])
        plans = [[release(pod)] for pod in tracking.to_release]
        deadline = deadline_of(job)
        if outcome is not None:
            for pod in counts.pods(lambda pod: pod.active):
                # Without its finalizer, a pod that the Job's success cuts short does not count as failed.
                first = [release(pod)] if outcome.kind == SUCCESS else []
                plans.append([*first, *self.deletion(job, pod)])
        elif deadline is not None:
            plans.append([Recheck(deadline)])
        await self.perform_together(key, plans)


class AbandonedJobPods(Controller["Pod"]):
    """Removes the tracking finalizer from pods whose Job has finished or is gone."""

    component = "job-controller"
    kind = PODS

    async def start(self) -> None:
        self._jobs = await self.informer(JOBS)
        await super().start()
        self.subscribe(self._jobs, self._job_changed)

    def concerns(self, old: Pod | None, new: Pod) -> bool:
        if not is_tracked(new):
            return False
        key = controller_key(new, JOBS)
        return not _is_counted_by(self._jobs.get(*key) if key else None, new)

    async def sync(self, obj: Pod) -> None:
        key = controller_key(obj, JOBS)
        if self.concerns(None, obj) and not _is_counted_by(await self.fetch(JOBS, *key) if key else None, obj):
            await self.perform(key_of(obj), [release(obj)])

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is not None and (new is None or has_ended(new) or is_deleting(new)):
            for pod in filter(is_tracked, controlled_by(self.objects, old)):
                self.enqueue(key_of(pod))


def _is_counted_by(job: Job | None, pod: Pod) -> bool:
    if job is None or not is_controlled_by(pod, job):
        return False
    return not _is_ours(job) or not (has_ended(job) or is_deleting(job))


class JobExpiry(Controller["Job"]):
    """Deletes a finished Job when its `ttlSecondsAfterFinished` has passed."""

    component = "ttl-after-finished-controller"
    kind = JOBS

    def concerns(self, old: Job | None, new: Job) -> bool:
        return "ttlSecondsAfterFinished" in new["spec"] and has_ended(new) and not is_deleting(new)

    def plan(self, obj: Job) -> Iterator[Action]:
        if self.concerns(None, obj):
            ending = find_condition(obj, "Complete" if has_condition(obj, "Complete") else "Failed") or EMPTY
            ended = parse_time(ending.get("lastTransitionTime") or obj["metadata"]["creationTimestamp"])
            due = ended + obj["spec"]["ttlSecondsAfterFinished"]
            yield Recheck(due) if self.env.clock.now() < due else Delete(JOBS, obj, "Foreground", if_unchanged=True)
