"""Whether a Job has succeeded or failed, and the status that says so."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.objects import EMPTY, Object, dig, find_condition, has_condition, parse_time, timestamp
from hushkube.controllers.framework.actions import RecordEvent
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.job.policies import success_rule_met
from hushkube.controllers.job.tracking import PodTracking

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job

SUCCESS = "SuccessCriteriaMet"
FAILURE = "FailureTarget"
_FINAL = {SUCCESS: "Complete", FAILURE: "Failed"}


class JobOutcome(NamedTuple):
    """How a Job ends. `kind` is the interim condition; Complete or Failed follows when every pod has stopped."""

    kind: str
    reason: str
    message: str


def deadline_of(job: Job) -> float | None:
    started = dig(job, "status", "startTime")
    seconds = job["spec"].get("activeDeadlineSeconds")
    if started is None or seconds is None or job["spec"].get("suspend") or has_condition(job, "Suspended"):
        return None
    return parse_time(started) + seconds


def outcome_of(job: Job, tracking: PodTracking, counts: PodCounts[int], now: float) -> JobOutcome | None:
    for kind in _FINAL:
        if has_condition(job, kind):
            said = find_condition(job, kind) or EMPTY
            return JobOutcome(kind, said.get("reason", ""), said.get("message", ""))
    failure = _failure(job, tracking, counts, now)
    if failure:
        return JobOutcome(FAILURE, *failure)
    rule = success_rule_met(job, tracking.completed)
    if rule is not None:
        return JobOutcome(SUCCESS, "SuccessPolicy", f"Matched rules at index {rule}")
    if tracking.total("succeeded") >= job["spec"].get("completions", 1) and not counts.count(lambda pod: pod.active):
        return JobOutcome(SUCCESS, "CompletionsReached", "Reached expected number of succeeded pods")
    return None


def _failure(job: Job, tracking: PodTracking, counts: PodCounts[int], now: float) -> tuple[str, str] | None:
    spec = job["spec"]
    failed_indexes = len(tracking.failed_indexes)
    restarts = sum(pod.tag.restarts * count for pod, count in counts.sizes() if not pod.finished)
    restarting = dig(spec, "template", "spec", "restartPolicy") == "OnFailure"
    if tracking.fail_job_message:
        return "PodFailurePolicy", tracking.fail_job_message
    if tracking.total("failed") > spec["backoffLimit"] or (restarting and restarts >= max(spec["backoffLimit"], 1)):
        return "BackoffLimitExceeded", "Job has reached the specified backoff limit"
    deadline = deadline_of(job)
    if deadline is not None and now >= deadline:
        return "DeadlineExceeded", "Job was active longer than specified deadline"
    if failed_indexes > spec.get("maxFailedIndexes", failed_indexes):
        return "MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes"
    if failed_indexes and failed_indexes + len(tracking.completed) >= spec["completions"]:
        return "FailedIndexes", "Job has failed indexes"
    return None


def status_of(
    job: Job, tracking: PodTracking, counts: PodCounts[int], outcome: JobOutcome | None, now: float
) -> dict[str, Any]:
    conditions = conditions_of(job)
    suspended = job["spec"].get("suspend", False)
    started = dig(job, "status", "startTime") or (None if suspended else timestamp(now))
    completed = None

    def with_job_condition(kind: str, status: bool, reason: str, message: str) -> list[Object]:
        if has_condition(job, kind, str(status)):
            return conditions
        return with_condition(conditions, condition(kind, status, reason, message, now, "lastProbeTime"))

    if outcome is not None:
        conditions = with_job_condition(outcome.kind, True, outcome.reason, outcome.message)
        if not counts.count(lambda pod: pod.tag.tracked or not pod.finished):
            conditions = with_job_condition(_FINAL[outcome.kind], True, outcome.reason, outcome.message)
            completed = timestamp(now) if outcome.kind == SUCCESS else None
        started = started or timestamp(now)
    elif suspended:
        conditions = with_job_condition("Suspended", True, "JobSuspended", "Job suspended")
    elif has_condition(job, "Suspended"):
        conditions = with_job_condition("Suspended", False, "JobResumed", "Job resumed")
        started = timestamp(now)
    status = {
        "ready": counts.count(lambda pod: pod.active and pod.ready),
        "terminating": counts.count(lambda pod: pod.deleting and not pod.finished),
        "uncountedTerminatedPods": omit_empty(**tracking.uncounted),
    }
    if "backoffLimitPerIndex" in job["spec"]:
        status["failedIndexes"] = str(tracking.failed_indexes)
    return status | omit_empty(
        active=counts.count(lambda pod: pod.active),
        conditions=conditions,
        startTime=started,
        completionTime=completed,
        completedIndexes=str(tracking.completed),
        **tracking.counted,
    )


def events_for(job: Job, status: Object) -> Iterator[RecordEvent]:
    """An event for each condition that changes with this status."""
    for said in status.get("conditions", ()):
        if not has_condition(job, said["type"], said["status"]):
            match said["type"], said["status"]:
                case "Complete", _:
                    yield RecordEvent(job, "Normal", "Completed", "Job completed")
                case "Failed", _:
                    yield RecordEvent(job, "Warning", said.get("reason", "Failed"), said.get("message", ""))
                case "Suspended", "True":
                    yield RecordEvent(job, "Normal", "Suspended", "Job suspended")
                case "Suspended", _:
                    yield RecordEvent(job, "Normal", "Resumed", "Job resumed")
