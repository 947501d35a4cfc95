"""What an object counts for in a ResourceQuota."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from hushkube.api import kinds
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, annotations_of, dig, is_finished
from hushkube.api.semantics.device_claims import alternatives_of, requests_of
from hushkube.api.semantics.fit import pod_total
from hushkube.api.values.device_names import MAX_DEVICES_PER_CLAIM
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.values.selectors import Requirement
from hushkube.api.wellknown import STORAGE_CLASS_ANNOTATION

Amounts = dict[str, Fraction]

_ONE = Fraction(1)
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_BY_CLASS = ".storageclass.storage.k8s.io/"
_DEVICES_OF_CLASS = ".deviceclass.resource.k8s.io/devices"


def usage_of(kind: Kind[Any], obj: Object) -> Amounts:
    more = _USAGE.get(kind)
    return {f"count/{kind.resource}": _ONE} | (more(obj) if more else {})


def resource_counted_by(name: str) -> str:
    """The resource, such as `deployments.apps`, whose objects add to a quota's entry of this name."""
    if name.startswith("count/"):
        return name.removeprefix("count/")
    if name == "requests.storage" or _BY_CLASS in name:
        return kinds.PERSISTENT_VOLUME_CLAIMS.resource
    if name.endswith(_DEVICES_OF_CLASS):
        return kinds.RESOURCE_CLAIMS.resource
    first = name.partition(".")[0]
    return first if any(kind.resource == first for kind in _USAGE) else kinds.PODS.resource


def resources_counted_in(quota: Object) -> set[str]:
    return set(map(resource_counted_by, dig(quota, "spec", "hard") or ()))


def by_counted_resource(quota: Object) -> list[tuple[str, str]]:
    """An index of quotas, by their namespace and each resource that they count."""
    return [(quota["metadata"]["namespace"], resource) for resource in resources_counted_in(quota)]


def in_scope(quota: Object, kind: Kind[Any], obj: Object) -> bool:
    scopes = [{"scopeName": name, "operator": "Exists"} for name in dig(quota, "spec", "scopes") or ()]
    scopes += dig(quota, "spec", "scopeSelector", "matchExpressions") or ()
    return all(_in_one_scope(scope, kind, obj) for scope in scopes)


def _in_one_scope(scope: Object, kind: Kind[Any], obj: Object) -> bool:
    def selects(field: str) -> bool:
        return Requirement(field, scope["operator"], tuple(scope.get("values", ()))).matches(obj["spec"])

    name: str = scope["scopeName"]
    if name == "VolumeAttributesClass":
        return kind == kinds.PERSISTENT_VOLUME_CLAIMS and selects("volumeAttributesClassName")
    if kind != kinds.PODS:
        return False
    match name:
        case "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in obj["spec"]) == (name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _is_best_effort(obj["spec"]) == (name == "BestEffort")
        case "PriorityClass":
            return selects("priorityClassName")
    return name == "CrossNamespacePodAffinity" and _looks_across_namespaces(obj["spec"])


def _total(spec: Object, side: str) -> Amounts:
    return pod_total(spec, side, lambda _, quantity: parse_quantity(quantity))


def _is_best_effort(spec: Object) -> bool:
    return not any(_total(spec, side).get(name) for side in ("requests", "limits") for name in ("cpu", "memory"))


def _looks_across_namespaces(spec: Object) -> bool:
    terms: list[Object] = []
    for side in ("podAffinity", "podAntiAffinity"):
        terms += dig(spec, "affinity", side, "requiredDuringSchedulingIgnoredDuringExecution") or ()
        preferred = dig(spec, "affinity", side, "preferredDuringSchedulingIgnoredDuringExecution") or ()
        terms += [each["podAffinityTerm"] for each in preferred]
    return any(term.get("namespaces") or "namespaceSelector" in term for term in terms)


def _pod(pod: Object) -> Amounts:
    if is_finished(pod):
        return {}
    used = {"pods": _ONE}
    for name, amount in _total(pod["spec"], "requests").items():
        used[f"requests.{name}"] = amount
        if name in _COMPUTE or name.startswith("hugepages-"):
            used[name] = amount
    return used | {f"limits.{name}": most for name, most in _total(pod["spec"], "limits").items() if name in _COMPUTE}


def _service(service: Object) -> Amounts:
    spec = service["spec"]
    ports = spec.get("ports", ())
    balanced = spec.get("type") == "LoadBalancer"
    if balanced and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if port.get("nodePort")]
    node_ports = len(ports) if balanced or spec.get("type") == "NodePort" else 0
    return {"services": _ONE, "services.loadbalancers": Fraction(balanced), "services.nodeports": Fraction(node_ports)}


def _claim(claim: Object) -> Amounts:
    sizes = (
        dig(claim, "spec", "resources", "requests", "storage"),
        dig(claim, "status", "allocatedResources", "storage"),
    )
    used = {"persistentvolumeclaims": _ONE, "requests.storage": max(parse_quantity(size or "0") for size in sizes)}
    by_annotation = annotations_of(claim).get(STORAGE_CLASS_ANNOTATION)
    storage_class = by_annotation or dig(claim, "spec", "storageClassName")
    if storage_class:
        used |= {f"{storage_class}{_BY_CLASS}{name}": amount for name, amount in used.items()}
    return used


def _devices(claim: Object) -> Amounts:
    """The most that the claim can come to use, whether it is allocated or not."""
    used: Amounts = {}
    for request in requests_of(claim):
        most: dict[str, int] = {}
        for _, wanted in alternatives_of(request):
            name = wanted["deviceClassName"] + _DEVICES_OF_CLASS
            most[name] = max(most.get(name, 0), wanted.get("count", MAX_DEVICES_PER_CLAIM))
        used |= {name: used.get(name, Fraction(0)) + count for name, count in most.items()}
    return used


_USAGE: dict[Kind[Any], Callable[[Object], Amounts]] = {
    kinds.PODS: _pod,
    kinds.SERVICES: _service,
    kinds.PERSISTENT_VOLUME_CLAIMS: _claim,
    kinds.RESOURCE_CLAIMS: _devices,
    kinds.CONFIG_MAPS: lambda _: {"configmaps": _ONE},
    kinds.SECRETS: lambda _: {"secrets": _ONE},
    kinds.REPLICATION_CONTROLLERS: lambda _: {"replicationcontrollers": _ONE},
    kinds.RESOURCE_QUOTAS: lambda _: {"resourcequotas": _ONE},
}
