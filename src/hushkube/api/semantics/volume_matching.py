"""Which PersistentVolume may serve which claim. The scheduler and the binder must agree on it."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from hushkube.api.objects import Key, Object, annotations_of, dig, is_deleting, labels_of, with_fields, with_metadata
from hushkube.api.semantics.references import claims_of, ephemeral_claim
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.values.selectors import Selector, from_label_selector
from hushkube.api.wellknown import STORAGE_CLASS_ANNOTATION

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def class_of(obj: Object) -> str:
    """The name of a claim's or a volume's StorageClass."""
    by_annotation = annotations_of(obj).get(STORAGE_CLASS_ANNOTATION)
    return by_annotation or obj["spec"].get("storageClassName") or ""


def waits_for_consumer(storage_class: Object | None) -> bool:
    return storage_class is not None and storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"


def size_of(volume: Object) -> Fraction:
    return parse_quantity(dig(volume, "spec", "capacity", "storage") or "0")


def nodes_of(volume: Object) -> Object | None:
    """The NodeSelector of the nodes that can reach a volume, or None if all can."""
    selector: Object | None = dig(volume, "spec", "nodeAffinity", "required")
    return selector


def is_reserved_for(volume: Object, claim: Object) -> bool:
    claim_ref = volume["spec"].get("claimRef", {})
    metadata = claim["metadata"]
    named = (claim_ref.get("namespace"), claim_ref.get("name")) == (metadata["namespace"], metadata["name"])
    return named and claim_ref.get("uid") in (None, metadata["uid"])


def by_claim_ref(volume: Object) -> list[Key]:
    claim_ref = volume["spec"].get("claimRef")
    return [(claim_ref.get("namespace", ""), claim_ref.get("name", ""))] if claim_ref else []


def reference_to_claim(claim: Object) -> Object:
    metadata = claim["metadata"]
    identity = {field: metadata[field] for field in ("namespace", "name", "uid", "resourceVersion")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}


def reserved_for(claim: Object, volume: Object) -> Object:
    """The volume as it is once the claim has taken it."""
    if "claimRef" not in volume["spec"]:
        volume = with_metadata(volume, annotations={**annotations_of(volume), BOUND_BY_CONTROLLER: "yes"})
    return with_fields(volume, spec=with_fields(volume["spec"], claimRef=reference_to_claim(claim)))


class VolumeRequest(NamedTuple):
    """What a claim asks of a free volume. It is equal for claims that ask the same."""

    class_name: str
    size: Fraction
    access_modes: frozenset[str]
    volume_mode: str | None
    selector: Selector

    @classmethod
    def of(cls, claim: Object) -> VolumeRequest:
        spec = claim["spec"]
        return cls(
            class_of(claim),
            parse_quantity(spec["resources"]["requests"]["storage"]),
            frozenset(spec.get("accessModes", ())),
            spec.get("volumeMode"),
            from_label_selector(spec.get("selector", {})),
        )

    def takes(self, volume: Object) -> bool:
        return not self.mismatch(volume) and self.selector.matches(labels_of(volume))

    def mismatch(self, volume: Object) -> str:
        """Why the volume cannot serve, apart from its labels. Nothing if it can."""
        if is_deleting(volume):
            return "the volume is marked for deletion"
        if size_of(volume) < self.size:
            return "requested PV is too small"
        if class_of(volume) != self.class_name:
            return "storageClassName does not match"
        if volume["spec"].get("volumeMode") != self.volume_mode:
            return "incompatible volumeMode"
        return "" if self.access_modes.issubset(volume["spec"].get("accessModes", ())) else "incompatible accessMode"


def mismatch(volume: Object, claim: Object) -> str:
    """Why a volume cannot serve a claim that names it, or that it is reserved for. Nothing if it can."""
    return VolumeRequest.of(claim).mismatch(volume)


def by_volume(claim: Object) -> tuple[str, ...]:
    """An index of claims."""
    return (claim["spec"]["volumeName"],) if "volumeName" in claim["spec"] else ()


def ephemeral_volumes(pod: Object) -> dict[str, Object]:
    """By the name of its claim, each volume whose claim is made for this pod and goes with it."""
    return {ephemeral_claim(pod, each): each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each}


def was_made_for(claim: Object, pod: Object) -> bool:
    return any(each["uid"] == pod["metadata"]["uid"] for each in claim["metadata"].get("ownerReferences", ()))


def by_claim(pod: Object) -> list[Key]:
    """An index of pods."""
    return [(pod["metadata"]["namespace"], name) for name in claims_of(pod)]
