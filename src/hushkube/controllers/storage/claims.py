"""Finds or provisions a volume for each claim, and binds the two. Each write wakes the claim for its next step."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from hushkube.api.kinds import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, STORAGE_CLASSES
from hushkube.api.objects import (
    EMPTY,
    Key,
    Object,
    annotations_of,
    dig,
    is_deleting,
    key_of,
    with_fields,
    with_metadata,
)
from hushkube.api.semantics import volume_matching
from hushkube.api.semantics.free_volumes import FreeVolumes, Offer, WaitingRequests
from hushkube.api.semantics.volume_matching import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    VolumeRequest,
    by_claim_ref,
    class_of,
)
from hushkube.controllers.framework.actions import Action, Create, RecordEvent, Update, WriteWithEvents, set_status
from hushkube.controllers.framework.controller import Controller
from hushkube.controllers.storage import folders

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolume, Pod, StorageClass
    from hushkube.api.generated.types import PersistentVolumeClaim as Claim

_PROVISIONER_ANNOTATIONS = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")


def _unbound_by_class(claim: Object) -> tuple[str, ...]:
    return () if "volumeName" in claim["spec"] else (class_of(claim),)


def _annotated(obj: Object, annotations: Object) -> Object:
    return with_metadata(obj, annotations=with_fields(annotations_of(obj), **annotations) or None)


def binding(claim: Claim, volume: PersistentVolume) -> list[Action]:
    """The volume is taken first. If another claim has been quicker, this one gets a conflict and looks further."""
    if dig(volume, "spec", "claimRef", "uid") is None:
        return [Update(PERSISTENT_VOLUMES, volume_matching.reserved_for(claim, volume))]
    if BIND_COMPLETED not in annotations_of(claim) or "volumeName" not in claim["spec"]:
        annotations = {BIND_COMPLETED: "yes"} | ({} if "volumeName" in claim["spec"] else {BOUND_BY_CONTROLLER: "yes"})
        named = with_fields(claim["spec"], volumeName=volume["metadata"]["name"])
        return [Update(PERSISTENT_VOLUME_CLAIMS, with_fields(_annotated(claim, annotations), spec=named))]
    status = {**claim.get("status", EMPTY), "accessModes": volume["spec"]["accessModes"]}
    if status.get("phase") != "Bound":  # later, the capacity is for whatever resizes the volume to report
        status |= {"phase": "Bound", "capacity": volume["spec"]["capacity"]}
    return set_status(PERSISTENT_VOLUME_CLAIMS, claim, status)


def plan_named(claim: Claim, volume: PersistentVolume | None) -> list[Action]:
    """For a claim that names its volume."""
    name = claim["spec"]["volumeName"]
    was_bound = BIND_COMPLETED in annotations_of(claim)
    if volume is not None and (volume_matching.is_reserved_for(volume, claim) or "claimRef" not in volume["spec"]):
        is_new_binding = not was_bound and "claimRef" not in volume["spec"]
        why = volume_matching.mismatch(volume, claim) if is_new_binding else ""
        if why:
            return [RecordEvent(claim, "Warning", "VolumeMismatch", f'Cannot bind to requested volume "{name}": {why}')]
        return binding(claim, volume)
    if not was_bound:
        taken = RecordEvent(claim, "Warning", "FailedBinding", f'volume "{name}" already bound to a different claim.')
        return [taken] if volume else []
    changes = set_status(PERSISTENT_VOLUME_CLAIMS, claim, {"phase": "Lost"})
    if not changes:
        return []
    reason = "ClaimMisbound" if volume else "ClaimLost"
    what = "is bound to another claim" if volume else "is gone"
    return [*changes, RecordEvent(claim, "Warning", reason, f'The claim\'s volume "{name}" {what}')]


def provisioning(claim: Claim, storage_class: StorageClass, node: Object | None) -> list[Action]:
    provisioner = storage_class["provisioner"]
    if provisioner == volume_matching.NO_PROVISIONER:
        if node is not None:  # a pod has named its own node, or an earlier release selected one
            return [Update(PERSISTENT_VOLUME_CLAIMS, _annotated(claim, {SELECTED_NODE: None}))]
        return [RecordEvent(claim, "Warning", "ProvisioningFailed", "no volume fits, and the class provisions none")]
    if any(annotations_of(claim).get(name) != provisioner for name in _PROVISIONER_ANNOTATIONS):
        return [
            Update(PERSISTENT_VOLUME_CLAIMS, _annotated(claim, dict.fromkeys(_PROVISIONER_ANNOTATIONS, provisioner)))
        ]
    if provisioner != folders.PROVISIONER:
        return [RecordEvent(claim, "Normal", "ExternalProvisioning", f"Waiting for '{provisioner}' to make a volume")]
    if node is None or folders.why_unsupported(claim):
        why = folders.why_unsupported(claim) or f"{provisioner} needs volumeBindingMode: WaitForFirstConsumer"
        return [RecordEvent(claim, "Warning", "ProvisioningFailed", why)]
    volume = folders.volume_for(claim, storage_class, node)
    done = RecordEvent(claim, "Normal", "ProvisioningSucceeded", f"Successfully provisioned volume {key_of(volume)[1]}")
    return [
        WriteWithEvents(
            Create(PERSISTENT_VOLUMES, volume), done, RecordEvent(claim, "Warning", "ProvisioningFailed", "")
        )
    ]


class ClaimBinding(Controller["Claim"]):
    """Binds each claim to a volume that matches it, or has one provisioned."""

    component = "persistentvolume-controller"
    kind = PERSISTENT_VOLUME_CLAIMS

    async def start(self) -> None:
        self._volumes = await self.informer(PERSISTENT_VOLUMES)
        self._classes = await self.informer(STORAGE_CLASSES)
        self._nodes = await self.informer(NODES)
        self._pods = await self.informer(PODS)
        self._without_node: set[Key] = set()  # claims of pods that name a node which has not registered yet
        self._free = FreeVolumes()
        self._waiting: WaitingRequests[Key] = WaitingRequests()
        self._offers: dict[Key, list[Offer]] = {}  # by the claim that each has woken
        self._chosen: dict[Key, str] = {}  # the volume that each claim is taking now, which no other may try for
        self._being_taken: set[str] = set()
        await super().start()
        self.subscribe(self._volumes, self._volume_changed)
        self.subscribe(self._classes, self._class_changed)
        self.subscribe(self._nodes, self._node_changed)
        self.subscribe(self._pods, self._pod_changed)

    def forget(self, obj: Claim) -> None:
        self._without_node.discard(key_of(obj))
        self._waiting.discard(key_of(obj))

    async def handle(self, key: Key) -> None:
        self._waiting.discard(key)
        offers = self._offers.pop(key, ())
        try:
            await super().handle(key)
        finally:
            chosen = self._chosen.pop(key, None)
            if chosen is not None:
                self._being_taken.remove(chosen)
                self._review(chosen)
            for offer in offers:
                self._pass_on(offer)

    def plan(self, obj: Claim) -> list[Action]:
        if "volumeName" in obj["spec"]:
            return plan_named(obj, self._volumes.get("", obj["spec"]["volumeName"]))
        if is_deleting(obj):
            return []
        for volume in self._volumes.index(by_claim_ref)[key_of(obj)]:
            if volume_matching.is_reserved_for(volume, obj) and not volume_matching.mismatch(volume, obj):
                return binding(obj, volume)
        storage_class = self._classes.get("", class_of(obj))
        node = self._nodes.get("", annotations_of(obj).get(SELECTED_NODE, ""))
        if node is None and volume_matching.waits_for_consumer(storage_class):
            return self._await_consumer(obj)
        request = VolumeRequest.of(obj)
        free = self._free.best(request, node)
        if free is not None:
            name = self._chosen[key_of(obj)] = key_of(free)[1]
            self._being_taken.add(name)
            self._free.put(name, None)
            return binding(obj, cast("PersistentVolume", free))
        self._waiting.add(key_of(obj), [request])
        return provisioning(obj, storage_class, node) if storage_class else self._without_class(obj)

    def _review(self, name: str) -> None:
        """Note whether a volume is free, and offer it if it is."""
        if name not in self._being_taken:
            self._free.put(name, self._volumes.get("", name))
            self._pass_on(self._waiting.offer(name))

    def _pass_on(self, offer: Offer) -> None:
        key = self._waiting.pop(offer, self._free)
        if key is not None:
            self._offers.setdefault(key, []).append(offer)
            self.enqueue(key)

    def _await_consumer(self, claim: Claim) -> list[Action]:
        """The scheduler selects the node, except for a pod that came with one."""
        named = (pod["spec"].get("nodeName") for pod in self._pods.index(volume_matching.by_claim)[key_of(claim)])
        node = next(filter(None, named), None)
        if node is not None and self._nodes.get("", node) is None:
            self._without_node.add(key_of(claim))
        elif node != annotations_of(claim).get(SELECTED_NODE):
            return [Update(PERSISTENT_VOLUME_CLAIMS, _annotated(claim, {SELECTED_NODE: node}))]
        return [
            RecordEvent(
                claim, "Normal", "WaitForFirstConsumer", "waiting for first consumer to be created before binding"
            )
        ]

    def _without_class(self, claim: Claim) -> list[Action]:
        name = class_of(claim)
        if name:
            return [
                RecordEvent(claim, "Warning", "ProvisioningFailed", f'storageclass.storage.k8s.io "{name}" not found')
            ]
        defaults = sorted(
            filter(folders.is_default, self._classes), key=lambda each: each["metadata"]["creationTimestamp"]
        )
        if defaults and "storageClassName" not in claim["spec"]:
            spec = with_fields(claim["spec"], storageClassName=defaults[-1]["metadata"]["name"])
            return [Update(PERSISTENT_VOLUME_CLAIMS, with_fields(claim, spec=spec))]
        why = "no persistent volumes available for this claim and no storage class is set"
        return [RecordEvent(claim, "Normal", "FailedBinding", why)]

    def _enqueue_unbound(self, class_name: str) -> None:
        for claim in self.objects.index(_unbound_by_class)[class_name]:
            self.enqueue(key_of(claim))

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        volume = new or old or EMPTY
        naming = self.objects.index(volume_matching.by_volume)[key_of(volume)[1]]
        for key in (*by_claim_ref(volume), *map(key_of, naming)):
            self.enqueue(key)
        self._review(key_of(volume)[1])

    def _class_changed(self, old: StorageClass | None, new: StorageClass | None) -> None:
        self._enqueue_unbound(key_of(new or old or EMPTY)[1])
        if new is not None and folders.is_default(new):
            self._enqueue_unbound("")

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        while old is None and self._without_node:
            self.enqueue(self._without_node.pop())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None and new is not None and "nodeName" in new["spec"]:
            for key in volume_matching.by_claim(new):
                self.enqueue(key)
