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
from hushkube.controllers.framework.workload import Workload
from hushkube.controllers.job import plan as staffing
from hushkube.controllers.job.pods import TRACKING, blank_census, has_ended, is_tracked
from hushkube.controllers.job.status import SUCCESS, deadline_of, news, status_of, verdict_on
from hushkube.controllers.job.tracking import PodTracking

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

BUILT_IN = "kubernetes.io/job-controller"


def release(pod: Pod) -> Action:
    return Patch(PODS, pod, {"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING]}})


def _is_ours(job: Job) -> bool:
    return job["spec"].get("managedBy", BUILT_IN) == BUILT_IN


class Jobs(Workload["Job"]):
    component = "job-controller"
    kind = JOBS

    async def start(self) -> None:
        self._streaks: dict[Key, staffing.Streak] = {}
        await super().start()

    def forget(self, obj: Job) -> None:
        super().forget(obj)
        self._streaks.pop(key_of(obj), None)

    def arrived(self, key: Key, pod: Pod, *, welcome: bool) -> None:
        """A Job pauses after every failure, so rejections need no pace of their own."""

    async def sync(self, obj: Job) -> None:
        if has_ended(obj) or not _is_ours(obj):
            self.forget(obj)
            return
        await self.dependents.claim(obj)
        census = self.census(obj, obj["spec"].get("completions"), lambda: blank_census(obj))
        async with afterwards(lambda: self._account(obj, census)):
            await self._staff(obj, census)

    async def _staff(self, job: Job, census: PodCounts[int]) -> None:
        key = key_of(job)
        now = self.env.clock.now()
        ledger = PodTracking(job, census)
        if is_deleting(job) or verdict_on(job, ledger, census, now) is not None:
            return
        if key not in self._streaks:
            self._streaks[key] = staffing.Streak()
            succeeded = census.pods(lambda pod: pod.phase == "Succeeded")
            self._streaks[key].note(succeeded, census.pods(lambda pod: pod.phase == "Failed"))
        self._streaks[key].note(ledger.successes, ledger.failures)
        create, dismiss, recheck = staffing.plan(job, ledger, census, self._streaks[key].not_before, now)
        await self.perform(key, [Recheck(recheck)] if recheck else [])
        await self.perform_together(key, [[release(pod), *self.deletion(job, pod)] for pod in dismiss])
        await self.create_pods(job, create)

    async def _account(self, job: Job, census: PodCounts[int]) -> None:
        key = key_of(job)
        now = self.env.clock.now()
        ledger = PodTracking(job, census)
        streak = self._streaks.get(key)
        if streak:
            streak.note(ledger.successes, ledger.failures)
        verdict = verdict_on(job, ledger, census, now)
        status = status_of(job, ledger, census, verdict, now)
        # The ledger adds to the status that it read, so this write must fail if that has changed.
        await self.perform(key, [*set_status(JOBS, job, status), *news(job, status)])
        plans = [[release(pod)] for pod in ledger.to_release]
        if verdict is not None:
            spared = verdict.kind == SUCCESS  # what is cut short by a success has not failed
            active = census.pods(lambda pod: pod.active)
            plans += [[*([release(pod)] if spared else []), *self.deletion(job, pod)] for pod in active]
        elif (deadline := deadline_of(job)) is not None:
            plans.append([Recheck(deadline)])
        await self.perform_together(key, plans)


class AbandonedJobPods(Controller["Pod"]):
    component = "job-controller"
    kind = PODS

    async def start(self) -> None:
        self._jobs = await self.view(JOBS)
        await super().start()
        self.follow(self._jobs, self._job_changed)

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
                self.wake(key_of(pod))


def _is_counted_by(job: Job | None, pod: Pod) -> bool:
    if job is None or not is_controlled_by(pod, job):
        return False
    return not _is_ours(job) or not (has_ended(job) or is_deleting(job))


class JobExpiry(Controller["Job"]):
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
