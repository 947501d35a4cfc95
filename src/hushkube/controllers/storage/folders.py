"""The built-in provisioner, whose volumes are folders on a node, and the default StorageClass that uses it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.kinds import STORAGE_CLASSES
from hushkube.api.objects import Object, annotations_of, labels_of
from hushkube.api.semantics.volume_matching import reference_to_claim
from hushkube.api.wellknown import DEFAULT_CLASS_ANNOTATION, HOSTNAME_LABEL
from hushkube.controllers.framework.actions import Create
from hushkube.controllers.framework.controller import Loop

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolumeClaim, StorageClass

PROVISIONER = "hushkube.io/folder"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
ROOT = "/var/lib/hushkube/volumes"
"""Each node maps this path into its own data folder."""

_STANDARD = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {DEFAULT_CLASS_ANNOTATION: "true"}},
    "provisioner": PROVISIONER,
    "allowVolumeExpansion": True,
    "reclaimPolicy": "Delete",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def is_default(storage_class: Object) -> bool:
    return annotations_of(storage_class).get(DEFAULT_CLASS_ANNOTATION) == "true"


def why_unsupported(claim: PersistentVolumeClaim) -> str:
    """Why a folder cannot serve the claim, if it cannot."""
    spec = claim["spec"]
    if spec.get("volumeMode") == "Block":
        return f"{PROVISIONER} makes folders, not block devices"
    unsupported = [field for field in ("selector", "dataSource", "dataSourceRef") if field in spec]
    return f"{PROVISIONER} does not support spec.{unsupported[0]}" if unsupported else ""


def volume_for(claim: PersistentVolumeClaim, storage_class: StorageClass, node: Object) -> Object:
    name = f"pvc-{claim['metadata']['uid']}"
    hostname = labels_of(node).get(HOSTNAME_LABEL)
    by_label = {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": [hostname]}]}
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node["metadata"]["name"]]}]}
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
        "claimRef": reference_to_claim(claim),
        "hostPath": {"path": f"{ROOT}/{name}", "type": "DirectoryOrCreate"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [by_label if hostname else by_name]}},
        "persistentVolumeReclaimPolicy": storage_class.get("reclaimPolicy", "Delete"),
        "storageClassName": storage_class["metadata"]["name"],
    }
    metadata = {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


class DefaultStorageClass(Loop[None]):
    """Creates the class `standard` at each start, unless there is a default class or one of that name."""

    component = "default-storage-class-controller"

    async def start(self) -> None:
        self.enqueue(None)

    async def handle(self, key: None) -> None:
        classes = await self.client.list(STORAGE_CLASSES)
        if not any(is_default(each) or each["metadata"]["name"] == "standard" for each in classes):
            await self.perform(None, [Create(STORAGE_CLASSES, _STANDARD)])
