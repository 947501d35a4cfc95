"""Carries out a StatefulSet's plan, with the claims that its pods need."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS
from hushkube.api.objects import Key, Object, dig, is_deleting, is_finished, key_of, labels_of
from hushkube.client.protocol import NAME_REUSE_SECONDS
from hushkube.controllers.framework.actions import (
    Action,
    Create,
    Delete,
    Patch,
    RecordEvent,
    Update,
    Write,
    WriteWithEvents,
)
from hushkube.controllers.framework.controller import afterwards
from hushkube.controllers.framework.history import RevisionedWorkload, outdated
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.statefulset import identity
from hushkube.controllers.statefulset.plan import empty_counts, first_updated, plan, status_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim, Pod, StatefulSet


def _with_events(write: Write, owner: Object, verb: str, what: str) -> WriteWithEvents:
    action = f"{verb.lower()} {what} in StatefulSet {owner['metadata']['name']}"
    done = RecordEvent(owner, "Normal", f"Successful{verb}", f"{action} successful")
    return WriteWithEvents(write, done, RecordEvent(owner, "Warning", f"Failed{verb}", f"{action} failed error: "))


class StatefulSets(RevisionedWorkload["StatefulSet"]):
    """Creates, updates and deletes each StatefulSet's pods by ordinal, and creates their claims."""

    component = "statefulset-controller"
    kind = STATEFUL_SETS
    hash_label = "controller.kubernetes.io/hash"

    async def start(self) -> None:
        self._deleting: set[str] = set()  # the uids of the pods that this controller is deleting
        self._cooling_down: set[Key] = set()  # pods that others deleted less than NAME_REUSE_SECONDS ago
        await super().start()
        self._claims = await self.informer(PERSISTENT_VOLUME_CLAIMS)
        self.subscribe(self._claims, self._claim_changed)
        self.subscribe(self.pods, self._pod_deleted)

    def may_own(self, owner: StatefulSet, obj: Object) -> bool:
        return obj["kind"] != "Pod" or key_of(obj)[1] == identity.pod_name(owner, identity.ordinal_of(obj))

    def creation(self, owner: StatefulSet, pod: Object) -> list[Action]:
        claims = self._missing_claims(owner, identity.ordinal_of(pod))
        return [*claims, _with_events(Create(PODS, pod), owner, "Create", f"Pod {key_of(pod)[1]}")]

    def deletion(self, owner: StatefulSet, pod: Pod) -> list[Action]:
        self._deleting.add(pod["metadata"]["uid"])
        actions: list[Action] = [_with_events(Delete(PODS, pod), owner, "Delete", f"Pod {key_of(pod)[1]}")]
        if is_finished(pod) and identity.ordinal_of(pod) in identity.ordinals_of(owner):
            failed = dig(pod, "status", "phase") == "Failed"
            subject = f"StatefulSet {'/'.join(key_of(owner))}"
            message = f"{subject} is recreating {'failed' if failed else 'terminated'} Pod {key_of(pod)[1]}"
            reason = "RecreatingFailedPod" if failed else "RecreatingTerminatedPod"
            actions.append(RecordEvent(owner, "Warning" if failed else "Normal", reason, message))
        return actions

    async def sync(self, obj: StatefulSet) -> None:
        if is_deleting(obj):
            return
        await self.dependents.claim(obj)
        history = await self.history(obj)
        update = history[-1]
        current = next((each for each in history if key_of(each)[1] == dig(obj, "status", "currentRevision")), update)
        names = key_of(current)[1], key_of(update)[1]
        counts = self.pod_counts(obj, obj["metadata"]["generation"], lambda: empty_counts(obj))
        async with afterwards(lambda: self.write_status(obj, status_of(obj, counts, *names))):
            await self.perform_together(key_of(obj), self._plan_repairs(obj, counts))
            create, delete = plan(obj, counts, names[1])
            await self.delete_pods(obj, delete)
            revisions = {ordinal: current if ordinal < first_updated(obj) else update for ordinal in create}
            free = [ordinal for ordinal in create if not self._is_blocked(obj, ordinal)]
            await self.create_pods(obj, [identity.pod_for(obj, ordinal, revisions[ordinal]) for ordinal in free])
        in_use = {*names, *(state.tag.revision for state, _ in counts.sizes())}
        await self.perform(key_of(obj), outdated(obj, history, in_use))

    def _plan_repairs(self, owner: StatefulSet, counts: PodCounts[int]) -> list[list[Action]]:
        """Repair the labels and claims of the pods that have changed."""

        def repairs(ordinal: int) -> list[Action]:
            return [action for pod in counts.in_slot(ordinal) for action in self._repair(owner, pod, ordinal)]

        return list(counts.work_in_dirty_slots(repairs).values())

    def _repair(self, owner: StatefulSet, pod: Pod, ordinal: int) -> Iterator[Action]:
        labels = identity.identity_labels(owner, ordinal)
        if not labels.items() <= labels_of(pod).items():
            yield Patch(PODS, pod, {"metadata": {"labels": labels}})
        for claim in self._existing_claims(owner, ordinal):
            owned = identity.with_retention(claim, owner, pod, ordinal)
            if owned is not claim:
                yield Update(PERSISTENT_VOLUME_CLAIMS, owned)
        if dig(pod, "status", "phase") == "Pending" and not is_deleting(pod):
            yield from self._missing_claims(owner, ordinal)

    def _existing_claims(self, owner: StatefulSet, ordinal: int) -> Iterator[PersistentVolumeClaim]:
        return filter(None, (self._claims.get(*key_of(claim)) for claim in identity.claims_for(owner, ordinal)))

    def _missing_claims(self, owner: StatefulSet, ordinal: int) -> Iterator[Action]:
        for claim in identity.claims_for(owner, ordinal):
            if self._claims.get(*key_of(claim)) is None:
                create = Create(PERSISTENT_VOLUME_CLAIMS, identity.with_retention(claim, owner, None, ordinal))
                yield _with_events(
                    create, owner, "Create", f"Claim {key_of(claim)[1]} Pod {identity.pod_name(owner, ordinal)}"
                )

    def _is_blocked(self, owner: StatefulSet, ordinal: int) -> bool:
        """Whether the pod's name is in use or cooling down, or a claim is going. The end of each wakes the set."""
        predecessor = ("Pod", identity.pod_name(owner, ordinal))
        key = (key_of(owner)[0], predecessor[1])
        if key in self._cooling_down or self.pods.get(*key) is not None:
            return True
        for claim in self._existing_claims(owner, ordinal):
            owners = [(each["kind"], each["name"]) for each in claim["metadata"].get("ownerReferences", ())]
            if is_deleting(claim) or owners == [predecessor]:
                return True
        return False

    def _pod_deleted(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or new is not None:
            return
        namespace, name = key_of(old)
        uid = old["metadata"]["uid"]
        key = (namespace, name.rpartition("-")[0])
        was_ours = uid in self._deleting
        self._deleting.discard(uid)

        def cooled_down() -> None:
            self._cooling_down.discard((namespace, name))
            self.enqueue(key)

        if self.objects.get(*key) is not None:
            self.enqueue(key)
            if not was_ours:
                self._cooling_down.add((namespace, name))
                self.env.clock.call_later(NAME_REUSE_SECONDS, cooled_down)

    def _claim_changed(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None) -> None:
        if old is None or new is not None:
            return
        namespace, name = key_of(old)
        ordinal = identity.ordinal_of(old)
        words = name.split("-")
        for start in range(1, len(words) - 1):  # the name is template-set-ordinal, and each part may have hyphens
            key = (namespace, "-".join(words[start:-1]))
            if self.objects.get(*key) is not None:
                self.mark_dirty(key, ordinal)
