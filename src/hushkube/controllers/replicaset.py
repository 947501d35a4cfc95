"""ReplicaSets and ReplicationControllers: keep a number of identical pods running."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.conditions import condition, conditions_of, without_condition
from hushkube.api.kinds import REPLICA_SETS, REPLICATION_CONTROLLERS, Kind
from hushkube.api.objects import EMPTY, Object, dig, find_condition, is_deleting, labels_of
from hushkube.api.status import AlreadyExists, ApiError, Conflict
from hushkube.api.values.selectors import Selector, from_labels
from hushkube.controllers.framework.deletion_order import DeletionOrder
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.framework.workload import BURST, WorkloadController, pod_from

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class ReplicaSetPlan(NamedTuple):
    """How many pods to create, and which to delete."""

    create: int
    delete: list[Pod]


class ReplicaCounts(PodCounts[None]):
    """While the set shrinks, these also keep the order in which its pods go."""

    _order: DeletionOrder | None = None

    def update(self, name: str, pod: Pod | None, now: float) -> bool:
        changed = super().update(name, pod, now)
        if self._order and not self._order.update(name, pod if pod and self.state_of(pod).active else None):
            self._order = None
        return changed

    def first_to_go(self, count: int) -> list[Pod]:
        if count >= self.count(lambda pod: pod.active):
            self._order = None
            return list(self.pods(lambda pod: pod.active))
        self._order = self._order or DeletionOrder(self.pods(lambda pod: pod.active))
        return self._order.first(count)


def empty_counts(owner: Object) -> ReplicaCounts:
    """Counts in which a pod's tag says whether it has all of the template's labels."""
    wanted = (dig(owner, "spec", "template", "metadata", "labels") or EMPTY).items()
    min_ready = owner["spec"].get("minReadySeconds", 0)
    return ReplicaCounts(lambda pod: wanted <= labels_of(pod).items(), min_ready=min_ready)


def plan(owner: Object, counts: ReplicaCounts) -> ReplicaSetPlan:
    missing = 0 if is_deleting(owner) else owner["spec"]["replicas"] - counts.count(lambda pod: pod.active)
    if missing >= 0:
        return ReplicaSetPlan(min(missing, BURST), [])
    return ReplicaSetPlan(0, counts.first_to_go(min(-missing, BURST)))


def status_of(owner: Object, counts: PodCounts[None], failure: Object | None) -> Object:
    conditions = without_condition(conditions_of(owner), "ReplicaFailure")
    if failure is not None:  # the first message stays: each names another pod, and a change would wake us again
        conditions.append(find_condition(owner, "ReplicaFailure") or failure)
    return {"replicas": counts.count(lambda pod: pod.active)} | omit_empty(
        fullyLabeledReplicas=counts.count(lambda pod: pod.active and pod.tag),
        readyReplicas=counts.count(lambda pod: pod.active and pod.ready),
        availableReplicas=counts.count(lambda pod: pod.active and pod.available),
        observedGeneration=owner["metadata"].get("generation"),
        conditions=conditions,
    )


class ReplicaSets(WorkloadController[Object]):
    """Keeps the number of each ReplicaSet's active pods at its `replicas`."""

    component = "replicaset-controller"
    kind: Kind[Object] = REPLICA_SETS

    async def sync(self, obj: Object) -> None:
        await self.dependents.claim(obj)
        # The pods are counted anew when either of these changes.
        basis = dig(obj, "spec", "template", "metadata", "labels"), obj["spec"].get("minReadySeconds")
        counts = self.pod_counts(obj, basis, lambda: empty_counts(obj))
        create, delete = plan(obj, counts)
        failure = None
        try:
            if create:
                await self.create_pods(obj, [pod_from(obj, obj["spec"]["template"])] * create)
            await self.delete_pods(obj, delete)
        except ApiError as error:
            if not isinstance(error, Conflict | AlreadyExists) and not error.has_cause("NamespaceTerminating"):
                reason = "FailedCreate" if create else "FailedDelete"
                failure = condition("ReplicaFailure", True, reason, error.message, self.env.clock.now())
            await self.write_status(obj, status_of(obj, counts, failure))
            raise
        await self.write_status(obj, status_of(obj, counts, None))


class ReplicationControllers(ReplicaSets):
    """Does the same for ReplicationControllers, whose selector is a plain map of labels."""

    component = "replication-controller"
    kind = REPLICATION_CONTROLLERS

    def selector_of(self, owner: Object) -> Selector:
        return from_labels(owner["spec"]["selector"])
