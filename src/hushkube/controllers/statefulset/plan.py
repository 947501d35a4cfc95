"""Which of a StatefulSet's pods to make or delete next, and its status."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import Object, dig, labels_of
from hushkube.controllers.framework.history import REVISION_LABEL
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.statuses import tidy
from hushkube.controllers.framework.workload import BURST
from hushkube.controllers.statefulset.identity import ordinal_of, ordinals_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, StatefulSet


class StatefulPodState(NamedTuple):
    revision: str
    wanted: bool
    """Its ordinal is in the set's range."""
    held: bool
    """It is below the partition, and so stays at the current revision."""


class StatefulSetPlan(NamedTuple):
    create: list[int]
    delete: list[Pod]


def first_updated(owner: StatefulSet) -> int:
    return ordinals_of(owner).start + (dig(owner, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)


def blank_census(owner: StatefulSet) -> PodCounts[int]:
    ordinals = ordinals_of(owner)
    partition = first_updated(owner)

    def mark_of(pod: Pod) -> StatefulPodState:
        ordinal = ordinal_of(pod)
        return StatefulPodState(labels_of(pod).get(REVISION_LABEL, ""), ordinal in ordinals, ordinal < partition)

    return PodCounts(mark_of, ordinal_of, owner["spec"].get("minReadySeconds", 0))


def _is_healthy(pod: PodState) -> bool:
    return pod.available and pod.phase == "Running" and not pod.deleting


def plan(owner: StatefulSet, census: PodCounts[int], update: str) -> StatefulSetPlan:
    """`update` names the revision that the pods should reach."""
    ordinals = ordinals_of(owner)
    missing = []
    if census.count(lambda pod: pod.mark.wanted) < len(ordinals):
        missing = list(islice((ordinal for ordinal in ordinals if ordinal not in census.slots), BURST))
    if owner["spec"].get("podManagementPolicy") == "Parallel":
        useless = census.pods(lambda pod: not pod.deleting and (pod.finished or not pod.mark.wanted))
        step = StatefulSetPlan(missing, list(islice(useless, BURST)))
        return step if step.create or step.delete else _roll(owner, census, update)
    return _scale_in_order(census, missing) or _roll(owner, census, update)


def _scale_in_order(census: PodCounts[int], missing: list[int]) -> StatefulSetPlan | None:
    """None once the set has all of its pods, in good health, and no others."""
    ailing = min(census.pods(lambda pod: pod.mark.wanted and not _is_healthy(pod)), key=ordinal_of, default=None)
    if missing and (ailing is None or missing[0] < ordinal_of(ailing)):
        return StatefulSetPlan(missing[:1], [])
    if ailing is not None:
        state = census.state_of(ailing)
        return StatefulSetPlan([], [ailing] if state.finished and not state.deleting else [])
    last = max(census.pods(lambda pod: not pod.mark.wanted), key=ordinal_of, default=None)
    if last is None:
        return None
    state = census.state_of(last)
    blocked = state.deleting or (not _is_healthy(state) and census.count(lambda pod: not _is_healthy(pod)) > 1)
    return StatefulSetPlan([], [] if blocked else [last])


def _roll(owner: StatefulSet, census: PodCounts[int], update: str) -> StatefulSetPlan:
    """Replace the highest outdated pod, once those above it are healthy."""

    def rolls(pod: PodState) -> bool:
        return pod.mark.wanted and not pod.mark.held

    def is_outdated(pod: PodState) -> bool:
        return rolls(pod) and pod.mark.revision != update and not pod.deleting

    if dig(owner, "spec", "updateStrategy", "type") == "OnDelete" or not census.count(is_outdated):
        return StatefulSetPlan([], [])
    highest = max(census.pods(lambda pod: is_outdated(pod) or (rolls(pod) and not _is_healthy(pod))), key=ordinal_of)
    return StatefulSetPlan([], [highest] if is_outdated(census.state_of(highest)) else [])


def status_of(owner: StatefulSet, census: PodCounts[int], current: str, update: str) -> Object:
    replicas = census.count(lambda pod: True)
    ready = census.count(lambda pod: pod.ready and pod.phase == "Running")
    updated = census.count(lambda pod: not pod.deleting and pod.mark.revision == update)
    if owner["spec"]["replicas"] == replicas == ready == updated:
        current = update
    return {
        "replicas": replicas,
        "availableReplicas": census.count(lambda pod: pod.available and pod.phase == "Running"),
        "collisionCount": dig(owner, "status", "collisionCount") or 0,
    } | tidy(
        observedGeneration=owner["metadata"].get("generation"),
        readyReplicas=ready,
        currentReplicas=census.count(lambda pod: not pod.deleting and pod.mark.revision == current),
        updatedReplicas=updated,
        currentRevision=current,
        updateRevision=update,
        conditions=conditions_of(owner),
    )
