"""Namespace deletion: empty the namespace, say what remains, and let it go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import NAMESPACES, PODS, Kind
from hushkube.api.objects import EMPTY, Object, is_deleting, is_finished, key_of, with_fields
from hushkube.api.status import ApiError, NotFound
from hushkube.controllers.framework.actions import Action, Delete, Update, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.dynamic_informers import DynamicInformers
from hushkube.controllers.job.pods import TRACKING_FINALIZER

if TYPE_CHECKING:
    from hushkube.api.generated.types import Namespace

FINALIZER = "kubernetes"
PROGRESS_SECONDS = 1.0
"""While objects remain, the conditions follow their departures at most this often."""
UNWATCHED_SECONDS = 5.0
"""How often a namespace is looked at while it waits for something of which no event tells."""

# For each condition: its reason and message when all is well, and its reason and the start of its message when not.
_CONDITIONS = {
    "NamespaceDeletionDiscoveryFailure": (
        "ResourcesDiscovered",
        "All resources successfully discovered",
        "DiscoveryFailed",
        "Discovery failed for some groups, {} failing: unable to retrieve the complete list of server APIs: ",
    ),
    "NamespaceDeletionGroupVersionParsingFailure": (
        "ParsedGroupVersions",
        "All legacy kube types successfully parsed",
        "",
        "",
    ),
    "NamespaceDeletionContentFailure": (
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
        "ContentDeletionFailed",
        "Failed to delete all resource types: ",
    ),
    "NamespaceContentRemaining": (
        "ContentRemoved",
        "All content successfully removed",
        "SomeResourcesRemain",
        "Some resources are remaining: ",
    ),
    "NamespaceFinalizersRemaining": (
        "ContentHasNoFinalizers",
        "All content-preserving finalizers finished",
        "SomeFinalizersRemain",
        "Some content in the namespace has finalizers remaining: ",
    ),
}


def plan(
    namespace: Namespace,
    remaining: Mapping[Kind[Any], Sequence[Object]],
    failures: Sequence[str],
    now: float,
    undiscovered: Sequence[str] = (),
) -> list[Action]:
    """While an extension server is down, it may have objects in the namespace, which therefore stays."""
    left = [obj for objects in remaining.values() for obj in objects]
    finalizers = Counter(name for obj in left for name in obj["metadata"].get("finalizers", ()))
    problems = {
        "NamespaceDeletionDiscoveryFailure": [f"{each}: stale GroupVersion discovery: {each}" for each in undiscovered],
        "NamespaceDeletionContentFailure": failures,
        "NamespaceContentRemaining": [
            f"{kind.plural}.{kind.group} has {len(objects)} resource instances"
            for kind, objects in remaining.items()
            if objects
        ],
        "NamespaceFinalizersRemaining": [f"{name} in {count} resource instances" for name, count in finalizers.items()],
    }
    conditions = conditions_of(namespace)
    for name, (ok_reason, ok_message, reason, start) in _CONDITIONS.items():
        found = sorted(problems.get(name, ()))
        fields = (
            (True, reason, start.format(len(found)) + ", ".join(found)) if found else (False, ok_reason, ok_message)
        )
        conditions = with_condition(conditions, condition(name, *fields, now))
    # A change of status leads to one more pass, which finds whatever was on its way in when the deletion began.
    changes = set_status(NAMESPACES, namespace, {"phase": "Terminating", "conditions": conditions})
    if changes or left or failures or undiscovered:
        return changes
    others = [name for name in namespace["spec"]["finalizers"] if name != FINALIZER]
    return [Update(NAMESPACES, with_fields(namespace, spec={"finalizers": others} if others else {}), "finalize")]


def _goes_first(pod: Object) -> bool:
    """Pods stop while their secrets and policies are still there. But a Job may hold a stopped pod until it goes."""
    return not is_finished(pod) or pod["metadata"].get("finalizers") != [TRACKING_FINALIZER]


def _deletion_blockers(kind: Kind[Any], obj: Object) -> object:
    """What keeps the object there. A change of this can change the namespace's conditions."""
    return obj["metadata"].get("finalizers"), kind == PODS and _goes_first(obj)


class NamespaceDeletion(Controller["Namespace"]):
    """Deletes the contents of a terminating namespace, pods first, and then removes its finalizer."""

    component = "namespace-controller"
    kind = NAMESPACES

    async def start(self) -> None:
        self._emptying: set[str] = set()
        await super().start()
        self._informers = DynamicInformers(self, self._content_changed)
        self.background_tasks.append(self._informers.run)

    def concerns(self, old: Namespace | None, new: Namespace) -> bool:
        return is_deleting(new) and FINALIZER in new.get("spec", EMPTY).get("finalizers", ())

    def forget(self, obj: Namespace) -> None:
        self._emptying.discard(obj["metadata"]["name"])

    async def sync(self, obj: Namespace) -> None:
        if not self.concerns(None, obj):
            return
        self._emptying.add(obj["metadata"]["name"])
        await self._informers.wait_for_sync()
        remaining: dict[Kind[Any], Sequence[Object]] = {}
        failures: list[ApiError] = []
        undiscovered = await self.client.undiscovered()
        others = [kind for kind in await self.client.kinds() if kind.namespaced and kind != PODS and not kind.stored_as]
        for kind in (PODS, *others):
            try:
                remaining[kind] = await self._empty(obj, kind)
            except NotFound:  # a custom kind that has just been deleted
                continue
            except ApiError as error:
                failures.append(error)
            if any(map(_goes_first, remaining.get(PODS, ()))):
                break
        if undiscovered or any(
            left and kind.resource not in self._informers.by_resource for kind, left in remaining.items()
        ):
            self.queue.add_after(key_of(obj), UNWATCHED_SECONDS)
        messages = [each.message for each in failures]
        await self.perform(key_of(obj), plan(obj, remaining, messages, self.env.clock.now(), undiscovered))
        if failures:
            raise failures[0]

    async def _empty(self, namespace: Namespace, kind: Kind[Any]) -> Sequence[Object]:
        """Delete all of one kind, and return what remains."""
        found = await self.client.list(kind, namespace["metadata"]["name"])
        deletions = [[Delete(kind, obj)] for obj in found if not is_deleting(obj)]
        if deletions:
            await self.perform_together(key_of(namespace), deletions)
            found = await self.client.list(kind, namespace["metadata"]["name"])
        return found

    def _content_changed(self, kind: Kind[Any], old: Object | None, new: Object | None) -> None:
        if not self._emptying:
            return
        name = key_of(new or old or EMPTY)[0]
        if name not in self._emptying:
            return
        if not self._informers.by_resource[kind.resource].informer.in_namespace(name):
            self.enqueue(("", name))
        elif old is None or new is None or _deletion_blockers(kind, old) != _deletion_blockers(kind, new):
            self.queue.add_after(("", name), PROGRESS_SECONDS)
