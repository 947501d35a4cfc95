"""A Job's pods as objects: making them, and reading what the Job needs from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY, Object, annotations_of, dig, has_condition, parse_time, with_metadata
from hushkube.controllers.framework.pod_counts import PodCounts
from hushkube.controllers.framework.workload import pod_from

if TYPE_CHECKING:
    from hushkube.api.generated.types import Job, Pod

TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
"""This finalizer keeps a pod until the Job has counted it."""
INDEX = "batch.kubernetes.io/job-completion-index"
FAILURES = "batch.kubernetes.io/job-index-failure-count"
IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"


class JobPodState(NamedTuple):
    """What a Job counts its pods by: whether they have the tracking finalizer, and their restarts."""

    tracked: bool
    restarts: int


def is_tracked(pod: Object) -> bool:
    return TRACKING_FINALIZER in pod["metadata"].get("finalizers", ())


def is_indexed(job: Job) -> bool:
    return job["spec"].get("completionMode") == "Indexed"


def has_ended(job: Object) -> bool:
    return has_condition(job, "Complete") or has_condition(job, "Failed")


def number_on(pod: Object, annotation: str, default: int = 0) -> int:
    text = annotations_of(pod).get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 11 else default


def index_of(pod: Object) -> int:
    """-1 if it has none."""
    return number_on(pod, INDEX, -1)


def container_statuses(pod: Object) -> list[Object]:
    status = pod.get("status", EMPTY)
    return [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]


def empty_counts(job: Job) -> PodCounts[int]:
    def tag_of(pod: Pod) -> JobPodState:
        return JobPodState(is_tracked(pod), sum(each.get("restartCount", 0) for each in container_statuses(pod)))

    return PodCounts(tag_of, index_of if is_indexed(job) else None)


def end_time(pod: Object) -> float:
    """When the pod stopped, as well as can be told."""
    metadata = pod["metadata"]
    times = [dig(each, "state", "terminated", "finishedAt") for each in container_statuses(pod)]
    if times and all(times):
        return max(map(parse_time, times))
    if "deletionTimestamp" in metadata:
        return parse_time(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))
    changes = [each.get("lastTransitionTime") for each in dig(pod, "status", "conditions") or ()]
    return max(parse_time(time) for time in (metadata["creationTimestamp"], *changes) if time)


def plain_pod(job: Job) -> Object:
    return _tracked(pod_from(job, job["spec"]["template"]))


def indexed_pod(job: Job, index: int, failures: int, ignored: int) -> Object:
    template = job["spec"]["template"]
    name = job["metadata"]["name"]
    annotations = {INDEX: str(index)}
    if "backoffLimitPerIndex" in job["spec"]:
        annotations |= {FAILURES: str(failures)} | ({IGNORED_FAILURES: str(ignored)} if ignored else {})
    spec: Object = template["spec"]
    containers = {
        group: [*map(_with_index_variable, spec[group])] for group in ("initContainers", "containers") if group in spec
    }
    spec = {**spec, **containers, "hostname": f"{name}-{index}"}
    pod = pod_from(job, template, labels={INDEX: str(index)}, annotations=annotations, spec=spec)
    suffix = f"-{index}-"
    return with_metadata(_tracked(pod), generateName=name[: 58 - len(suffix)] + suffix)


def _tracked(pod: Object) -> Object:
    return (
        pod
        if is_tracked(pod)
        else with_metadata(pod, finalizers=[*pod["metadata"].get("finalizers", ()), TRACKING_FINALIZER])
    )


def _with_index_variable(container: Object) -> Object:
    variables = container.get("env", ())
    if any(variable["name"] == "JOB_COMPLETION_INDEX" for variable in variables):
        return container
    source = {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.labels['{INDEX}']"}}
    return {**container, "env": [*variables, {"name": "JOB_COMPLETION_INDEX", "valueFrom": source}]}
