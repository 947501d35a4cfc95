"""Changing one object so that it stays as it was, although nothing real is behind it any more."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.objects import (
    EMPTY,
    MIRROR,
    Object,
    annotations_of,
    controller_of,
    dig,
    find_condition,
    has_condition,
    is_deleting,
    is_finished,
    labels_of,
    with_fields,
    with_metadata,
    with_spec,
)
from hushkube.api.semantics.flow_schemas import AUTOUPDATE
from hushkube.api.wellknown import CONFIG_SOURCE_ANNOTATION, DECLARED_NODE_ANNOTATION, SERVICE_NAME_LABEL
from hushkube.registry.twin.entries import MAX_LISTED, Notes

HOLLOW = "hollow.hushkube.io/"
_A_YEAR = "8760h"
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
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
    if is_deleting(obj) and kind in (k.PODS, k.NAMESPACES, k.CUSTOM_RESOURCE_DEFINITIONS):
        notes.add("Left out, since they were being deleted", obj)
        return True
    is_of_servers = obj["metadata"].get("namespace") == "default" and "kubernetes" in (
        obj["metadata"]["name"] if kind in (k.SERVICES, k.ENDPOINTS) else "",
        labels_of(obj).get(SERVICE_NAME_LABEL),
    )
    is_join_token = obj.get("type") == "bootstrap.kubernetes.io/token"
    is_standing = annotations_of(obj).get(AUTOUPDATE) == "true"
    return kind in (*_PASSING, k.API_SERVICES) or is_of_servers or is_join_token or is_standing


def simulated(kind: k.Kind[Any], obj: Object, notes: Notes) -> Object:
    return _BY_KIND[kind](obj, notes) if kind in _BY_KIND else obj


def annotated(obj: Object, annotations: dict[str, str]) -> Object:
    """Those that it has already win."""
    return with_metadata(obj, annotations={**annotations, **annotations_of(obj)}) if annotations else obj


def _node(node: Object, notes: Notes) -> Object:
    if find_condition(node, "Ready") is not None and not has_condition(node, "Ready"):
        notes.add("Nodes that were not ready, and stay so", node)
        return node
    return with_metadata(node, annotations={**annotations_of(node), DECLARED_NODE_ANNOTATION: "true"})


def _pod(pod: Object, notes: Notes) -> Object:
    if MIRROR in annotations_of(pod):
        others = {
            key: text for key, text in annotations_of(pod).items() if key not in (MIRROR, CONFIG_SOURCE_ANNOTATION)
        }
        pod = with_metadata(pod, annotations=others or None)
    if "ephemeralContainers" in pod["spec"]:
        pod = with_spec(pod, ephemeralContainers=None)
        pod = with_fields(pod, status=with_fields(pod["status"], ephemeralContainerStatuses=None))
    if is_finished(pod) or "nodeName" not in pod["spec"]:
        return pod
    if "activeDeadlineSeconds" in pod["spec"]:
        notes.add("Freed of their deadline or time to live", pod)
        pod = with_spec(pod, activeDeadlineSeconds=None)
    return annotated(pod, {HOLLOW + name: value for name, value in _script_of(pod)})


def _script_of(pod: Object) -> Iterator[tuple[str, str]]:
    """The annotations by which a hollow node keeps each container in its state."""
    owner = controller_of(pod)
    status = pod.get("status", EMPTY)
    is_initialized = has_condition(pod, "Initialized")
    if owner is not None and owner["kind"] == "Job":
        yield "run-time", "forever"
    for field in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(field, ()):
            state = _state_of(container, field == "containerStatuses", is_initialized)
            if state is not None:
                name = f"{state[0]}.{container['name']}"
                yield (name if len(name) <= 63 else state[0]), state[1]


def _state_of(container: Object, is_main: bool, is_initialized: bool) -> tuple[str, str] | None:
    reason = dig(container, "state", "waiting", "reason")
    if reason in _PULL_FAILURES:
        return "fail-pull", "true"
    if reason == "CrashLoopBackOff":
        return "exit-code", str((dig(container, "lastState", "terminated", "exitCode") or 0) % 256)
    if reason is not None and reason != "PodInitializing":
        return "start-delay", _A_YEAR
    if dig(container, "state", "running") is None:
        return None
    if not is_main and not is_initialized:
        return "run-time", "forever"
    if container.get("started") is False:
        return "fail-probes", "startup"
    return None if container.get("ready") else ("fail-probes", "readiness")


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
