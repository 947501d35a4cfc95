"""A Deployment's counts and conditions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hushkube.api.conditions import condition, conditions_of, with_condition, without_condition
from hushkube.api.objects import EMPTY, Object, dig, find_condition, parse_time
from hushkube.controllers.deployment.replica_sets import size_of
from hushkube.controllers.deployment.sizes import RolloutBounds
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, ReplicaSet

_NO_DEADLINE = 2**31 - 1
_COMPLETE = "NewReplicaSetAvailable"
_TIMED_OUT = "ProgressDeadlineExceeded"
_PAUSED = "DeploymentPaused"


def counts_of(new: ReplicaSet | None, sets: Sequence[ReplicaSet]) -> dict[str, Any]:
    def total(field: str) -> int:
        return sum(dig(each, "status", field) or 0 for each in sets)

    available = total("availableReplicas")
    return omit_empty(
        replicas=total("replicas"),
        updatedReplicas=size_of(new).present,
        readyReplicas=total("readyReplicas"),
        availableReplicas=available,
        unavailableReplicas=max(sum(each["spec"]["replicas"] for each in sets) - available, 0),
    )


def is_complete(deployment: Deployment, counts: Object) -> bool:
    fields = ("replicas", "updatedReplicas", "availableReplicas")
    return all(counts.get(field, 0) == deployment["spec"]["replicas"] for field in fields)


def deadline_of(deployment: Deployment, status: Object) -> float | None:
    """When the rollout will have been stuck for too long."""
    seconds = deployment["spec"].get("progressDeadlineSeconds", _NO_DEADLINE)
    progress = find_condition({"status": status}, "Progressing") or EMPTY
    if seconds == _NO_DEADLINE or progress.get("reason") in (_COMPLETE, _TIMED_OUT, _PAUSED):
        return None
    since = progress.get("lastUpdateTime")  # rounded down to the second
    return parse_time(since) + seconds + 1 if since else None


def _is_past_deadline(deployment: Deployment, now: float) -> bool:
    deadline = deadline_of(deployment, deployment.get("status", EMPTY))
    return deadline is not None and now >= deadline


def status_of(
    deployment: Deployment, new: ReplicaSet | None, sets: Sequence[ReplicaSet], *, created: bool, now: float
) -> dict[str, Any]:
    """`created` says that the new set has just been made."""
    counts = counts_of(new, sets)
    bounds = RolloutBounds.of(deployment)
    enough = counts.get("availableReplicas", 0) >= bounds.replicas - bounds.unavailable
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    message = f"Deployment {'has' if enough else 'does not have'} minimum availability."
    conditions = _set_if_changed(conditions_of(deployment), _condition("Available", enough, reason, message, now))
    progress = _progress(deployment, new, counts, created)
    if deployment["spec"].get("progressDeadlineSeconds", _NO_DEADLINE) == _NO_DEADLINE:
        conditions = without_condition(conditions, "Progressing")
    elif progress:
        conditions = with_condition(conditions, _condition("Progressing", *progress, now))
    elif _is_past_deadline(deployment, now):
        message = f"{_subject(deployment, new)} has timed out progressing."
        conditions = _set_if_changed(conditions, _condition("Progressing", False, _TIMED_OUT, message, now))
    failures = (find_condition(each, "ReplicaFailure") for each in (new or EMPTY, *sets))
    failure = next(filter(None, failures), None)
    if failure:
        conditions = _set_if_changed(conditions, {**failure, "lastUpdateTime": failure.get("lastTransitionTime")})
    else:
        conditions = without_condition(conditions, "ReplicaFailure")
    return counts | {"observedGeneration": deployment["metadata"]["generation"], "conditions": conditions}


def status_after_refusal(deployment: Deployment, why: str, now: float) -> Object:
    """When the new set cannot be created."""
    refused = _condition("Progressing", False, "ReplicaSetCreateError", f"Failed to create new replica set: {why}", now)
    return {**deployment.get("status", EMPTY), "conditions": _set_if_changed(conditions_of(deployment), refused)}


def _progress(
    deployment: Deployment, new: ReplicaSet | None, counts: Object, created: bool
) -> tuple[bool | str, str, str] | None:
    """The Progressing condition's status, reason and message, if they change."""
    said = find_condition(deployment, "Progressing") or EMPTY
    subject = _subject(deployment, new)
    reason = said.get("reason")
    if deployment["spec"].get("paused"):
        return None if reason in (_PAUSED, _TIMED_OUT) else ("Unknown", _PAUSED, "Deployment is paused")
    if new is not None and is_complete(deployment, counts):
        message = f"{subject} has successfully progressed."
        return None if said.get("message") == message else (True, _COMPLETE, message)
    if new is not None and created:
        return True, "NewReplicaSetCreated", f'Created new replica set "{new["metadata"]["name"]}"'
    if reason == _PAUSED:
        return "Unknown", "DeploymentResumed", "Deployment is resumed"
    if reason == _COMPLETE:  # scaling, or losing a pod, is no new rollout
        same_set = said.get("message", "").startswith(subject)
        rolling = not same_set or counts.get("replicas") != counts.get("updatedReplicas")
        return (True, "ReplicaSetUpdated", f"{subject} is progressing.") if rolling else None
    if _has_advanced(deployment.get("status", EMPTY), counts):
        return True, "ReplicaSetUpdated", f"{subject} is progressing."
    if new is not None and not said:
        return True, "FoundNewReplicaSet", f'Found new replica set "{new["metadata"]["name"]}"'
    return None


def _has_advanced(before: Object, after: Object) -> bool:
    def old_pods(counts: Object) -> int:
        return int(counts.get("replicas", 0) - counts.get("updatedReplicas", 0))

    rising = ("updatedReplicas", "readyReplicas", "availableReplicas")
    return old_pods(after) < old_pods(before) or any(after.get(name, 0) > before.get(name, 0) for name in rising)


def _subject(deployment: Deployment, new: ReplicaSet | None) -> str:
    return f'{"ReplicaSet" if new else "Deployment"} "{(new or deployment)["metadata"]["name"]}"'


def _condition(kind: str, status: bool | str, reason: str, message: str, now: float) -> Object:
    return condition(kind, status, reason, message, now, "lastUpdateTime")


def _set_if_changed(conditions: list[Object], new: Object) -> list[Object]:
    """Leaves a condition alone that has the same status for the same reason."""
    same = any(all(each.get(name) == new.get(name) for name in ("type", "status", "reason")) for each in conditions)
    return conditions if same else with_condition(conditions, new)
