"""The ways in which some kinds' verbs differ from the usual, as upstream has them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hushkube.api import kinds as k
from hushkube.api.generated.types import CustomResourceDefinition, Namespace, Pod
from hushkube.api.objects import (
    Object,
    dig,
    is_deleting,
    is_finished,
    parse_time,
    timestamp,
    with_fields,
    with_metadata,
)

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"


class Traits(NamedTuple):
    """What sets one kind's verbs apart."""

    created_by_put: bool = False
    needs_revision: bool = False
    """An update must say which resourceVersion it replaces."""
    shown_when_deleted: bool = False
    """A deletion answers with the object, and not with a Status."""
    orphans_by_default: bool = False
    grace: Callable[[Any, int | None], int] | None = None
    """The seconds that a deletion allows, given those asked for."""
    on_delete: Callable[[Any], Object] = lambda obj: obj
    is_held: Callable[[Any], bool] = lambda obj: False
    """Whether something besides `metadata.finalizers` keeps a deleted object."""
    must_announce: Callable[[Any], bool] = lambda obj: False
    """Whether a deletion that removes this object at once must first store it as being deleted."""
    as_removed: Callable[[Any], Object] = lambda obj: obj
    """The last stored state, as the event of its removal shows it."""
    compared_as_bytes: str = ""
    """A field whose JSON text clients compare with their own, so that it must be spelled as Go spells it."""


def _pod_grace(pod: Pod, asked: int | None) -> int:
    if not pod["spec"].get("nodeName") or is_finished(pod):
        return 0
    seconds: int = pod["spec"].get("terminationGracePeriodSeconds", 0) if asked is None else asked
    return 1 if seconds < 0 else min(seconds, 100 * 365 * 86400)  # so that the deadline is a time that can be written


def _must_announce_pod(pod: Pod) -> bool:
    """A pod that has ended after its deletion was asked for has nothing left to tell, which saves a write."""
    return not (is_deleting(pod) and is_finished(pod))


def _removed_pod(pod: Pod) -> Pod:
    """Only a deletion with no grace period removes a pod."""
    grace = pod["metadata"].get("deletionGracePeriodSeconds")
    if not grace:
        return pod
    asked_at = parse_time(pod["metadata"]["deletionTimestamp"]) - grace
    return with_metadata(pod, deletionTimestamp=timestamp(asked_at), deletionGracePeriodSeconds=0)


def _terminate_namespace(namespace: Namespace) -> Namespace:
    terminating = with_fields(namespace, status=with_fields(namespace["status"], phase="Terminating"))
    return with_metadata(terminating, deletionGracePeriodSeconds=None)


def _terminate_definition(definition: CustomResourceDefinition) -> CustomResourceDefinition:
    finalizers = [*definition["metadata"].get("finalizers", ()), CLEANUP_FINALIZER]
    generation = definition["metadata"]["generation"] - 1  # unlike other kinds, it keeps the one that it had
    pending = {
        "type": "Terminating",
        "status": "True",
        "lastTransitionTime": definition["metadata"]["deletionTimestamp"],
        "reason": "InstanceDeletionPending",
        "message": "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
    }
    status = with_fields(definition["status"], conditions=[*(definition["status"].get("conditions") or ()), pending])
    return with_metadata(
        with_fields(definition, status=status),
        finalizers=list(dict.fromkeys(finalizers)),
        deletionGracePeriodSeconds=None,
        generation=generation,
    )


_USUAL = Traits()
_CUSTOM = Traits(needs_revision=True)
_PUT = Traits(created_by_put=True)
_SHOWN = Traits(shown_when_deleted=True)
_SHOWN_STRICT = Traits(shown_when_deleted=True, needs_revision=True)

_TRAITS: dict[k.Kind[Any], Traits] = {
    **dict.fromkeys(k.BUILT_IN, _USUAL),
    k.PODS: Traits(
        shown_when_deleted=True, grace=_pod_grace, must_announce=_must_announce_pod, as_removed=_removed_pod
    ),
    k.NAMESPACES: Traits(
        shown_when_deleted=True,
        on_delete=_terminate_namespace,
        is_held=lambda namespace: bool(dig(namespace, "spec", "finalizers")),
    ),
    k.CUSTOM_RESOURCE_DEFINITIONS: Traits(needs_revision=True, on_delete=_terminate_definition),
    k.CONTROLLER_REVISIONS: Traits(compared_as_bytes="data"),
    k.SERVICES: Traits(created_by_put=True, shown_when_deleted=True),
    k.LEASES: Traits(created_by_put=True, needs_revision=True),
    k.RUNTIME_CLASSES: Traits(created_by_put=True, needs_revision=True),
    **dict.fromkeys((k.REPLICATION_CONTROLLERS, k.JOBS), Traits(orphans_by_default=True)),
    **dict.fromkeys((k.ENDPOINTS, k.EVENTS, k.EVENTS_V1, k.LIMIT_RANGES), _PUT),
    **dict.fromkeys((k.ROLES, k.ROLE_BINDINGS, k.CLUSTER_ROLES, k.CLUSTER_ROLE_BINDINGS), _PUT),
    **dict.fromkeys((k.SERVICE_ACCOUNTS, k.POD_TEMPLATES, k.RESOURCE_QUOTAS, k.STORAGE_CLASSES), _SHOWN),
    **dict.fromkeys((k.PERSISTENT_VOLUMES, k.PERSISTENT_VOLUME_CLAIMS, k.VOLUME_ATTRIBUTES_CLASSES), _SHOWN),
    **dict.fromkeys((k.DEVICE_CLASSES, k.RESOURCE_CLAIMS, k.RESOURCE_CLAIM_TEMPLATES, k.RESOURCE_SLICES), _SHOWN),
    **dict.fromkeys((k.CSI_DRIVERS, k.CSI_NODES, k.VOLUME_ATTACHMENTS), _SHOWN_STRICT),
    **dict.fromkeys((k.POD_DISRUPTION_BUDGETS, k.API_SERVICES, k.CSI_STORAGE_CAPACITIES), _CUSTOM),
    **dict.fromkeys((k.MUTATING_WEBHOOK_CONFIGURATIONS, k.VALIDATING_WEBHOOK_CONFIGURATIONS), _CUSTOM),
    **dict.fromkeys((k.VALIDATING_ADMISSION_POLICIES, k.VALIDATING_ADMISSION_POLICY_BINDINGS), _CUSTOM),
}


def traits_of(kind: k.Kind[Any]) -> Traits:
    return _TRAITS.get(kind, _CUSTOM)
