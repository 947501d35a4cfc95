"""CronJobs: one Job for each time on a schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING

from hushkube.api.kinds import CRON_JOBS, JOBS
from hushkube.api.objects import (
    EMPTY,
    Object,
    annotations_of,
    controller_of,
    dig,
    has_condition,
    is_deleting,
    key_of,
    parse_time,
    timestamp,
)
from hushkube.controllers.framework.actions import (
    Action,
    Create,
    Delete,
    Recheck,
    RecordEvent,
    WriteWithEvents,
    set_status,
)
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.controller_ref import controlled_by, controller_key, reference_to
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.job.pods import has_ended

if TYPE_CHECKING:
    from hushkube.api.generated.types import CronJob, Job

SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def _zone_of(cron_job: CronJob) -> tzinfo:
    from hushkube.api.values.cron import time_zone

    return time_zone(cron_job["spec"]["timeZone"]) if "timeZone" in cron_job["spec"] else UTC


def times_around(cron_job: CronJob, since: float, now: float) -> tuple[float | None, float | None]:
    """The latest scheduled time after `since` and up to now, and the next one to come."""
    from hushkube.api.values.cron import parse_schedule

    spec = cron_job["spec"]
    schedule = parse_schedule(spec["schedule"])
    if isinstance(schedule, int):
        last = since + max(now - since, 0) // schedule * schedule
        return last if last > since else None, last + schedule
    zone = _zone_of(cron_job)
    return schedule.latest(since, now, zone), schedule.next_after(now, zone)


def plan(cron_job: CronJob, jobs: Sequence[Job], now: float) -> Iterator[Action]:
    spec: Object = cron_job["spec"]
    status: Object = cron_job.get("status", EMPTY)
    listed = {reference.get("uid") for reference in status.get("active", ())}
    ours = [job for job in jobs if SCHEDULED_FOR in annotations_of(job) or job["metadata"]["uid"] in listed]
    active = [job for job in ours if not has_ended(job)]
    last = max(filter(None, (status.get("lastScheduleTime"), *map(_scheduled_for, ours))), default=None)
    successes = (dig(job, "status", "completionTime") for job in jobs if has_condition(job, "Complete"))
    last_success = max(filter(None, (status.get("lastSuccessfulTime"), *successes)), default=None)
    due, upcoming = _next_runs(cron_job, jobs, last, now)
    # Jobs that are replaced leave the status first, or they would seem to have gone missing.
    staying = () if due is not None and spec.get("concurrencyPolicy") == "Replace" else active
    wanted = omit_empty(active=_references(cron_job, staying), lastScheduleTime=last, lastSuccessfulTime=last_success)
    yield from set_status(CRON_JOBS, cron_job, wanted)
    yield from _finished_job_events(cron_job, jobs)

    if upcoming is not None:
        yield Recheck(upcoming)
    if due is not None:
        yield from _start(cron_job, due, active)

    for ending, limit in (("Complete", "successfulJobsHistoryLimit"), ("Failed", "failedJobsHistoryLimit")):
        ended = [job for job in jobs if has_condition(job, ending) and not is_deleting(job)]
        ended.sort(key=lambda job: (dig(job, "status", "startTime") or "", key_of(job)), reverse=True)
        yield from (_deletion(cron_job, job) for job in ended[spec.get(limit, len(ended)) :])


def _next_runs(
    cron_job: CronJob, jobs: Sequence[Job], last: str | None, now: float
) -> tuple[float | None, float | None]:
    """The scheduled time whose Job is to start now, and the next one to come."""
    spec = cron_job["spec"]
    if is_deleting(cron_job) or spec.get("suspend"):
        return None, None
    due, upcoming = times_around(cron_job, parse_time(last or cron_job["metadata"]["creationTimestamp"]), now)
    if due is None or now - due >= spec.get("startingDeadlineSeconds", now) + 1:
        return None, upcoming
    name = _job_name(cron_job, due)
    is_taken = any(job["metadata"]["name"] == name for job in jobs)
    return None if is_taken else due, upcoming


def _job_name(cron_job: CronJob, due: float) -> str:
    """A name serves for one minute."""
    return f"{cron_job['metadata']['name']}-{int(due) // 60}"


def _scheduled_for(job: Job) -> str | None:
    try:
        return timestamp(parse_time(annotations_of(job)[SCHEDULED_FOR]))
    except (KeyError, ValueError):
        return None


def _references(cron_job: CronJob, active: Sequence[Job]) -> list[Object]:
    """Those that are listed already keep their resourceVersion."""
    known = {reference.get("uid"): reference for reference in dig(cron_job, "status", "active") or ()}
    return [
        known.get(job["metadata"]["uid"])
        or {"apiVersion": "batch/v1", "kind": "Job"}
        | {field: dig(job, "metadata", field) for field in ("namespace", "name", "uid", "resourceVersion")}
        for job in sorted(active, key=key_of)
    ]


def _finished_job_events(cron_job: CronJob, jobs: Sequence[Job]) -> Iterator[RecordEvent]:
    """An event for each Job that the status lists as active, and that has finished or is gone."""
    by_uid = {job["metadata"]["uid"]: job for job in jobs}
    for reference in dig(cron_job, "status", "active") or ():
        job = by_uid.get(reference.get("uid"))
        name = reference.get("name")
        if job is None:
            yield RecordEvent(cron_job, "Normal", "MissingJob", f"Active job went missing: {name}")
        elif has_ended(job):
            ending = "Complete" if has_condition(job, "Complete") else "Failed"
            yield RecordEvent(cron_job, "Normal", "SawCompletedJob", f"Saw completed job: {name}, condition: {ending}")


def _start(cron_job: CronJob, due: float, active: Sequence[Job]) -> Iterator[Action]:
    name = _job_name(cron_job, due)
    policy = cron_job["spec"].get("concurrencyPolicy")
    if active and policy == "Forbid":
        why = "Not starting job because prior execution is running and concurrency policy is Forbid"
        yield RecordEvent(cron_job, "Normal", "JobAlreadyActive", why)
        return
    if policy == "Replace":
        yield from (_deletion(cron_job, job) for job in active)
    template = cron_job["spec"]["jobTemplate"]
    local_time = datetime.fromtimestamp(due, _zone_of(cron_job)).isoformat().replace("+00:00", "Z")
    metadata = omit_empty(
        name=name,
        namespace=cron_job["metadata"]["namespace"],
        labels=dig(template, "metadata", "labels"),
        annotations={**(dig(template, "metadata", "annotations") or EMPTY), SCHEDULED_FOR: local_time},
        ownerReferences=[reference_to(cron_job)],
    )
    yield WriteWithEvents(
        Create(JOBS, {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}),
        RecordEvent(cron_job, "Normal", "SuccessfulCreate", f"Created job {name}"),
        RecordEvent(cron_job, "Warning", "FailedCreate", "Error creating job: "),
    )


def _deletion(cron_job: CronJob, job: Job) -> WriteWithEvents:
    done = RecordEvent(cron_job, "Normal", "SuccessfulDelete", f"Deleted job {job['metadata']['name']}")
    return WriteWithEvents(
        Delete(JOBS, job), done, RecordEvent(cron_job, "Warning", "FailedDelete", "Error deleting job: ")
    )


class CronJobs(Controller["CronJob"]):
    """Creates each CronJob's Jobs on schedule, and deletes those beyond its history limits."""

    component = "cronjob-controller"
    kind = CRON_JOBS

    async def start(self) -> None:
        self._jobs = await self.informer(JOBS)
        await super().start()
        self.subscribe(self._jobs, self._job_changed)

    def plan(self, obj: CronJob) -> Iterator[Action]:
        return plan(obj, controlled_by(self._jobs, obj), self.env.clock.now())

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and new and has_ended(old) == has_ended(new) and controller_of(old) == controller_of(new):
            return
        for job in filter(None, (old, new)):
            key = controller_key(job, CRON_JOBS)
            if key:
                self.enqueue(key)
