"""The next step of a Deployment's rollout."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.kinds import DEPLOYMENTS, REPLICA_SETS
from hushkube.api.objects import annotations_of, dig, is_deleting, with_fields, with_metadata
from hushkube.controllers.deployment import replica_sets as sets
from hushkube.controllers.deployment.replica_sets import DESIRED, REVISION, noted, size_of
from hushkube.controllers.deployment.sizes import Bounds, grown, in_proportion, shrunk
from hushkube.controllers.deployment.status import deadline_of, is_complete, status_of
from hushkube.controllers.framework.actions import Action, Attempt, Create, Delete, Recheck, RecordEvent, Update
from hushkube.controllers.framework.history import name_for
from hushkube.controllers.framework.statuses import tidy

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, ReplicaSet


class Surroundings(NamedTuple):
    """What the plan may need to ask."""

    name_is_taken: Callable[[str], object]
    has_live_pods: Callable[[ReplicaSet], bool]


class Lineup(NamedTuple):
    new: ReplicaSet | None
    """The set with the Deployment's template."""
    old: list[ReplicaSet]
    """The oldest first."""

    @property
    def all(self) -> list[ReplicaSet]:
        return [*self.old, self.new] if self.new else self.old


def plan(deployment: Deployment, owned: Sequence[ReplicaSet], around: Surroundings, now: float) -> Iterator[Action]:
    by_age = sorted(owned, key=lambda each: (each["metadata"]["creationTimestamp"], noted(each, REVISION) or 0))
    new = next((each for each in by_age if sets.has_template_of(each, deployment)), None)
    before = Lineup(new, [each for each in by_age if each is not new])
    after = before
    collisions = dig(deployment, "status", "collisionCount")
    if not is_deleting(deployment):
        after, collisions = _next_lineup(deployment, before, around)
        yield from _writes(deployment, before, after)
    status = status_of(deployment, after.new, after.all, created=new is None, now=now) | tidy(collisionCount=collisions)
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


def _next_lineup(deployment: Deployment, lineup: Lineup, around: Surroundings) -> tuple[Lineup, int | None]:
    """Also returns the count of hash collisions."""
    bounds = Bounds.of(deployment)
    collisions = dig(deployment, "status", "collisionCount")
    revision = max((noted(each, REVISION) or 0 for each in lineup.old), default=0) + 1
    new = lineup.new and sets.as_newest(lineup.new, deployment, revision)
    old = lineup.old
    active = [each for each in lineup.all if each["spec"]["replicas"]]
    if deployment["spec"].get("paused") or any(noted(each, DESIRED) not in (None, bounds.replicas) for each in active):
        return _rescaled(Lineup(new, old), bounds), collisions
    recreating = dig(deployment, "spec", "strategy", "type") == "Recreate"
    if recreating and not all(_is_empty(each) and not around.has_live_pods(each) for each in old):
        return Lineup(new, _resized(old, [0] * len(old), bounds)), collisions
    if new is None:
        named = name_for(deployment, around.name_is_taken)
        new = sets.as_newest(sets.blank_set(deployment, named), deployment, revision)
        collisions = named.collisions
    sizes = [size_of(each) for each in old]
    new = sets.resized(new, grown(bounds, size_of(new), sizes), bounds)
    return Lineup(new, _resized(old, shrunk(bounds, size_of(new), sizes), bounds)), collisions


def _rescaled(lineup: Lineup, bounds: Bounds) -> Lineup:
    """Follow a change of `replicas` without advancing the rollout."""
    current = [size_of(each) for each in lineup.all]
    new = size_of(lineup.new)
    active = [position for position, size in enumerate(current) if size.wanted]
    if len(active) < 2 or new.wanted == new.available == bounds.replicas != 0:
        only = active[-1] if active else len(current) - 1
        sizes = [bounds.replicas if position == only else 0 for position in range(len(current))]
    else:
        sizes = in_proportion(bounds, current)
    resized = _resized(lineup.all, sizes, bounds)
    return Lineup(resized[-1], resized[:-1]) if lineup.new else Lineup(None, resized)


def _resized(replica_sets: Sequence[ReplicaSet], sizes: Sequence[int], bounds: Bounds) -> list[ReplicaSet]:
    pairs = zip(replica_sets, sizes, strict=True)
    return [sets.resized(each, size, bounds) if size or each["spec"]["replicas"] else each for each, size in pairs]


def _writes(deployment: Deployment, before: Lineup, after: Lineup) -> Iterator[Action]:
    if before.new and after.new and after.new != before.new:
        yield Update(REPLICA_SETS, after.new)
        yield from _scaling_event(deployment, before.new, after.new)
    elif after.new and not before.new:
        failure = f'Failed to create new replica set "{after.new["metadata"]["name"]}": '
        yield Attempt(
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
    return size_of(replica_set)[:2] == (0, 0) and sets.is_observed(replica_set)


def _prune(deployment: Deployment, old: Sequence[ReplicaSet]) -> Iterator[Action]:
    kept = sorted((each for each in old if not is_deleting(each)), key=lambda each: noted(each, REVISION) or 0)
    excess = max(len(kept) - deployment["spec"].get("revisionHistoryLimit", 10), 0)
    return (Delete(REPLICA_SETS, each, if_unchanged=True) for each in kept[:excess] if _is_empty(each))
