"""Pods: the defaults that a template does not get, the first status, and what an update may change."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from hushkube.api.builtin.groups.core.placement import with_label_keys
from hushkube.api.builtin.groups.core.pod_specs import CONTAINER_LISTS
from hushkube.api.builtin.groups.core.pod_updates import update_faults
from hushkube.api.builtin.groups.core.resources import pod_level_faults, with_pod_requests
from hushkube.api.objects import EMPTY, Object, labels_of, with_fields, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import forbidden, invalid
from hushkube.api.values.quantity import milli
from hushkube.base.memo import by_identity

book = Rulebook("core.v1")

_PENDING = {qos: {"phase": "Pending", "qosClass": qos} for qos in ("BestEffort", "Burstable", "Guaranteed")}


@book.fill("Pod")
def _pod_defaults(pod: Draft) -> None:
    pod["spec"] = _with_pod_defaults(pod["spec"])


@by_identity
def _with_pod_defaults(spec: Object) -> Object:
    changes: dict[str, object] = {} if "enableServiceLinks" in spec else {"enableServiceLinks": True}
    if spec["terminationGracePeriodSeconds"] < 0:
        changes["terminationGracePeriodSeconds"] = 1
    for field in ("containers", "initContainers"):
        given = spec.get(field)
        filled = _filled(given, "hostNetwork" in spec) if given else given
        if filled is not given:
            changes[field] = filled
    if changes:
        spec = {**spec, **changes}
    return {**spec, "resources": with_pod_requests(spec)} if "limits" in spec.get("resources", EMPTY) else spec


@by_identity
def _filled(containers: Sequence[Object], host_network: bool) -> Sequence[Object]:
    filled = [_filled_container(container, host_network) for container in containers]
    return containers if filled == containers else filled


def _filled_container(container: Object, host_network: bool) -> Object:
    resources = container["resources"]
    if "limits" in resources:
        requests = resources["limits"] | resources.get("requests", EMPTY)
        container = {**container, "resources": {**resources, "requests": requests}}
    if host_network and "ports" in container:
        return {**container, "ports": [{"hostPort": port["containerPort"], **port} for port in container["ports"]]}
    return container


@book.fill("PodStatus")
def _first_address(status: Draft) -> None:
    """`podIP` is the first of `podIPs`. If they disagree, the older field wins."""
    listed = status["podIPs"][0]["ip"] if "podIPs" in status else None
    if "podIP" not in status:
        if listed:
            status["podIP"] = listed
    elif status["podIP"] != listed:
        status["podIPs"] = [{"ip": status["podIP"]}]


book.free("PodStatus", "phase qosClass conditions containerStatuses initContainerStatuses ephemeralContainerStatuses")
book.free("PodIP HostIP")
_addresses = c.all_of(c.each(lambda entry: c.ip_address(entry["ip"])), c.unique("ip", at=""))
book.fields(
    "PodStatus",
    nominatedNodeName=c.dns_subdomain,
    observedGeneration=c.non_negative,
    podIPs=_addresses,
    hostIPs=_addresses,
)
book.disabled("ContainerStatus", "stopSignal")


def qos_class(spec: Object) -> str:
    if spec.get("resources"):
        return _qos_class(spec["resources"])
    containers = *(spec["containers"] or ()), *spec.get("initContainers", ())
    return _qos_class(*map(itemgetter("resources"), containers))


@by_identity
def _qos_class(*requirements: Object) -> str:
    requests: Counter[str] = Counter()
    limits: Counter[str] = Counter()
    all_limited = True
    for resources in requirements:
        own_limits = _cpu_and_memory(resources.get("limits", EMPTY))
        requests += _cpu_and_memory(resources.get("requests", EMPTY))
        limits += own_limits
        all_limited &= len(own_limits) == 2
    if not requests and not limits:
        return "BestEffort"
    return "Guaranteed" if all_limited and requests == limits else "Burstable"


def _cpu_and_memory(amounts: Object) -> Counter[str]:
    return +Counter({name: milli(amounts[name]) for name in ("cpu", "memory") if name in amounts})


def _prepare(pod: Object, old: Object | None, subresource: str) -> Object:
    if old is None:
        return {**pod, "spec": _with_label_keys(pod["spec"], labels_of(pod)), "status": _first_status(pod)}
    if subresource == "status":
        if "qosClass" not in pod["status"] and "qosClass" in old["status"]:
            pod = {**pod, "status": {**pod["status"], "qosClass": old["status"]["qosClass"]}}
        return pod
    if subresource == "ephemeralcontainers":
        return _only(pod, old, with_fields(old["spec"], ephemeralContainers=pod["spec"].get("ephemeralContainers")))
    if subresource == "resize":
        return _only(pod, old, _resized(pod["spec"], old["spec"]))
    return pod


def _only(pod: Object, old: Object, spec: Object) -> Object:
    return with_metadata({**old, "spec": spec}, managedFields=pod["metadata"].get("managedFields"))


def _resized(spec: Object, old: Object) -> Object:
    resized = dict(old)
    for field in ("containers", "initContainers"):
        wanted = spec.get(field) or []
        stored = old.get(field, [])
        if [each["name"] for each in wanted] != [each["name"] for each in stored]:
            return spec  # validation refuses it
        if stored:
            resized[field] = [
                with_fields(was, resources=now["resources"], resizePolicy=now.get("resizePolicy"))
                for now, was in zip(wanted, stored, strict=True)
            ]
    return resized


def _first_status(pod: Object) -> Object:
    status = _PENDING[qos_class(pod["spec"])]
    if "schedulingGates" not in pod["spec"]:
        return status
    gated = {
        "type": "PodScheduled",
        "status": "False",
        "lastProbeTime": None,
        "lastTransitionTime": pod["metadata"].get("creationTimestamp"),
        "reason": "SchedulingGated",
        "message": "Scheduling is blocked due to non-empty scheduling gates",
    }
    return {**status, "conditions": [gated]}


def _with_label_keys(spec: Object, labels: Object) -> Object:
    if "topologySpreadConstraints" in spec:
        spec = {**spec, "topologySpreadConstraints": _keyed_terms(spec["topologySpreadConstraints"], labels)}
    return {**spec, "affinity": _keyed_affinity(spec["affinity"], labels)} if "affinity" in spec else spec


@by_identity
def _keyed_terms(terms: Sequence[Object], labels: Object) -> Sequence[Object]:
    keyed = [
        {**term, "podAffinityTerm": with_label_keys(term["podAffinityTerm"], labels)}
        if "podAffinityTerm" in term
        else with_label_keys(term, labels)
        for term in terms
    ]
    return terms if keyed == terms else keyed


@by_identity
def _keyed_affinity(affinity: Object, labels: Object) -> Object:
    keyed: dict[str, Any] = dict(affinity)
    for side in affinity.keys() & {"podAffinity", "podAntiAffinity"}:
        keyed[side] = {strength: _keyed_terms(terms, labels) for strength, terms in affinity[side].items()}
    return affinity if keyed == affinity else keyed


def _check(pod: Object, old: Object | None, subresource: str) -> Faults:
    spec = pod["spec"]
    if old is not None:
        yield from update_faults(pod, old, subresource)
        if subresource == "resize" and qos_class(spec) != qos_class(old["spec"]):
            yield invalid("spec", qos_class(spec), "Pod QOS Class may not change as a result of resizing")
    else:
        if "ephemeralContainers" in spec:
            yield forbidden(
                "spec.ephemeralContainers", "cannot be set on create; use the ephemeralcontainers subresource"
            )
        if "nodeName" in spec and "schedulingGates" in spec:
            yield forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared")
    if old is None or spec is not old["spec"]:
        if "resources" in spec:
            yield from c.under("spec", pod_level_faults(spec))
        for field in CONTAINER_LISTS:
            for index, container in enumerate(spec.get(field) or ()):
                image = container.get("image", "")
                if image != image.strip():
                    yield invalid(f"spec.{field}[{index}].image", image, "must not have leading or trailing whitespace")


_SELECTABLE = (
    "spec.restartPolicy spec.schedulerName spec.serviceAccountName status.phase status.podIP status.nominatedNodeName"
)
book.kind(
    "Pod",
    KindRules(
        generation=("spec",),
        status_on_create=True,
        kept_by_status=("ownerReferences",),
        prepare=_prepare,
        check=_check,
        fields={
            "spec.nodeName": lambda pod: pod["spec"].get("nodeName", ""),
            "spec.hostNetwork": field_reader("spec.hostNetwork", "false"),
            **{path: field_reader(path) for path in _SELECTABLE.split()},
        },
    ),
)
