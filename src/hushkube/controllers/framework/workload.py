"""What the controllers that own pods have in common: counting them, making them and deleting them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hushkube.api.kinds import LIMIT_RANGES, PODS, RESOURCE_QUOTAS, SERVICE_ACCOUNTS
from hushkube.api.objects import (
    EMPTY,
    Key,
    Object,
    T,
    dig,
    is_deleting,
    key_of,
    labels_of,
    with_metadata,
)
from hushkube.api.status import AlreadyExists, ApiError
from hushkube.controllers.framework.actions import (
    Action,
    Create,
    Delete,
    Recheck,
    RecordEvent,
    WriteWithEvents,
    set_status,
)
from hushkube.controllers.framework.controller import MAX_BATCH
from hushkube.controllers.framework.controller_ref import (
    Dependents,
    OwnerController,
    controlled_by,
    controller_key,
    is_controlled_by,
    reference_to,
)
from hushkube.controllers.framework.creation_backoff import CreationBackoff, was_admitted
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

C = TypeVar("C", bound=PodCounts[Any])

BURST = 512
"""One pass makes or deletes at most this many pods, and then looks at its owner again."""


def pod_from(
    owner: Object,
    template: Object,
    *,
    labels: Mapping[str, str] = EMPTY,
    annotations: Mapping[str, str] = EMPTY,
    spec: Object | None = None,
) -> Object:
    """A pod without a name yet. It shares the template's parts where it can."""
    given = template.get("metadata", EMPTY)
    metadata = omit_empty(
        generateName=f"{owner['metadata']['name']}-",
        namespace=owner["metadata"]["namespace"],
        labels={**given.get("labels", EMPTY), **labels} if labels else given.get("labels"),
        annotations={**given.get("annotations", EMPTY), **annotations} if annotations else given.get("annotations"),
        finalizers=given.get("finalizers"),
        ownerReferences=[reference_to(owner)],
    )
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec or template["spec"]}


