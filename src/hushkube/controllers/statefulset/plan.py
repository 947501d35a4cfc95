"""Which of a StatefulSet's pods to make or delete next, and its status."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.conditions import conditions_of
from hushkube.api.objects import Object, dig, labels_of
from hushkube.controllers.framework.history import REVISION_LABEL
from hushkube.controllers.framework.pod_counts import PodCounts, PodState
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.framework.workload import BURST
from hushkube.controllers.statefulset.identity import ordinal_of, ordinals_of
from hushkube.controllers.statefulset.ordered_counts import OrderedPodCounts

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, StatefulSet


class StatefulPodState(NamedTuple):
    """What a StatefulSet counts its pods by, beside their phase and readiness."""

    revision: str
    wanted: bool
    """Its ordinal is in the set's range."""
    below_partition: bool
    """It is below the partition, and so stays at the current revision."""


class StatefulSetPlan(NamedTuple):
    """The ordinals for which to create a pod, and the pods to delete."""

    create: list[int]
    delete: list[Pod]


def first_updated(owner: StatefulSet) -> int:
    return ordinals_of(owner).start + (dig(owner, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)


def empty_counts(owner: StatefulSet) -> OrderedPodCounts:
    ordinals = ordinals_of(owner)
    partition = first_updated(owner)

    def tag_of(pod: Pod) -> StatefulPodState:
        ordinal = ordinal_of(pod)
        return StatefulPodState(labels_of(pod).get(REVISION_LABEL, ""), ordinal in ordinals, ordinal < partition)

    return OrderedPodCounts(tag_of, owner["spec"].get("minReadySeconds", 0))


def _is_healthy(pod: PodState) -> bool:
    return pod.available and pod.phase == "Running" and not pod.deleting


def plan(owner: StatefulSet, counts: OrderedPodCounts, update: str) -> StatefulSetPlan:
    """`update` names the revision that the pods should reach."""
    ordinals = ordinals_of(owner)
    missing = counts.vacant(ordinals) if counts.count(lambda pod: pod.tag.wanted) < len(ordinals) else ()
    if owner["spec"].get("podManagementPolicy") == "Parallel":
        condemned = counts.pods(lambda pod: not pod.deleting and (pod.finished or not pod.tag.wanted))
        step = StatefulSetPlan(list(islice(missing, BURST)), list(islice(condemned, BURST)))
        return step if step.create or step.delete else _rolling_update(owner, counts, update)
    return _scale_in_order(counts, list(islice(missing, 1))) or _rolling_update(owner, counts, update)


def _scale_in_order(counts: OrderedPodCounts, missing: list[int]) -> StatefulSetPlan | None:
    """None once the set has all of its pods, in good health, and no others."""
    unhealthy = counts.lowest(lambda pod: pod.tag.wanted and not _is_healthy(pod))
    if missing and (unhealthy is None or missing[0] < ordinal_of(unhealthy)):
        return StatefulSetPlan(missing[:1], [])
    if unhealthy is not None:
        state = counts.state_of(unhealthy)
        return StatefulSetPlan([], [unhealthy] if state.finished and not state.deleting else [])
    last = counts.highest(lambda pod: not pod.tag.wanted)
    if last is None:
        return None
    state = counts.state_of(last)
    blocked = state.deleting or (not _is_healthy(state) and counts.count(lambda pod: not _is_healthy(pod)) > 1)
    return StatefulSetPlan([], [] if blocked else [last])


def _rolling_update(owner: StatefulSet, counts: OrderedPodCounts, update: str) -> StatefulSetPlan:
    """Replace the highest outdated pod, once those above it are healthy."""

    def rolls(pod: PodState) -> bool:
        return pod.tag.wanted and not pod.tag.below_partition

    def is_outdated(pod: PodState) -> bool:
        return rolls(pod) and pod.tag.revision != update and not pod.deleting

    if dig(owner, "spec", "updateStrategy", "type") == "OnDelete" or not counts.count(is_outdated):
        return StatefulSetPlan([], [])
    highest = counts.highest(lambda pod: is_outdated(pod) or (rolls(pod) and not _is_healthy(pod)))
    return StatefulSetPlan([], [highest] if highest and is_outdated(counts.state_of(highest)) else [])


def status_of(owner: StatefulSet, counts: PodCounts[int], current: str, update: str) -> Object:
    replicas = counts.count(lambda pod: True)
    ready = counts.count(lambda pod: pod.ready and pod.phase == "Running")
    updated = counts.count(lambda pod: not pod.deleting and pod.tag.revision == update)
    if owner["spec"]["replicas"] == replicas == ready == updated:
        current = update
    return {
        "replicas": replicas,
        "availableReplicas": counts.count(lambda pod: pod.available and pod.phase == "Running"),
        "collisionCount": dig(owner, "status", "collisionCount") or 0,
    } | omit_empty(
        observedGeneration=owner["metadata"].get("generation"),
        readyReplicas=ready,
        currentReplicas=counts.count(lambda pod: not pod.deleting and pod.tag.revision == current),
        updatedReplicas=updated,
        currentRevision=current,
        updateRevision=update,
        conditions=conditions_of(owner),
    )
