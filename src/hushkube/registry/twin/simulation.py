"""Changing one object so that it stays as it was, although nothing real is behind it any more."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.objects import (
    EMPTY,
    MIRROR,
    Object,
    annotations_of,
    dig,
    find_condition,
    has_condition,
    is_deleting,
    is_finished,
    key_of,
    labels_of,
    with_fields,
    with_metadata,
    with_spec,
)
from hushkube.api.semantics.flow_schemas import AUTOUPDATE
from hushkube.api.wellknown import CONFIG_SOURCE_ANNOTATION, DECLARED_NODE_ANNOTATION, SERVICE_NAME_LABEL
from hushkube.registry.twin.entries import MAX_LISTED, Notes

BEING_DELETED = "Left out, since they were being deleted"
_PASSING = (
    *(k.EVENTS, k.EVENTS_V1, k.LEASES, k.CERTIFICATE_SIGNING_REQUESTS),
    *(k.IP_ADDRESSES, k.SERVICE_CIDRS, k.COMPONENT_STATUSES),
)
_WEBHOOKS = (k.MUTATING_WEBHOOK_CONFIGURATIONS, k.VALIDATING_WEBHOOK_CONFIGURATIONS)


def is_left_out(kind: k.Kind[Any], obj: Object, notes: Notes) -> bool:
    """What belongs to the other cluster's own servers goes without a word."""
    if kind in _WEBHOOKS or (kind == k.API_SERVICES and dig(obj, "spec", "service")):
        notes.add("Set aside, since the servers that they lead to are not part of the twin", obj, MAX_LISTED)
        return True
    if is_deleting(obj) and kind == k.CUSTOM_RESOURCE_DEFINITIONS:
        notes.add(BEING_DELETED, obj)
        return True
    is_join_token = obj.get("type") == "bootstrap.kubernetes.io/token"
    is_standing = annotations_of(obj).get(AUTOUPDATE) == "true"
    return kind in (*_PASSING, k.API_SERVICES) or _leads_to_servers(kind, obj) or is_join_token or is_standing


def _leads_to_servers(kind: k.Kind[Any], obj: Object) -> bool:
    """Whether it is the Service `kubernetes`, or has its endpoints."""
    namespace, name = key_of(obj)
    if kind == k.ENDPOINT_SLICES:
        name = labels_of(obj).get(SERVICE_NAME_LABEL, "")
    return kind in (k.SERVICES, k.ENDPOINTS, k.ENDPOINT_SLICES) and (namespace, name) == ("default", "kubernetes")


def simulated(kind: k.Kind[Any], obj: Object, notes: Notes) -> Object:
    return _BY_KIND[kind](obj, notes) if kind in _BY_KIND else obj


def _node(node: Object, notes: Notes) -> Object:
    """A node that was lost stays lost, so nothing runs it. No node keeps the port of the other cluster's kubelet."""
    readiness = (find_condition(node, "Ready") or EMPTY).get("status")
    if readiness in ("False", "Unknown"):
        notes.add("Nodes that were not ready, and stay so", node)
    is_run = "false" if readiness == "Unknown" else "true"
    node = with_fields(node, status=with_fields(node.get("status", EMPTY), daemonEndpoints=None))
    return with_metadata(node, annotations={**annotations_of(node), DECLARED_NODE_ANNOTATION: is_run})


def _pod(pod: Object, notes: Notes) -> Object:
    if MIRROR in annotations_of(pod):
        others = {
            key: text for key, text in annotations_of(pod).items() if key not in (MIRROR, CONFIG_SOURCE_ANNOTATION)
        }
        pod = with_metadata(pod, annotations=others or None)
    if "ephemeralContainers" in pod["spec"]:
        pod = with_spec(pod, ephemeralContainers=None)
        pod = with_fields(pod, status=with_fields(pod.get("status", EMPTY), ephemeralContainerStatuses=None))
    if "activeDeadlineSeconds" in pod["spec"] and "nodeName" in pod["spec"] and not is_finished(pod):
        notes.add("Freed of their deadline or time to live", pod)
        pod = with_spec(pod, activeDeadlineSeconds=None)
    return pod


def _job(job: Object, notes: Notes) -> Object:
    is_done = has_condition(job, "Complete") or has_condition(job, "Failed")
    field = "ttlSecondsAfterFinished" if is_done else "activeDeadlineSeconds"
    if field in job["spec"]:
        notes.add("Freed of their deadline or time to live", job)
    return with_spec(job, **{field: None})


def _cron_job(cron_job: Object, notes: Notes) -> Object:
    if not cron_job["spec"].get("suspend"):
        notes.add("Suspended", cron_job)
    return with_spec(cron_job, suspend=True)


def _autoscaler(autoscaler: Object, notes: Notes) -> Object:
    notes.add("Kept from scaling down, since simulated pods have no real load", autoscaler)
    behavior = autoscaler["spec"].get("behavior", EMPTY)
    return with_spec(autoscaler, behavior={**behavior, "scaleDown": {"selectPolicy": "Disabled"}})


def _definition(definition: Object, notes: Notes) -> Object:
    if dig(definition, "spec", "conversion", "strategy") == "Webhook":
        notes.add("Their conversion webhook is set aside, so all versions show the same fields", definition, MAX_LISTED)
        definition = with_spec(definition, conversion={"strategy": "None"})
    return with_metadata(definition, generation=1)


def _volume(volume: Object, notes: Notes) -> Object:
    """Its files belong to the other cluster, which may be on this very machine."""
    if "hostPath" not in volume["spec"] or volume["spec"].get("persistentVolumeReclaimPolicy") == "Retain":
        return volume
    notes.add("Given the reclaim policy Retain, so that no directory is ever removed", volume)
    return with_spec(volume, persistentVolumeReclaimPolicy="Retain")


_BY_KIND: dict[k.Kind[Any], Callable[[Object, Notes], Object]] = {
    k.NODES: _node,
    k.PODS: _pod,
    k.JOBS: _job,
    k.CRON_JOBS: _cron_job,
    k.HORIZONTAL_POD_AUTOSCALERS: _autoscaler,
    k.CUSTOM_RESOURCE_DEFINITIONS: _definition,
    k.PERSISTENT_VOLUMES: _volume,
}
