"""What one round decides from the metrics, and the status and events that tell of it. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from hushkube.api.conditions import condition, conditions_of, replacing
from hushkube.api.objects import Object, find_condition, timestamp
from hushkube.client.events import Severity
from hushkube.controllers.framework.actions import RecordEvent
from hushkube.controllers.podautoscaler.behavior import History, limited, stabilized
from hushkube.controllers.podautoscaler.sources import Measured, Unmeasured

ABLE = "AbleToScale"
ACTIVE = "ScalingActive"
LIMITED = "ScalingLimited"


class Resize(NamedTuple):
    """The replicas that the target should have, and why, if that is a change."""

    replicas: int
    why: str = ""


class Round:
    """Gathers the status and the events of one look at a HorizontalPodAutoscaler."""

    def __init__(self, autoscaler: Object, now: float) -> None:
        self.autoscaler = autoscaler
        self.now = now
        self.status: dict[str, Any] = {}
        """The fields that this round has found out, apart from the conditions."""
        self.events: list[RecordEvent] = []
        self._conditions = {each["type"]: each for each in conditions_of(autoscaler)}

    def changes(self) -> Object:
        """The fields of the status that differ from the stored ones, in which an empty one may be left out."""
        stored = self.autoscaler["status"]
        status = {**self.status, "conditions": list(self._conditions.values())}
        return {name: value for name, value in status.items() if (value or None) != (stored.get(name) or None)}

    def set_condition(self, kind: str, holds: bool, reason: str, message: str) -> None:
        new = condition(kind, holds, reason, message, self.now)
        self._conditions[kind] = replacing(find_condition(self.autoscaler, kind), new)

    def record(self, severity: Severity, reason: str, message: str) -> None:
        self.events.append(RecordEvent(self.autoscaler, severity, reason, message))

    def conclude(self, resize: Resize, current: int) -> None:
        """The target has the size that was decided on."""
        self.status["desiredReplicas"] = resize.replicas
        if resize.replicas != current:
            message = f"the HPA controller was able to update the target scale to {resize.replicas}"
            self.set_condition(ABLE, True, "SucceededRescale", message)
            self.record("Normal", "SuccessfulRescale", f"New size: {resize.replicas}; reason: {resize.why}")
            self.status["lastScaleTime"] = timestamp(self.now)


def without_metrics(round_: Round, current: int) -> Resize | None:
    """The size for a target that is outside the autoscaler's range. None if the metrics are to decide."""
    spec = round_.autoscaler["spec"]
    if current == 0:
        message = "scaling is disabled since the replica count of the target is zero"
        round_.set_condition(ACTIVE, False, "ScalingDisabled", message)
        return Resize(0)
    if current > spec["maxReplicas"]:
        return Resize(spec["maxReplicas"], "Current number of replicas above Spec.MaxReplicas")
    if current < spec["minReplicas"]:
        return Resize(spec["minReplicas"], "Current number of replicas below Spec.MinReplicas")
    return None


def by_metrics(
    round_: Round, results: Sequence[Measured | Unmeasured], history: History, current: int
) -> Resize | None:
    """The metric that calls for most decides. While one cannot be read, the others may only scale up."""
    failures = [each for each in results if isinstance(each, Unmeasured)]
    best = max((each for each in results if isinstance(each, Measured)), key=lambda each: each.replicas, default=None)
    round_.status["currentMetrics"] = [each.status if isinstance(each, Measured) else {"type": ""} for each in results]
    for failure in failures:
        round_.record("Warning", failure.reason, failure.message)
    if best is None or (failures and best.replicas < current):
        first = failures[0]
        message = f"the HPA was unable to compute the replica count: {first.message}"
        round_.set_condition(ACTIVE, False, first.reason, message)
        summary = f"invalid metrics ({len(failures)} invalid out of {len(results)}), first error is: {first.summary}"
        round_.record("Warning", "FailedComputeMetricsReplicas", summary)
        return None
    message = f"the HPA was able to successfully calculate a replica count from {best.name}"
    round_.set_condition(ACTIVE, True, "ValidMetricFound", message)
    spec = round_.autoscaler["spec"]
    steady = stabilized(spec, history, current, best.replicas, round_.now)
    history.recommend(best.replicas, round_.now)
    round_.set_condition(ABLE, True, steady.reason, steady.message)
    allowed = limited(spec, history, current, steady.replicas, round_.now)
    round_.set_condition(LIMITED, allowed.replicas != steady.replicas, allowed.reason, allowed.message)
    if best.replicas == current:
        return Resize(allowed.replicas)
    why = f"{best.name} above target" if best.replicas > current else "All metrics below target"
    return Resize(allowed.replicas, why)
