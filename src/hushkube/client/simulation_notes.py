"""Where simulation is what stands in a pod's way, or in the way of others, and how to run it for real."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.objects import EMPTY, Object, controller_of, dig, is_finished, key_of, labels_of
from hushkube.api.semantics.references import sources_of
from hushkube.api.semantics.simulation import container_ids, is_chosen, is_hollow, is_simulated
from hushkube.api.status import Forbidden, NotFound
from hushkube.api.values.selectors import from_labels
from hushkube.api.wellknown import REAL_PODS_LABEL
from hushkube.client.blocking import BlockingClient

MAX_NAMED = 3

_CURE = "start the cluster with --simulate-pods and choose {} with a PodRule that has `real: true`"


def simulation_notes(client: BlockingClient, pod: Object, node: Object | None) -> list[str]:
    """Sentences to follow the verdict. What the user may not read is left out."""
    notes: list[str] = []
    for source in (_of_choice, _of_missing_sources, _of_finished_job, _of_webhooks):
        with suppress(Forbidden):
            notes += source(client, pod, node)
    return notes


def _of_choice(client: BlockingClient, pod: Object, node: Object | None) -> Iterator[str]:
    if node is None and REAL_PODS_LABEL in pod["spec"].get("nodeSelector", EMPTY):
        if not _list(client, k.NODES, labelSelector=REAL_PODS_LABEL):
            yield "It is chosen to run for real, but no node takes such pods: start the cluster with --simulate-pods."
    elif is_chosen(pod) and is_simulated(pod):
        yield "It is chosen to run for real, but is simulated: it is tied to a hollow node, or was chosen too late."


def _of_missing_sources(client: BlockingClient, pod: Object, node: Object | None) -> Iterator[str]:
    """The Job may be gone, as Helm's hooks are when they have succeeded. Its events stay."""
    is_mixed = node is not None and "metadata" in node and (is_hollow(node) or REAL_PODS_LABEL in labels_of(node))
    if not is_mixed or dig(pod, "status", "phase") != "Pending":
        return
    namespace = key_of(pod)[0]
    complaints = " ".join(_complaints(pod))
    needed = [(kind, name) for kind, name in sources_of(pod) if f'"{name}"' in complaints]
    missing = [f"{kind.name} {name}" for kind, name in needed if _is_missing(client, kind, namespace, name)]
    if not missing:
        return
    jobs = _simulated_jobs(client, namespace)
    if jobs:
        lack = f"{_listed(missing)} may be for a Job to make, and {_listed([f'Job {job}' for job in jobs])}"
        yield f"{lack} only seemed to succeed: a simulated pod runs no command. To run it, {_CURE.format('its pods')}."


def _of_finished_job(client: BlockingClient, pod: Object, node: Object | None) -> Iterator[str]:
    if is_simulated(pod) and dig(pod, "status", "phase") == "Succeeded":
        yield f"It was simulated, so its command never ran and has made nothing. To run it, {_CURE.format('it')}."


def _of_webhooks(client: BlockingClient, pod: Object, node: Object | None) -> Iterator[str]:
    if not is_simulated(pod) or is_finished(pod):
        return
    namespace = key_of(pod)[0]
    selectors = {key_of(each)[1]: dig(each, "spec", "selector") for each in _list(client, k.SERVICES, namespace)}
    services = {name for name, labels in selectors.items() if labels and from_labels(labels).matches(labels_of(pod))}
    if not services:
        return
    for what, service in _called_services(client):
        if service and service["namespace"] == namespace and service["name"] in services:
            called = f"It is simulated, so nothing answers when {what} calls it through Service {service['name']}"
            yield f"{called}. To run it, {_CURE.format('it')}."
            return


def _called_services(client: BlockingClient) -> Iterator[tuple[str, Object | None]]:
    for kind in (k.VALIDATING_WEBHOOK_CONFIGURATIONS, k.MUTATING_WEBHOOK_CONFIGURATIONS):
        for configuration in _list(client, kind):
            for webhook in configuration.get("webhooks", ()):
                yield f"the webhook {webhook['name']}", webhook["clientConfig"].get("service")
    for each in _list(client, k.API_SERVICES):
        yield f"the APIService {key_of(each)[1]}", dig(each, "spec", "service")
    for each in _list(client, k.CUSTOM_RESOURCE_DEFINITIONS):
        service = dig(each, "spec", "conversion", "webhook", "clientConfig", "service")
        yield f"the conversion webhook of {key_of(each)[1]}", service


def _complaints(pod: Object) -> Iterator[str]:
    for field in ("initContainerStatuses", "containerStatuses"):
        for container in pod["status"].get(field, ()):
            yield dig(container, "state", "waiting", "message") or ""


def _simulated_jobs(client: BlockingClient, namespace: str) -> list[str]:
    """Those that have completed, unless a pod shows that they have run for real."""
    events = _list(client, k.EVENTS, namespace, fieldSelector="involvedObject.kind=Job,reason=Completed")
    jobs = {event["involvedObject"]["name"]: True for event in events}
    for pod in _list(client, k.PODS, namespace, fieldSelector="status.phase=Succeeded"):
        owner = controller_of(pod)
        if owner is not None and owner["kind"] == "Job" and container_ids(pod):
            jobs[owner["name"]] = is_simulated(pod)
    return sorted(name for name, was_simulated in jobs.items() if was_simulated)


def _is_missing(client: BlockingClient, kind: k.Kind[Any], namespace: str, name: str) -> bool:
    try:
        client.request("GET", kind.path(namespace, name))
    except NotFound:
        return True
    return False


def _list(client: BlockingClient, kind: k.Kind[Any], namespace: str = "", **query: str) -> Sequence[Object]:
    return client.request("GET", kind.path(namespace), query=query)["items"] or ()


def _listed(names: Sequence[str]) -> str:
    more = [f"{len(names) - MAX_NAMED} more"] if len(names) > MAX_NAMED else []
    return " and ".join([*names[:MAX_NAMED], *more])
