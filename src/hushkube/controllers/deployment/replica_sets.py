"""A Deployment's ReplicaSets as objects: recognising, making and annotating them."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from hushkube.api.objects import EMPTY, Object, annotations_of, dig, with_fields, with_metadata
from hushkube.api.wellknown import LAST_APPLIED_ANNOTATION
from hushkube.controllers.deployment.sizes import Bounds, Size
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.controllers.framework.history import Named

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, ReplicaSet

HASH_LABEL = "pod-template-hash"
REVISION, HISTORY, DESIRED, CEILING = (
    f"deployment.kubernetes.io/{name}" for name in ("revision", "revision-history", "desired-replicas", "max-replicas")
)
MAX_HISTORY = 100
"""A set that is rolled back to again and again remembers this many of its earlier revisions."""

_NOT_INHERITED = (REVISION, HISTORY, DESIRED, CEILING, LAST_APPLIED_ANNOTATION)


def noted(obj: Object, annotation: str) -> int | None:
    text = annotations_of(obj).get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def size_of(replica_set: ReplicaSet | None) -> Size:
    if replica_set is None:
        return Size(0)
    status = replica_set.get("status", EMPTY)
    ceiling = noted(replica_set, CEILING) or 0
    return Size(replica_set["spec"]["replicas"], status.get("replicas", 0), status.get("availableReplicas", 0), ceiling)


def is_observed(replica_set: ReplicaSet) -> bool:
    return (dig(replica_set, "status", "observedGeneration") or 0) >= replica_set["metadata"].get("generation", 0)


def has_template_of(replica_set: ReplicaSet, deployment: Deployment) -> bool:
    ours = deployment["spec"]["template"]
    theirs = replica_set["spec"]["template"]
    return ours["spec"] == theirs["spec"] and _hashed(ours, "") == _hashed(theirs, "")


def _hashed(template: Object, digest: str) -> Object:
    """The template's metadata, with this hash."""
    metadata = template.get("metadata", EMPTY)
    return {**metadata, "labels": {**metadata.get("labels", EMPTY), HASH_LABEL: digest}}


def blank_set(deployment: Deployment, named: Named) -> ReplicaSet:
    selector = deployment["spec"]["selector"]
    template = deployment["spec"]["template"]
    hashed = _hashed(template, named.digest)
    metadata = {
        "name": named.name,
        "namespace": deployment["metadata"]["namespace"],
        "labels": hashed["labels"],
        "ownerReferences": [reference_to(deployment)],
    }
    spec = {
        "replicas": 0,
        "selector": {**selector, "matchLabels": {**selector.get("matchLabels", EMPTY), HASH_LABEL: named.digest}},
        "template": {**template, "metadata": hashed},
    }
    return cast("ReplicaSet", {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})


def as_newest(replica_set: ReplicaSet, deployment: Deployment, revision: int) -> ReplicaSet:
    """With the Deployment's annotations and `minReadySeconds`, and at least this revision."""
    annotations = dict(annotations_of(replica_set))
    annotations |= {name: text for name, text in annotations_of(deployment).items() if name not in _NOT_INHERITED}
    before = noted(replica_set, REVISION) or 0
    if before < revision:
        annotations[REVISION] = str(revision)
        if before:
            earlier = annotations[HISTORY].split(",") if HISTORY in annotations else []
            annotations[HISTORY] = ",".join([*earlier, str(before)][-MAX_HISTORY:])
    spec = with_fields(replica_set["spec"], minReadySeconds=deployment["spec"].get("minReadySeconds"))
    return with_fields(with_metadata(replica_set, annotations=annotations), spec=spec)


def resized(replica_set: ReplicaSet, replicas: int, bounds: Bounds) -> ReplicaSet:
    marks = {DESIRED: str(bounds.replicas), CEILING: str(bounds.replicas + bounds.surge)}
    marked = with_metadata(replica_set, annotations={**annotations_of(replica_set), **marks})
    return with_fields(marked, spec=with_fields(replica_set["spec"], replicas=replicas))
