"""Makes ResourceClaims from pods' templates, and frees a claim's devices when its last pod is done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hushkube.api.kinds import PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, RESOURCE_QUOTAS
from hushkube.api.objects import EMPTY, Key, Object, annotations_of, is_deleting, is_finished, key_of, with_fields
from hushkube.api.semantics.device_claims import (
    FINALIZER,
    allocation_of,
    by_resource_claim,
    claim_name,
    consumer,
    consumers_of,
    is_reserved_for,
    was_made_for,
)
from hushkube.api.values.device_names import MAX_CONSUMERS
from hushkube.controllers.framework.actions import (
    Action,
    Create,
    Delete,
    Patch,
    RecordEvent,
    Update,
    WriteWithEvents,
    drop_finalizer,
    is_held_by,
)
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.framework.controller_ref import controller_key, reference_to
from hushkube.controllers.framework.indexes import by_owner
from hushkube.controllers.framework.statuses import omit_empty

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
"""The annotation that ties a generated claim to an entry of its pod's `resourceClaims`."""

_LONGEST_PREFIX = 57


def is_done(pod: Object) -> bool:
    """Whether the pod runs nothing, and never will."""
    return is_finished(pod) or (is_deleting(pod) and "nodeName" not in pod["spec"])


def claim_for(pod: Object, entry_name: str, template: Object) -> Object:
    pod_name = pod["metadata"]["name"]
    prefix = f"{pod_name}-{entry_name}-"
    if len(prefix) > _LONGEST_PREFIX:  # both names lose the same share of their length
        parts = (name[: len(name) * _LONGEST_PREFIX // len(prefix)].rstrip(".") for name in (pod_name, entry_name))
        prefix = "-".join(parts).lstrip("-")
    given = template["spec"].get("metadata", EMPTY)
    metadata = omit_empty(
        generateName=prefix,
        namespace=pod["metadata"]["namespace"],
        labels=given.get("labels"),
        annotations={**given.get("annotations", EMPTY), POD_CLAIM_NAME: entry_name},
        ownerReferences=[reference_to(pod)],
    )
    return {"metadata": metadata, "spec": template["spec"]["spec"]}


def release(claim: Object, staying: Sequence[Object]) -> list[Action]:
    """`staying` are the consumers that are not done. An allocation that the scheduler did not make is kept."""
    is_unused = not staying and (consumers_of(claim) or is_deleting(claim))
    status = with_fields(claim["status"], reservedFor=list(staying) or None)
    if is_unused and FINALIZER in claim["metadata"].get("finalizers", ()):
        status = with_fields(status, allocation=None)
    return [] if status == claim["status"] else [Update(RESOURCE_CLAIMS, with_fields(claim, status=status), "status")]


def _by_consumer(claim: Object) -> list[str]:
    return [each["uid"] for each in consumers_of(claim)]


class PodResourceClaims(Controller["Pod"]):
    """Gives each pod the claims of its templates, and reserves claims for a pod that came with a node."""

    component = "resource-claim-controller"
    kind = PODS

    async def start(self) -> None:
        self._claims = await self.informer(RESOURCE_CLAIMS)
        self._templates = await self.informer(RESOURCE_CLAIM_TEMPLATES)
        self._lacking: set[Key] = set()  # the pods whose claims could not all be made
        await super().start()
        self.subscribe(self._claims, self._claim_changed)
        self.subscribe(self._templates, self._template_changed)
        self.subscribe(await self.informer(RESOURCE_QUOTAS), self._quota_changed)

    def concerns(self, old: Pod | None, new: Pod) -> bool:
        if "resourceClaims" not in new["spec"] or is_deleting(new) or is_finished(new):
            return False
        return old is None or old["spec"] != new["spec"] or by_resource_claim(old) != by_resource_claim(new)

    def forget(self, obj: Pod) -> None:
        self._lacking.discard(key_of(obj))

    def plan(self, obj: Pod) -> Iterator[Action]:
        """Each claim that is created wakes its pod, which then names it in its status."""
        if not self.concerns(None, obj):
            return
        unnamed = [entry for entry in obj["spec"]["resourceClaims"] if self._lacks_claim(obj, entry)]
        owned = self._claims.index(by_owner)[obj["metadata"]["uid"]]
        made = {annotations_of(each).get(POD_CLAIM_NAME): key_of(each)[1] for each in owned if was_made_for(each, obj)}
        missing = [entry for entry in unnamed if entry["name"] not in made]
        self._lacking.discard(key_of(obj))
        if missing:
            self._lacking.add(key_of(obj))
        yield from (self._create(obj, entry) for entry in missing)
        if unnamed and not missing:
            statuses = [{"name": entry["name"], "resourceClaimName": made[entry["name"]]} for entry in unnamed]
            yield Patch(PODS, obj, {"status": {"resourceClaimStatuses": statuses}}, "status")
        elif not unnamed and "nodeName" in obj["spec"]:
            yield from self._reserve(obj)

    def _lacks_claim(self, pod: Pod, entry: Object) -> bool:
        name = claim_name(pod, entry)
        if "resourceClaimTemplateName" not in entry or name == "":
            return False
        claim = self._claims.get(key_of(pod)[0], name) if name else None
        return claim is None or not was_made_for(claim, pod)

    def _create(self, pod: Pod, entry: Object) -> Action:
        failed = RecordEvent(pod, "Warning", "FailedResourceClaimCreation", f"PodResourceClaim {entry['name']}: ")
        name = entry["resourceClaimTemplateName"]
        template = self._templates.get(key_of(pod)[0], name)
        if template is None:
            return failed._replace(message=f'{failed.message}resource claim template "{name}" not found')
        return WriteWithEvents(Create(RESOURCE_CLAIMS, claim_for(pod, entry["name"], template)), None, failed)

    def _reserve(self, pod: Pod) -> Iterator[Action]:
        for key in by_resource_claim(pod):
            claim = self._claims.get(*key)
            if claim is None or allocation_of(claim) is None or is_deleting(claim) or is_reserved_for(claim, pod):
                continue
            if len(consumers_of(claim)) < MAX_CONSUMERS:
                status = with_fields(claim["status"], reservedFor=[*consumers_of(claim), consumer(pod)])
                yield Update(RESOURCE_CLAIMS, with_fields(claim, status=status), "status")

    def _claim_changed(self, old: Object | None, new: Object | None) -> None:
        claim = new or old or EMPTY
        owner = controller_key(claim, PODS)
        if owner is not None and (old is None or new is None):
            self.enqueue(owner)
        reserved = set(_by_consumer(claim))
        for pod in self.objects.index(by_resource_claim)[key_of(claim)]:
            if "nodeName" in pod["spec"] and pod["metadata"]["uid"] not in reserved:
                self.enqueue(key_of(pod))

    def _template_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None and new is not None:
            self._retry_in(key_of(new)[0])

    def _quota_changed(self, old: Object | None, new: Object | None) -> None:
        self._retry_in(key_of(new or old or EMPTY)[0])

    def _retry_in(self, namespace: str) -> None:
        for key in sorted(key for key in self._lacking if key[0] == namespace):
            self.enqueue(key)


class ResourceClaimRelease(Controller[Object]):
    """Takes pods that are done off a claim, deallocates it after the last, and deletes one that was made for a pod."""

    component = "resource-claim-controller"
    kind = RESOURCE_CLAIMS

    async def start(self) -> None:
        self._pods = await self.informer(PODS)
        await super().start()
        self.listen_while_any(self._pods, self._pod_changed)

    async def sync(self, obj: Object) -> None:
        key = key_of(obj)
        staying = [each for each in consumers_of(obj) if await self._stays(key[0], each)]
        changes = release(obj, staying)
        await self.perform(key, changes)
        claim = self.objects.get(*key)
        if claim is None or consumers_of(claim):
            return
        # The scheduler adds the finalizer before it allocates, so the lack of an allocation is not reason enough.
        has_finalizer = FINALIZER in claim["metadata"].get("finalizers", ())
        if has_finalizer and allocation_of(claim) is None and (changes or is_held_by(claim, FINALIZER)):
            await self.perform(key, [drop_finalizer(RESOURCE_CLAIMS, claim, FINALIZER)])
        if not is_deleting(claim) and self._has_served_its_pod(claim):
            await self.perform(key, [Delete(RESOURCE_CLAIMS, claim)])

    async def _stays(self, namespace: str, user: Object) -> bool:
        if user.get("apiGroup") or user["resource"] != "pods":
            return True
        pod = self._pods.get(namespace, user["name"])
        if pod is None or pod["metadata"]["uid"] != user["uid"]:
            pod = await self.fetch(PODS, namespace, user["name"])
        return pod is not None and pod["metadata"]["uid"] == user["uid"] and not is_done(pod)

    def _has_served_its_pod(self, claim: Object) -> bool:
        """The claim of a pod that is gone is left to the garbage collector."""
        owner = controller_key(claim, PODS)
        pod = self._pods.get(*owner) if owner else None
        return pod is not None and was_made_for(claim, pod) and is_done(pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or "resourceClaims" not in old["spec"]:
            return
        if new is None or (is_done(new) and not is_done(old)):
            uid = old["metadata"]["uid"]
            for claim in (*self.objects.index(_by_consumer)[uid], *self.objects.index(by_owner)[uid]):
                self.enqueue(key_of(claim))
