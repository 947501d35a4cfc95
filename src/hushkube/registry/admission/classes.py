"""Filling in what a priority, runtime, storage or ingress class stands for."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from hushkube.api.kinds import INGRESS_CLASSES, PRIORITY_CLASSES, RUNTIME_CLASSES, STORAGE_CLASSES, Kind
from hushkube.api.objects import Object, annotations_of, dig, with_fields, with_metadata
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.wellknown import DEFAULT_CLASS_ANNOTATION, STORAGE_CLASS_ANNOTATION
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def _with_spec(obj: Object, **changes: object) -> Object:
    return with_fields(obj, spec=with_fields(obj.get("spec", {}), **changes))


def _default_priority(store: Store) -> Object | None:
    return next((found for found in store[PRIORITY_CLASSES].within() if found.get("globalDefault")), None)


def add_priority(store: Store, attributes: Attributes, pod: Object) -> Object:
    name = pod["spec"].get("priorityClassName")
    found = store[PRIORITY_CLASSES].get("", name) if name else _default_priority(store) or {}
    if found is None:
        raise attributes.forbidden(pod, f"no PriorityClass with name {name} was found")
    derived = {
        "priority": found.get("value", 0),
        "preemptionPolicy": found.get("preemptionPolicy", "PreemptLowerPriority"),
    }
    for field, value in derived.items():
        if pod["spec"].get(field, value) != value:
            why = (
                f"spec.{field} ({pod['spec'][field]}) must be left out: the PriorityClass decides it, and gives {value}"
            )
            raise attributes.forbidden(pod, why)
    return _with_spec(pod, priorityClassName=dig(found, "metadata", "name"), **derived)


def keep_priority(attributes: Attributes, pod: Object) -> Object:
    old = (attributes.old or pod)["spec"]
    left_out = {
        field: old[field] for field in ("priority", "preemptionPolicy") if field in old and field not in pod["spec"]
    }
    return _with_spec(pod, **left_out) if left_out else pod


def check_one_default(store: Store, attributes: Attributes, new: Object) -> None:
    other = dig(_default_priority(store) or {}, "metadata", "name")
    if new.get("globalDefault") and other not in (None, attributes.call.name):
        raise attributes.forbidden(
            new, f"PriorityClass {other} is already marked as default. Only one default can exist"
        )


def add_runtime_class(store: Store, attributes: Attributes, pod: Object) -> Object:
    spec = pod["spec"]
    name = spec.get("runtimeClassName")
    found = store[RUNTIME_CLASSES].get("", name) if name else {}
    if found is None:
        raise attributes.forbidden(pod, f'pod rejected: RuntimeClass "{name}" not found')
    overhead = dig(found, "overhead", "podFixed")
    if spec.get("overhead", overhead) != overhead:
        raise attributes.forbidden(
            pod, "pod rejected: spec.overhead must be left out, or be that of the pod's RuntimeClass"
        )
    if not name:
        return pod
    selector = dig(found, "scheduling", "nodeSelector") or {}
    own = spec.get("nodeSelector", {})
    clashes = [label for label in selector if own.get(label, selector[label]) != selector[label]]
    if clashes:
        raise attributes.forbidden(
            pod, f"conflict: the pod and its RuntimeClass select different values of {clashes[0]}"
        )
    tolerations = spec.get("tolerations", [])
    tolerations = tolerations + [t for t in dig(found, "scheduling", "tolerations") or () if t not in tolerations]
    return _with_spec(pod, overhead=overhead, nodeSelector={**own, **selector} or None, tolerations=tolerations or None)


def _newest_default(store: Store, kind: Kind[Any], *marks: str) -> str | None:
    marked = [found["metadata"] for found in store[kind].within() if "true" in map(annotations_of(found).get, marks)]
    by_name = sorted(marked, key=lambda metadata: metadata["name"])
    return max(by_name, key=lambda metadata: metadata["creationTimestamp"])["name"] if marked else None


def default_storage_class(store: Store, attributes: Attributes, claim: Object) -> Object:
    if "storageClassName" in claim.get("spec", {}) or STORAGE_CLASS_ANNOTATION in annotations_of(claim):
        return claim
    marks = (DEFAULT_CLASS_ANNOTATION, "storageclass.beta.kubernetes.io/is-default-class")
    return _with_spec(claim, storageClassName=_newest_default(store, STORAGE_CLASSES, *marks))


def check_expansion(store: Store, attributes: Attributes, claim: Object) -> None:
    """A claim may grow only if its class allows that."""
    if attributes.old is None or _size(claim) <= _size(attributes.old):
        return
    name = _class_name(claim)
    storage_class = store[STORAGE_CLASSES].get("", name) if name == _class_name(attributes.old) else None
    if storage_class is None or not storage_class.get("allowVolumeExpansion"):
        raise attributes.forbidden(
            claim,
            "only dynamically provisioned pvc can be resized and "
            "the storageclass that provisions the pvc must support resize",
        )


def _size(claim: Object) -> Fraction:
    return parse_quantity(claim["spec"]["resources"]["requests"]["storage"])


def _class_name(claim: Object) -> str:
    name: str = annotations_of(claim).get(STORAGE_CLASS_ANNOTATION, claim["spec"].get("storageClassName", ""))
    return name


def default_ingress_class(store: Store, attributes: Attributes, ingress: Object) -> Object:
    if "ingressClassName" in ingress.get("spec", {}) or "kubernetes.io/ingress.class" in annotations_of(ingress):
        return ingress
    mark = "ingressclass.kubernetes.io/is-default-class"
    return _with_spec(ingress, ingressClassName=_newest_default(store, INGRESS_CLASSES, mark))


def protect(what: str) -> Callable[[Attributes, Object], Object]:
    """Add the finalizer that keeps a claim or a volume while it is in use."""
    finalizer = f"kubernetes.io/{what}-protection"

    def add(attributes: Attributes, obj: Object) -> Object:
        present = obj["metadata"].get("finalizers", [])
        return obj if finalizer in present else with_metadata(obj, finalizers=[*present, finalizer])

    return add
