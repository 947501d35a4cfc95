"""Whether a Job has succeeded or failed, and the status that says so."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.objects import EMPTY, Object, dig, find_condition, has_condition, parse_time, timestamp
from hushkube.controllers.framework.actions import RecordEvent
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.statuses import tidy
from hushkube.controllers.job.policies import success_rule_met
from hushkube.controllers.job.tracking import PodTracking

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job

SUCCESS = "SuccessCriteriaMet"
FAILURE = "FailureTarget"
_FINAL = {SUCCESS: "Complete", FAILURE: "Failed"}


class JobOutcome(NamedTuple):
    """It is first given as one of these conditions. The final one follows when every pod has stopped."""

    kind: str
    reason: str
    message: str


def deadline_of(job: Job) -> float | None:
    started = dig(job, "status", "startTime")
    seconds = job["spec"].get("activeDeadlineSeconds")
    if started is None or seconds is None or job["spec"].get("suspend") or has_condition(job, "Suspended"):
        return None
    return parse_time(started) + seconds


def verdict_on(job: Job, ledger: PodTracking, census: PodCounts[int], now: float) -> JobOutcome | None:
    for kind in _FINAL:
        if has_condition(job, kind):
            said = find_condition(job, kind) or EMPTY
            return JobOutcome(kind, said.get("reason", ""), said.get("message", ""))
    failure = _failure(job, ledger, census, now)
    if failure:
        return JobOutcome(FAILURE, *failure)
    rule = success_rule_met(job, ledger.completed)
    if rule is not None:
        return JobOutcome(SUCCESS, "SuccessPolicy", f"Matched rules at index {rule}")
    if ledger.total("succeeded") >= job["spec"].get("completions", 1) and not census.count(lambda pod: pod.active):
        return JobOutcome(SUCCESS, "CompletionsReached", "Reached expected number of succeeded pods")
    return None


def _failure(job: Job, ledger: PodTracking, census: PodCounts[int], now: float) -> tuple[str, str] | None:
    spec = job["spec"]
    failed_indexes = len(ledger.failed_indexes)
    restarts = sum(pod.mark.restarts * count for pod, count in census.sizes() if not pod.finished)
    restarting = dig(spec, "template", "spec", "restartPolicy") == "OnFailure"
    if ledger.fatal:
        return "PodFailurePolicy", ledger.fatal
    if ledger.total("failed") > spec["backoffLimit"] or (restarting and restarts >= max(spec["backoffLimit"], 1)):
        return "BackoffLimitExceeded", "Job has reached the specified backoff limit"
    deadline = deadline_of(job)
    if deadline is not None and now >= deadline:
        return "DeadlineExceeded", "Job was active longer than specified deadline"
    if failed_indexes > spec.get("maxFailedIndexes", failed_indexes):
        return "MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes"
    if failed_indexes and failed_indexes + len(ledger.completed) >= spec["completions"]:
        return "FailedIndexes", "Job has failed indexes"
    return None


def status_of(
    job: Job, ledger: PodTracking, census: PodCounts[int], verdict: JobOutcome | None, now: float
) -> dict[str, Any]:
    conditions = conditions_of(job)
    suspended = job["spec"].get("suspend", False)
    started = dig(job, "status", "startTime") or (None if suspended else timestamp(now))
    completed = None

    def say(kind: str, status: bool, reason: str, message: str) -> list[Object]:
        if has_condition(job, kind, str(status)):
            return conditions
        return with_condition(conditions, condition(kind, status, reason, message, now, "lastProbeTime"))

    if verdict is not None:
        conditions = say(verdict.kind, True, *verdict[1:])
        if not census.count(lambda pod: pod.mark.tracked or not pod.finished):
            conditions = say(_FINAL[verdict.kind], True, *verdict[1:])
            completed = timestamp(now) if verdict.kind == SUCCESS else None
        started = started or timestamp(now)
    elif suspended:
        conditions = say("Suspended", True, "JobSuspended", "Job suspended")
    elif has_condition(job, "Suspended"):
        conditions = say("Suspended", False, "JobResumed", "Job resumed")
        started = timestamp(now)
    status = {
        "ready": census.count(lambda pod: pod.active and pod.ready),
        "terminating": census.count(lambda pod: pod.deleting and not pod.finished),
        "uncountedTerminatedPods": tidy(**ledger.uncounted),
    }
    if "backoffLimitPerIndex" in job["spec"]:
        status["failedIndexes"] = str(ledger.failed_indexes)
    return status | tidy(
        active=census.count(lambda pod: pod.active),
        conditions=conditions,
        startTime=started,
        completionTime=completed,
        completedIndexes=str(ledger.completed),
        **ledger.counted,
    )


def news(job: Job, status: Object) -> Iterator[RecordEvent]:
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
