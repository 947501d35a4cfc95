"""The next step of a Deployment's rollout."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.kinds import DEPLOYMENTS, REPLICA_SETS
from hushkube.api.objects import annotations_of, dig, is_deleting, with_fields, with_metadata
from hushkube.controllers.deployment import replica_sets as sets
from hushkube.controllers.deployment.replica_sets import DESIRED_REPLICAS, REVISION, number_in, size_of
from hushkube.controllers.deployment.sizes import RolloutBounds, in_proportion, next_new_size, next_old_sizes
from hushkube.controllers.deployment.status import deadline_of, is_complete, status_of
from hushkube.controllers.framework.actions import Action, Create, Delete, Recheck, RecordEvent, Update, WriteWithEvents
from hushkube.controllers.framework.history import name_for
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, ReplicaSet


class Lookups(NamedTuple):
    """What the plan may need to look up in the informers' caches."""

    name_is_taken: Callable[[str], object]
    has_live_pods: Callable[[ReplicaSet], bool]


class RolloutSets(NamedTuple):
    """A Deployment's ReplicaSets, as they are or as they should be after the next step."""

    new: ReplicaSet | None
    """The set with the Deployment's template."""
    old: list[ReplicaSet]
    """The oldest first."""

    @property
    def all(self) -> list[ReplicaSet]:
        return [*self.old, self.new] if self.new else self.old


def plan(deployment: Deployment, owned: Sequence[ReplicaSet], lookups: Lookups, now: float) -> Iterator[Action]:
    by_age = sorted(owned, key=lambda each: (each["metadata"]["creationTimestamp"], number_in(each, REVISION) or 0))
    new = next((each for each in by_age if sets.has_template_of(each, deployment)), None)
    before = RolloutSets(new, [each for each in by_age if each is not new])
    after = before
    collisions = dig(deployment, "status", "collisionCount")
    if not is_deleting(deployment):
        after, collisions = _next_step(deployment, before, lookups)
        yield from _writes(deployment, before, after)
    status = status_of(deployment, after.new, after.all, created=new is None, now=now) | omit_empty(
        collisionCount=collisions
    )
    wanted = with_fields(deployment, status=status)
    if after.new and REVISION in annotations_of(after.new):
        revision = {REVISION: annotations_of(after.new)[REVISION]}
        wanted = with_metadata(wanted, annotations={**annotations_of(deployment), **revision})
    if wanted != deployment:
        yield Update(DEPLOYMENTS, wanted, "status")
    deadline = deadline_of(deployment, status)
    if deadline:
        yield Recheck(deadline)
    if after == before and (is_complete(deployment, status) or deployment["spec"].get("paused")):
        yield from _prune(deployment, after.old)


def _next_step(deployment: Deployment, rollout: RolloutSets, lookups: Lookups) -> tuple[RolloutSets, int | None]:
    """Also returns the count of hash collisions."""
    bounds = RolloutBounds.of(deployment)
    collisions = dig(deployment, "status", "collisionCount")
    revision = max((number_in(each, REVISION) or 0 for each in rollout.old), default=0) + 1
    new = rollout.new and sets.as_newest(rollout.new, deployment, revision)
    old = rollout.old
    active = [each for each in rollout.all if each["spec"]["replicas"]]
    if deployment["spec"].get("paused") or any(
        number_in(each, DESIRED_REPLICAS) not in (None, bounds.replicas) for each in active
    ):
        return _rescaled(RolloutSets(new, old), bounds), collisions
    recreating = dig(deployment, "spec", "strategy", "type") == "Recreate"
    if recreating and not all(_is_empty(each) and not lookups.has_live_pods(each) for each in old):
        return RolloutSets(new, _resized(old, [0] * len(old), bounds)), collisions
    if new is None:
        hashed_name = name_for(deployment, lookups.name_is_taken)
        new = sets.as_newest(sets.new_replica_set(deployment, hashed_name), deployment, revision)
        collisions = hashed_name.collisions
    sizes = [size_of(each) for each in old]
    new = sets.resized(new, next_new_size(bounds, size_of(new), sizes), bounds)
    return RolloutSets(new, _resized(old, next_old_sizes(bounds, size_of(new), sizes), bounds)), collisions


def _rescaled(rollout: RolloutSets, bounds: RolloutBounds) -> RolloutSets:
    """Follow a change of `replicas` without advancing the rollout."""
    current = [size_of(each) for each in rollout.all]
    new = size_of(rollout.new)
    active = [position for position, size in enumerate(current) if size.wanted]
    if len(active) < 2 or new.wanted == new.available == bounds.replicas != 0:
        only = active[-1] if active else len(current) - 1
        sizes = [bounds.replicas if position == only else 0 for position in range(len(current))]
    else:
        sizes = in_proportion(bounds, current)
    resized = _resized(rollout.all, sizes, bounds)
    return RolloutSets(resized[-1], resized[:-1]) if rollout.new else RolloutSets(None, resized)


def _resized(replica_sets: Sequence[ReplicaSet], sizes: Sequence[int], bounds: RolloutBounds) -> list[ReplicaSet]:
    pairs = zip(replica_sets, sizes, strict=True)
    return [sets.resized(each, size, bounds) if size or each["spec"]["replicas"] else each for each, size in pairs]


def _writes(deployment: Deployment, before: RolloutSets, after: RolloutSets) -> Iterator[Action]:
    if before.new and after.new and after.new != before.new:
        yield Update(REPLICA_SETS, after.new)
        yield from _scaling_event(deployment, before.new, after.new)
    elif after.new and not before.new:
        failure = f'Failed to create new replica set "{after.new["metadata"]["name"]}": '
        yield WriteWithEvents(
            Create(REPLICA_SETS, after.new), None, RecordEvent(deployment, "Warning", "ReplicaSetCreateError", failure)
        )
        yield from _scaling_event(deployment, None, after.new)
    for was, becomes in zip(before.old, after.old, strict=True):
        if becomes != was:
            yield Update(REPLICA_SETS, becomes)
            yield from _scaling_event(deployment, was, becomes)


def _scaling_event(deployment: Deployment, was: ReplicaSet | None, becomes: ReplicaSet) -> Iterator[Action]:
    start = size_of(was).wanted
    end = size_of(becomes).wanted
    if start != end:
        message = f"Scaled {'up' if end > start else 'down'} replica set {becomes['metadata']['name']}"
        yield RecordEvent(deployment, "Normal", "ScalingReplicaSet", f"{message} from {start} to {end}")


def _is_empty(replica_set: ReplicaSet) -> bool:
    size = size_of(replica_set)
    return size.wanted == 0 and size.present == 0 and sets.is_observed(replica_set)


def _prune(deployment: Deployment, old: Sequence[ReplicaSet]) -> Iterator[Action]:
    kept = sorted((each for each in old if not is_deleting(each)), key=lambda each: number_in(each, REVISION) or 0)
    excess = max(len(kept) - deployment["spec"].get("revisionHistoryLimit", 10), 0)
    return (Delete(REPLICA_SETS, each, if_unchanged=True) for each in kept[:excess] if _is_empty(each))
