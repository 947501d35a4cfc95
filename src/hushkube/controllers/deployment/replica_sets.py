"""A Deployment's ReplicaSets as objects: recognising, making and annotating them."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from hushkube.api.objects import EMPTY, Object, annotations_of, dig, with_fields, with_metadata
from hushkube.api.wellknown import LAST_APPLIED_ANNOTATION
from hushkube.controllers.deployment.sizes import ReplicaSetSize, RolloutBounds
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.controllers.framework.history import HashedName

if TYPE_CHECKING:
    from hushkube.api.generated.types import Deployment, ReplicaSet

HASH_LABEL = "pod-template-hash"
REVISION = "deployment.kubernetes.io/revision"
HISTORY = "deployment.kubernetes.io/revision-history"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"

MAX_HISTORY = 100
"""A set that is rolled back to again and again remembers this many of its earlier revisions."""

_INT64_DIGITS = 19
_NOT_INHERITED = (REVISION, HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, LAST_APPLIED_ANNOTATION)


def number_in(obj: Object, annotation: str) -> int | None:
    """The number in an annotation, or None if there is none."""
    text = annotations_of(obj).get(annotation, "")
    return int(text) if text.isdecimal() and len(text) <= _INT64_DIGITS else None


def size_of(replica_set: ReplicaSet | None) -> ReplicaSetSize:
    if replica_set is None:
        return ReplicaSetSize(0)
    status = replica_set.get("status", EMPTY)
    max_replicas = number_in(replica_set, MAX_REPLICAS) or 0
    return ReplicaSetSize(
        replica_set["spec"]["replicas"], status.get("replicas", 0), status.get("availableReplicas", 0), max_replicas
    )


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


def new_replica_set(deployment: Deployment, hashed_name: HashedName) -> ReplicaSet:
    selector = deployment["spec"]["selector"]
    template = deployment["spec"]["template"]
    hashed = _hashed(template, hashed_name.digest)
    metadata = {
        "name": hashed_name.name,
        "namespace": deployment["metadata"]["namespace"],
        "labels": hashed["labels"],
        "ownerReferences": [reference_to(deployment)],
    }
    spec = {
        "replicas": 0,
        "selector": {**selector, "matchLabels": {**selector.get("matchLabels", EMPTY), HASH_LABEL: hashed_name.digest}},
        "template": {**template, "metadata": hashed},
    }
    return cast("ReplicaSet", {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})


def as_newest(replica_set: ReplicaSet, deployment: Deployment, revision: int) -> ReplicaSet:
    """With the Deployment's annotations and `minReadySeconds`, and at least this revision."""
    annotations = dict(annotations_of(replica_set))
    annotations |= {name: text for name, text in annotations_of(deployment).items() if name not in _NOT_INHERITED}
    before = number_in(replica_set, REVISION) or 0
    if before < revision:
        annotations[REVISION] = str(revision)
        if before:
            earlier = annotations[HISTORY].split(",") if HISTORY in annotations else []
            annotations[HISTORY] = ",".join([*earlier, str(before)][-MAX_HISTORY:])
    spec = with_fields(replica_set["spec"], minReadySeconds=deployment["spec"].get("minReadySeconds"))
    return with_fields(with_metadata(replica_set, annotations=annotations), spec=spec)


def resized(replica_set: ReplicaSet, replicas: int, bounds: RolloutBounds) -> ReplicaSet:
    annotations = {DESIRED_REPLICAS: str(bounds.replicas), MAX_REPLICAS: str(bounds.replicas + bounds.surge)}
    annotated = with_metadata(replica_set, annotations={**annotations_of(replica_set), **annotations})
    return with_fields(annotated, spec=with_fields(replica_set["spec"], replicas=replicas))