class WorkloadController(OwnerController[T]):
    """A controller whose objects own pods. It counts them, and creates and deletes them in batches."""

    async def start(self) -> None:
        self._pod_counts: dict[Key, PodCounts[Any]] = {}
        self._backoffs: dict[Key, CreationBackoff] = {}
        self._unconfirmed: dict[Key, dict[str, str]] = {}  # the names and prefixes of pods that may exist
        self._refused: dict[str, set[Key]] = {}  # by namespace, the owners whose last pod was not admitted
        await super().start()
        self.pods = await self.informer(PODS)
        self.dependents = Dependents(self, PODS, self.pods)
        self.listen_while_any(self.pods, self._pod_changed)
        for kind in (RESOURCE_QUOTAS, LIMIT_RANGES, SERVICE_ACCOUNTS):
            self.subscribe(await self.informer(kind), self._admission_changed)

    def concerns(self, old: T | None, new: T) -> bool:
        if old is not None and old["metadata"].get("generation") != new["metadata"].get("generation"):
            self._backoffs.pop(key_of(new), None)
        return True

    def forget(self, obj: T) -> None:
        key = key_of(obj)
        for table in (self._pod_counts, self._backoffs, self._unconfirmed):
            table.pop(key, None)
        self._refused.get(key[0], set()).discard(key)

    def invalidate(self, key: Key) -> None:
        self._pod_counts.pop(key, None)
        self.dependents.invalidate(key)

    def pod_counts(self, owner: T, basis: object, empty: Callable[[], C]) -> C:
        """The owner's pods. They are counted afresh, into `empty()`, only when the basis changes."""
        key = key_of(owner)
        now = self.env.clock.now()
        counts = self._pod_counts.get(key)
        basis = (owner["metadata"]["uid"], basis)
        if counts is None or counts.basis != basis:
            counts = empty()
            counts.basis = basis
            for pod in controlled_by(self.pods, owner):
                counts.update(pod["metadata"]["name"], pod, now)
            if self.latest(owner) is not None:
                self._pod_counts[key] = counts
        counts.update_availability(now)
        if counts.next_available_at is not None:
            self.queue.add_after(key, counts.next_available_at - now)
        return cast(C, counts)

    def mark_dirty(self, key: Key, slot: Hashable) -> None:
        """Have the owner look at one ordinal or node again."""
        counts = self._pod_counts.get(key)
        if counts:
            counts.dirty.add(slot)
        self.enqueue(key)

    def latest(self, owner: T) -> T | None:
        found = self.objects.get(*key_of(owner))
        return found if found is not None and found["metadata"]["uid"] == owner["metadata"]["uid"] else None

    async def write_status(self, owner: T, status: Object) -> None:
        """The status names the generation that it is about, so it may go onto a newer version of the owner."""
        latest = self.latest(owner)
        if latest is not None:
            await self.perform(key_of(owner), set_status(self.kind, latest, status))

    def creation(self, owner: T, pod: Object) -> list[Action]:
        done = RecordEvent(owner, "Normal", "SuccessfulCreate", f"Created pod: {pod['metadata']['name']}")
        return [
            WriteWithEvents(Create(PODS, pod), done, RecordEvent(owner, "Warning", "FailedCreate", "Error creating: "))
        ]

    def deletion(self, owner: T, pod: Pod) -> list[Action]:
        done = RecordEvent(owner, "Normal", "SuccessfulDelete", f"Deleted pod: {pod['metadata']['name']}")
        return [
            WriteWithEvents(Delete(PODS, pod), done, RecordEvent(owner, "Warning", "FailedDelete", "Error deleting: "))
        ]

    async def delete_pods(self, owner: T, pods: Iterable[Pod]) -> None:
        await self.perform_together(key_of(owner), [self.deletion(owner, pod) for pod in pods])

    async def create_pods(self, owner: T, pods: Sequence[Object]) -> None:
        """Start slowly, so that a refusal or a rejection costs few requests. The pods' arrival wakes the owner."""
        key = key_of(owner)
        made = 0
        size = 1
        while made < len(pods):
            latest = self.latest(owner)
            if latest is None or is_deleting(latest):
                break
            backoff = self._backoffs.get(key)
            if backoff:
                size = backoff.take(len(pods) - made)
                if not size:
                    return await self.perform(key, [Recheck(backoff.not_before)])
            await self._create_batch(owner, pods[made : made + size])
            made = made + size
            size = min(2 * size, MAX_BATCH)
        return None

    async def _create_batch(self, owner: T, pods: Sequence[Object]) -> None:
        key = key_of(owner)
        unconfirmed = {
            name: prefix
            for name, prefix in self._unconfirmed.pop(key, EMPTY).items()
            if not self.pods.get(key[0], name)
        }
        named = [self._named(pod, unconfirmed) for pod in pods]
        try:
            await self.perform_together(key, [self.creation(owner, pod) for pod in named])
        except ApiError as error:
            if error.code < 500 and not isinstance(error, AlreadyExists):
                self._refused.setdefault(key[0], set()).add(key)
            missing = (pod["metadata"] for pod in named if not self.pods.get(*key_of(pod)))
            unconfirmed |= {metadata["name"]: metadata["generateName"] for metadata in missing}
            raise
        finally:
            if unconfirmed and self.latest(owner) is not None:
                self._unconfirmed[key] = unconfirmed

    def _named(self, pod: Object, unconfirmed: dict[str, str]) -> Object:
        """Trying a name again cannot make a second pod, should the first try have arrived after all."""
        if "name" in pod["metadata"]:
            return pod
        prefix = pod["metadata"]["generateName"]
        name = next((name for name in unconfirmed if unconfirmed[name] == prefix), None) or self.env.generate_name(
            prefix
        )
        unconfirmed.pop(name, None)
        return with_metadata(pod, name=name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before = controller_key(old, self.kind) if old else None
        after = controller_key(new, self.kind) if new else None
        if old and before and before != after:
            self._count(before, old["metadata"]["name"], None)
        if new and after:
            owner = self.objects.get(*after)
            self._count(after, new["metadata"]["name"], new if owner and is_controlled_by(new, owner) else None)
            if old and owner:
                admitted = was_admitted(old, new, self.env.clock.now())
                if admitted is not None:
                    self.pod_admitted(after, new, admitted=admitted)
            elif owner and self._is_mislabelled(owner, new):
                self.pod_admitted(after, new, admitted=False)

    def _is_mislabelled(self, owner: T, pod: Pod) -> bool:
        """Whether a new pod misses its owner's selector, as after a webhook's change. The next pod would too."""
        given = dig(owner, "spec", "template", "metadata", "labels") or EMPTY
        labels = labels_of(pod)
        return not given.items() <= labels.items() and not self.selector_of(owner).matches(labels)

    def pod_admitted(self, key: Key, pod: Pod, *, admitted: bool) -> None:
        """A node has admitted one of the owner's pods, or rejected it."""
        if admitted:
            self._backoffs.pop(key, None)
        else:
            self._backoffs.setdefault(key, CreationBackoff(self.env)).rejected()

    def _count(self, key: Key, name: str, pod: Pod | None) -> None:
        counts = self._pod_counts.get(key)
        if counts is not None and counts.update(name, pod, self.env.clock.now()):
            self.enqueue(key)

    def _admission_changed(self, old: Object | None, new: Object | None) -> None:
        for key in self._refused.pop(key_of(new or old or EMPTY)[0], ()):
            self.enqueue(key)
