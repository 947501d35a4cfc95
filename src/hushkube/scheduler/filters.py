"""What a pod needs of a node, in a form that is equal for all replicas."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.semantics.fit import (
    PORT_IN_USE,
    WRONG_LABELS,
    Demand,
    matches_node_selector,
    matches_term,
    selects_node,
    untolerated,
)
from hushkube.api.wellknown import HOSTNAME_LABEL, UNSCHEDULABLE_TAINT
from hushkube.scheduler.affinity import PREFERRED, REQUIRED, Rule, rules_of
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo

_CORDON = {"spec": {"taints": [{"key": UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}]}}
_VOLUME_ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"


class Refusal(NamedTuple):
    """Why a pod cannot go to a node."""

    reasons: tuple[str, ...]
    curable: bool = False
    """Whether taking other pods off the node might help."""


class PodSignature(NamedTuple):
    """Pods of one shape see every node alike, so they share a ranking."""

    demand: Demand
    tastes: bytes
    """As JSON: the parts of the spec that are about the node itself, and where the pod's volumes are."""
    rules: tuple[Rule, ...]


class Constraints(NamedTuple):
    shape: PodSignature
    only: frozenset[str] | None = None
    """The nodes that it is tied to. They stay out of the shape, or no two pods of a DaemonSet would share one."""
    elsewhere: str = ""
    """The reason given for all other nodes."""


class NodeFit(NamedTuple):
    """What a shape makes of a node, whatever runs on it."""

    refusal: Refusal | None
    selected: bool
    tolerated: bool
    liking: int
    dislike: int


def wish_of(pod: Object, resident: PodInfo, volumes: Sequence[Object], fleet: Cache) -> Constraints:
    """`volumes` has a NodeSelector for each volume that cannot be reached from everywhere."""
    spec = pod["spec"]
    affinity = dig(spec, "affinity", "nodeAffinity") or EMPTY
    only = _named_nodes(affinity.get(REQUIRED), fleet)
    elsewhere = WRONG_LABELS
    if only is not None and "topologySpreadConstraints" not in spec:  # else it also says which domains count
        affinity = {PREFERRED: affinity.get(PREFERRED, ())}
    broad = []
    for selector in volumes:
        names = _named_nodes(selector, fleet)
        if names is None:
            broad.append(selector)
        else:
            only = names if only is None else only & names
            elsewhere = _VOLUME_ELSEWHERE
    tastes = {
        "nodeSelector": spec.get("nodeSelector", EMPTY),
        "affinity": {"nodeAffinity": affinity},
        "tolerations": spec.get("tolerations", ()),
        "volumes": broad,
    }
    rules = (*rules_of(pod, fleet.namespace_labels), *fleet.mirrors_for(resident))
    return Constraints(PodSignature(resident.demand, msgspec.json.encode(tastes), rules), only, elsewhere)


def _named_nodes(selector: Object | None, fleet: Cache) -> frozenset[str] | None:
    """The nodes of a NodeSelector that does nothing but name them."""
    if selector is None:
        return None
    names: set[str] = set()
    for term in selector["nodeSelectorTerms"]:
        match term.get("matchFields"), term.get("matchExpressions"):
            case [{"operator": "In", "values": values}], None:
                names.update(values)
            case None, [{"operator": "In", "key": key, "values": values}] if key == HOSTNAME_LABEL:
                names.update(*(fleet.by_hostname.get(value, ()) for value in values))
            case _:
                return None
    return frozenset(names)


class NodeConstraints:
    """A shape's `tastes`, with what they have made of each node. Shapes that differ in other ways share this."""

    def __init__(self, text: bytes) -> None:
        self._tastes: Object = msgspec.json.decode(text)
        self._impressions: dict[str, tuple[Object, NodeFit]] = {}  # each with the node that it is of

    def impression_of(self, name: str, node: Object | None) -> NodeFit | None:
        if node is None:
            self._impressions.pop(name, None)
            return None
        known = self._impressions.get(name)
        if known is None or known[0] is not node:
            known = self._impressions[name] = node, _impression(self._tastes, node)
        return known[1]


def _impression(tastes: Object, node: Object) -> NodeFit:
    tolerations = tastes["tolerations"]
    selected = selects_node(tastes, node)
    taints = untolerated(tolerations, node, "NoSchedule", "NoExecute")
    reason = ""
    if dig(node, "spec", "unschedulable") and untolerated(tolerations, _CORDON, "NoSchedule"):
        reason = "node(s) were unschedulable"
    elif taints:
        reason = f"node(s) had untolerated taint {{{taints[0]['key']}: {taints[0].get('value', '')}}}"
    elif not selected:
        reason = WRONG_LABELS
    elif not all(matches_node_selector(selector, node) for selector in tastes["volumes"]):
        reason = _VOLUME_ELSEWHERE
    preferences: Iterable[Object] = tastes["affinity"]["nodeAffinity"].get(PREFERRED, ())
    liking = sum(each["weight"] for each in preferences if matches_term(each.get("preference", EMPTY), node))
    dislike = len(untolerated(tolerations, node, "PreferNoSchedule"))
    return NodeFit(Refusal((reason,)) if reason else None, selected, not taints, liking, dislike)


def shortage(demand: Demand, host: NodeInfo) -> Refusal | None:
    if demand.ports and host.usage.clashes(demand):
        return Refusal((PORT_IN_USE,), curable=True)
    lacking = host.usage.lacking(demand, host.capacity)
    if lacking:
        reasons = tuple("Too many pods" if name == "pods" else f"Insufficient {name}" for name in lacking)
        return Refusal(reasons, curable=all(amount <= host.capacity.get(name, 0) for name, amount in demand.requests))
    return None
