"""DefaultStorageClass, StorageObjectInUseProtection and PersistentVolumeClaimResize."""

from fractions import Fraction
from functools import partial
from typing import cast

from hushkube.api import kinds as k
from hushkube.api.generated.types import PersistentVolumeClaim
from hushkube.api.objects import Object, annotations_of, with_metadata, with_spec
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.wellknown import DEFAULT_CLASS_ANNOTATION, STORAGE_CLASS_ANNOTATION
from hushkube.registry.admission.plugins.default_class import Defaults, annotated_with, follow_defaults, newest
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_DEFAULT_ANNOTATIONS = (DEFAULT_CLASS_ANNOTATION, "storageclass.beta.kubernetes.io/is-default-class")


def default_class_steps(context: PluginContext) -> Steps:
    defaults = follow_defaults(context.store, k.STORAGE_CLASSES, annotated_with(*_DEFAULT_ANNOTATIONS))
    return [Step(Phase.MUTATE, partial(_add_default_class, defaults), [k.PERSISTENT_VOLUME_CLAIMS])]


def protection_steps(context: PluginContext) -> Steps:
    """The finalizers keep a claim or a volume while it is in use."""
    return [
        Step(Phase.MUTATE, partial(_add_finalizer, "kubernetes.io/pvc-protection"), [k.PERSISTENT_VOLUME_CLAIMS]),
        Step(Phase.MUTATE, partial(_add_finalizer, "kubernetes.io/pv-protection"), [k.PERSISTENT_VOLUMES]),
    ]


def resize_steps(context: PluginContext) -> Steps:
    return [Step(Phase.VALIDATE, partial(_check_expansion, context.store), [k.PERSISTENT_VOLUME_CLAIMS], ["UPDATE"])]


def _add_default_class(
    defaults: Defaults, attributes: Attributes, claim: PersistentVolumeClaim
) -> PersistentVolumeClaim:
    if "storageClassName" in claim.get("spec", {}) or STORAGE_CLASS_ANNOTATION in annotations_of(claim):
        return claim
    return with_spec(claim, storageClassName=newest(defaults))


def _add_finalizer(finalizer: str, attributes: Attributes, obj: Object) -> Object:
    present = obj["metadata"].get("finalizers", [])
    return obj if finalizer in present else with_metadata(obj, finalizers=[*present, finalizer])


def _check_expansion(store: Store, attributes: Attributes, claim: PersistentVolumeClaim) -> None:
    """A claim may grow only if its class allows that."""
    old = cast(PersistentVolumeClaim, attributes.old)
    if _size(claim) <= _size(old):
        return
    name = _class_name(claim)
    storage_class = store[k.STORAGE_CLASSES].get("", name) if name == _class_name(old) else None
    if storage_class is None or not storage_class.get("allowVolumeExpansion"):
        raise attributes.forbidden(
            claim,
            "only dynamically provisioned pvc can be resized and "
            "the storageclass that provisions the pvc must support resize",
        )


def _size(claim: PersistentVolumeClaim) -> Fraction:
    return parse_quantity(claim["spec"]["resources"]["requests"]["storage"])


def _class_name(claim: PersistentVolumeClaim) -> str:
    return annotations_of(claim).get(STORAGE_CLASS_ANNOTATION, claim["spec"].get("storageClassName", ""))
