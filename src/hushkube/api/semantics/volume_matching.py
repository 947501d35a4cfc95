"""Which PersistentVolume may serve which claim. The scheduler and the binder must agree on it."""

from fractions import Fraction

from hushkube.api.objects import Key, Object, annotations_of, dig, is_deleting, labels_of
from hushkube.api.semantics.references import claims_of, ephemeral_claim
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.values.selectors import from_label_selector
from hushkube.api.wellknown import STORAGE_CLASS_ANNOTATION

SELECTED_NODE = "volume.kubernetes.io/selected-node"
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


def mismatch(volume: Object, claim: Object) -> str:
    """Why a volume cannot serve a claim, or nothing if it can."""
    offered = volume["spec"]
    asked = claim["spec"]
    faults = {
        "the volume is marked for deletion": is_deleting(volume),
        "requested PV is too small": size_of(volume) < parse_quantity(asked["resources"]["requests"]["storage"]),
        "storageClassName does not match": class_of(volume) != class_of(claim),
        "incompatible volumeMode": offered.get("volumeMode") != asked.get("volumeMode"),
        "incompatible accessMode": not set(asked.get("accessModes", ())) <= set(offered.get("accessModes", ())),
    }
    return next((why for why, found in faults.items() if found), "")


def is_free_for(volume: Object, claim: Object) -> bool:
    selector = from_label_selector(claim["spec"].get("selector", {}))
    return "claimRef" not in volume["spec"] and selector.matches(labels_of(volume)) and not mismatch(volume, claim)


def free_by_class(volume: Object) -> tuple[str, ...]:
    """An index of the volumes that nobody has claimed."""
    return () if "claimRef" in volume["spec"] else (class_of(volume),)


def ephemeral_volumes(pod: Object) -> dict[str, Object]:
    """By the name of its claim, each volume whose claim is made for this pod and goes with it."""
    return {ephemeral_claim(pod, each): each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each}


def was_made_for(claim: Object, pod: Object) -> bool:
    return any(each["uid"] == pod["metadata"]["uid"] for each in claim["metadata"].get("ownerReferences", ()))


def by_claim(pod: Object) -> list[Key]:
    """An index of pods."""
    return [(pod["metadata"]["namespace"], name) for name in claims_of(pod)]
