"""Does this pod fit this node? The scheduler asks before it binds, and the node asks again before it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeVar

from hushkube.api.objects import EMPTY, Object, annotations_of, dig, labels_of
from hushkube.api.values.quantity import milli, whole
from hushkube.api.values.selectors import Requirement
from hushkube.api.wellknown import CONFIG_SOURCE_ANNOTATION
from hushkube.base.memo import by_identity

N = TypeVar("N", int, Fraction)

PORT_IN_USE = "node(s) didn't have free ports for the requested pod ports"
WRONG_LABELS = "node(s) didn't match Pod's node affinity/selector"

_ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    """A port of the node that a pod takes."""

    protocol: str
    port: int
    address: str


class Demand(NamedTuple):
    """What a pod takes from its node."""

    requests: tuple[tuple[str, int], ...]
    """CPU in thousandths and the rest in whole units. It starts with one of `pods`, and has no zeros."""
    ports: tuple[HostPort, ...] = ()


class PodRejection(NamedTuple):
    """Why a node rejects a pod, as the pod's `status.reason` and `status.message`."""

    reason: str
    message: str


class Usage:
    """The sum of the demands on one node."""

    __slots__ = ("ports", "requested")

    def __init__(self) -> None:
        self.requested: dict[str, int] = {}
        self.ports: list[HostPort] = []

    def add(self, demand: Demand) -> None:
        for name, amount in demand.requests:
            self.requested[name] = self.requested.get(name, 0) + amount
        self.ports += demand.ports

    def remove(self, demand: Demand) -> None:
        for name, amount in demand.requests:
            self.requested[name] -= amount
        for port in demand.ports:
            self.ports.remove(port)

    def lacking(self, demand: Demand, capacity: Mapping[str, int]) -> list[str]:
        """The resources of which too little is left."""
        used = self.requested
        return [name for name, amount in demand.requests if used.get(name, 0) + amount > capacity.get(name, 0)]

    def clashes(self, demand: Demand) -> bool:
        return any(
            wanted.port == held.port
            and wanted.protocol == held.protocol
            and (wanted.address == held.address or _ANY_ADDRESS in (wanted.address, held.address))
            for wanted in demand.ports
            for held in self.ports
        )


def units(resource: str, quantity: str) -> int:
    return milli(quantity) if resource == "cpu" else whole(quantity)


def capacity_of(node: Object) -> dict[str, int]:
    """What a node offers to pods, in the units of a `Demand`."""
    return {name: units(name, quantity) for name, quantity in (dig(node, "status", "allocatable") or EMPTY).items()}


def pod_total(spec: Object, side: str, measure: Callable[[str, str], N]) -> dict[str, N]:
    """A pod's `requests` or `limits` at their peak: sidecars add to all that starts after them."""

    def plus(total: dict[str, N], amounts: Object) -> dict[str, N]:
        return total | {name: total.get(name, 0) + measure(name, quantity) for name, quantity in amounts.items()}

    def amounts_of(holder: Object) -> Object:
        return dig(holder, "resources", side) or EMPTY

    running: dict[str, N] = {}
    moments = []
    for container in spec.get("initContainers", ()):
        moments.append(plus(running, amounts_of(container)))
        if container.get("restartPolicy") == "Always":
            running = moments[-1]
    for container in spec["containers"]:
        running = plus(running, amounts_of(container))
    for moment in moments:
        running |= {name: max(amount, running.get(name, amount)) for name, amount in moment.items()}
    running |= plus({}, amounts_of(spec))
    overhead = spec.get("overhead", EMPTY)
    return plus(running, {name: overhead[name] for name in overhead if side == "requests" or name in running})


def demand_of(pod: Object) -> Demand:
    spec = pod["spec"]
    requests = sorted((name, amount) for name, amount in pod_total(spec, "requests", units).items() if amount)
    return Demand((("pods", 1), *requests), tuple(_host_ports(spec)))


def shared_demand_of(pod: Object) -> Demand:
    """Replicas share the parts that it depends on, and so one demand."""
    return _demand(*map(pod["spec"].get, ("containers", "initContainers", "resources", "overhead")))


@by_identity
def _demand(containers: object, init_containers: object, resources: object, overhead: object) -> Demand:
    parts = {"containers": containers, "initContainers": init_containers, "resources": resources, "overhead": overhead}
    return demand_of({"spec": {name: part for name, part in parts.items() if part is not None}})


def _host_ports(spec: Object) -> Iterator[HostPort]:
    sidecars = (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*sidecars, *spec["containers"]):
        for port in container.get("ports", ()):
            if port.get("hostPort"):
                yield HostPort(port.get("protocol", "TCP"), port["hostPort"], port.get("hostIP", _ANY_ADDRESS))


def matches_term(term: Object, node: Object) -> bool:
    """Whether a NodeSelectorTerm selects the node. An empty term selects none."""
    parts = (("matchExpressions", labels_of(node)), ("matchFields", {"metadata.name": node["metadata"]["name"]}))
    return any(term.get(field) for field, _ in parts) and all(
        Requirement(each["key"], each["operator"], tuple(each.get("values", ()))).matches(values)
        for field, values in parts
        for each in term.get(field, ())
    )


def matches_node_selector(selector: Object | None, node: Object) -> bool:
    return selector is None or any(matches_term(term, node) for term in selector.get("nodeSelectorTerms") or ())


def selects_node(spec: Object, node: Object) -> bool:
    """Whether a pod's `nodeSelector` and required node affinity allow the node."""
    required = dig(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return spec.get("nodeSelector", EMPTY).items() <= labels_of(node).items() and matches_node_selector(required, node)


def tolerates(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("effect") in (None, "", taint["effect"])
        and toleration.get("key") in (None, "", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def untolerated(tolerations: Iterable[Object], node: Object, *effects: str) -> list[Object]:
    """The node's taints with one of these effects that no toleration covers."""
    return [
        taint
        for taint in node.get("spec", EMPTY).get("taints", ())
        if taint["effect"] in effects and not any(tolerates(toleration, taint) for toleration in tolerations)
    ]


def misfit(pod: Object, demand: Demand, node: Object, usage: Usage) -> PodRejection | None:
    """Why a node refuses a pod that is bound to it, in the kubelet's words."""
    spec = pod["spec"]
    capacity = capacity_of(node)
    if (dig(spec, "os", "name") or "linux") != "linux":
        return PodRejection("PodOSNotSupported", "Pod was rejected: its spec.os is not that of the node, linux")
    for name in usage.lacking(demand, capacity):
        if name in capacity or "/" not in name:  # an extended resource may be counted by something else
            amounts = f"requested: {dict(demand.requests)[name]}, used: {usage.requested.get(name, 0)}"
            shortage = f"Node didn't have enough resource: {name}, {amounts}, capacity: {capacity.get(name, 0)}"
            return PodRejection(f"OutOf{name}", f"Pod was rejected: {shortage}")
    if not selects_node(spec, node):
        return _failed("NodeAffinity", WRONG_LABELS)
    if usage.clashes(demand):
        return _failed("NodePorts", PORT_IN_USE)
    static = annotations_of(pod).get(CONFIG_SOURCE_ANNOTATION, "api") != "api"
    if not static and untolerated(spec.get("tolerations", ()), node, "NoExecute"):
        return _failed("TaintToleration", "node(s) had taints that the pod didn't tolerate")
    return None


def _failed(predicate: str, why: str) -> PodRejection:
    return PodRejection(predicate, f"Pod was rejected: Predicate {predicate} failed: {why}")
