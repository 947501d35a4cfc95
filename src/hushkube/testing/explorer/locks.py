"""The objects by which copies of an operator elect a leader."""

from __future__ import annotations

from contextlib import suppress

from hushkube.api.objects import Object, annotations_of
from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import ClusterError
from hushkube.testing.explorer.relevance import LEADER_ANNOTATION, PEERINGS, ObjectKey

_LONG_AGO = "2000-01-01T00:00:00.000000Z"


def is_lock(key: ObjectKey, obj: Object | None) -> bool:
    """A Lease, kopf's peering, or an object with a leader's record, such as the official Python client's ConfigMap."""
    return key.plural in ("leases", *PEERINGS) or (obj is not None and LEADER_ANNOTATION in annotations_of(obj))


def release(cluster: Cluster, lock: ObjectKey, *, is_own: bool) -> None:
    """Spare a successor the wait. A lock that the operator has not made stays, since it may be unable to make one."""
    target = f"{lock.plural}/{lock.name}"
    with suppress(ClusterError):  # it is gone already
        if is_own:
            cluster.delete(target, namespace=lock.namespace)
        else:
            cluster.patch(target, _vacancy(lock), namespace=lock.namespace)


def _vacancy(lock: ObjectKey) -> Object:
    if lock.plural == "leases":
        return {"spec": {"holderIdentity": "", "renewTime": _LONG_AGO}}
    if lock.plural in PEERINGS:
        return {"status": None}
    return {"metadata": {"annotations": {LEADER_ANNOTATION: None}}}
