"""The filters: what a pod needs of a node, in a form that is equal for all replicas."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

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
from hushkube.scheduler.affinity import PREFERRED, REQUIRED, TopologyRule, rules_of
from hushkube.scheduler.cache import Cache, NodeInfo, PodInfo

_CORDON = {"spec": {"taints": [{"key": UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}]}}
_VOLUME_NODE_CONFLICT = "node(s) didn't match PersistentVolume's node affinity"


class FilterFailure(NamedTuple):
    """Why a pod cannot go to a node."""

    reasons: tuple[str, ...]
    resolvable: bool = False
    """Whether taking other pods off the node might help."""


class NodeFilter(Protocol):
    """A filter that only some pods have. It is hashable, and equal to any other that gives the same results.

    Whoever changes what it reads of a node, other than the Node and its pods, calls `Cache.touch`.
    """

    def failure(self, node_info: NodeInfo) -> FilterFailure | None: ...


class PodSignature(NamedTuple):
    """All that filtering and scoring read of a pod. Pods with equal signatures share one ranking of the nodes."""

    demand: Demand
    node_constraints: bytes
    """As JSON: the parts of the spec that are about the node itself, and where the pod's volumes are."""
    rules: tuple[TopologyRule, ...]
    filters: tuple[NodeFilter, ...] = ()


class Constraints(NamedTuple):
    """All that decides where a pod may go: its signature, and the nodes that it is tied to by name."""

    signature: PodSignature
    node_names: frozenset[str] | None = None
    """The nodes that it is tied to. In the signature, they would keep a DaemonSet's pods from sharing one."""
    other_nodes_reason: str = ""
    """The reason given for all other nodes."""

    def allows(self, node_name: str) -> bool:
        return self.node_names is None or node_name in self.node_names


class NodeFit(NamedTuple):
    """The result of the filters and scores that depend only on the Node object, and not on its pods."""

    failure: FilterFailure | None
    selected: bool
    tolerated: bool
    affinity_weight: int
    """The sum of the weights of the preferred node affinity terms that match."""
    soft_taints: int
    """How many PreferNoSchedule taints are not tolerated."""


def constraints_of(
    pod: Object, pod_info: PodInfo, volumes: Sequence[Object], cache: Cache, filters: tuple[NodeFilter, ...] = ()
) -> Constraints:
    """`volumes` has a NodeSelector for each volume that cannot be reached from everywhere."""
    spec = pod["spec"]
    affinity = dig(spec, "affinity", "nodeAffinity") or EMPTY
    node_names = _named_nodes(affinity.get(REQUIRED), cache)
    other_nodes_reason = WRONG_LABELS
    if node_names is not None and "topologySpreadConstraints" not in spec:  # else it also says which domains count
        affinity = {PREFERRED: affinity.get(PREFERRED, ())}
    volume_selectors = []
    for selector in volumes:
        names = _named_nodes(selector, cache)
        if names is None:
            volume_selectors.append(selector)
        else:
            node_names = names if node_names is None else node_names & names
            other_nodes_reason = _VOLUME_NODE_CONFLICT
    node_constraints = {
        "nodeSelector": spec.get("nodeSelector", EMPTY),
        "affinity": {"nodeAffinity": affinity},
        "tolerations": spec.get("tolerations", ()),
        "volumes": volume_selectors,
    }
    rules = (*rules_of(pod, cache.namespace_labels), *cache.symmetric_rules_for(pod_info))
    return Constraints(
        PodSignature(pod_info.demand, msgspec.json.encode(node_constraints), rules, filters),
        node_names,
        other_nodes_reason,
    )


def _named_nodes(selector: Object | None, cache: Cache) -> frozenset[str] | None:
    """The nodes of a NodeSelector that does nothing but name them."""
    if selector is None:
        return None
    names: set[str] = set()
    for term in selector["nodeSelectorTerms"]:
        match term.get("matchFields"), term.get("matchExpressions"):
            case [{"operator": "In", "values": values}], None:
                names.update(values)
            case None, [{"operator": "In", "key": key, "values": values}] if key == HOSTNAME_LABEL:
                names.update(*(cache.by_hostname.get(value, ()) for value in values))
            case _:
                return None
    return frozenset(names)


class NodeConstraints:
    """A pod's node selector, node affinity, tolerations and volume affinity, with the result cached by node."""

    def __init__(self, text: bytes) -> None:
        self._spec: Object = msgspec.json.decode(text)
        self._fits: dict[str, tuple[Object, NodeFit]] = {}  # each with the node that it is of

    def fit_of(self, name: str, node: Object | None) -> NodeFit | None:
        if node is None:
            self._fits.pop(name, None)
            return None
        known = self._fits.get(name)
        if known is None or known[0] is not node:
            known = (node, _node_fit(self._spec, node))
            self._fits[name] = known
        return known[1]


def _node_fit(node_constraints: Object, node: Object) -> NodeFit:
    tolerations = node_constraints["tolerations"]
    selected = selects_node(node_constraints, node)
    taints = untolerated(tolerations, node, "NoSchedule", "NoExecute")
    reason = ""
    if dig(node, "spec", "unschedulable") and untolerated(tolerations, _CORDON, "NoSchedule"):
        reason = "node(s) were unschedulable"
    elif taints:
        reason = f"node(s) had untolerated taint {{{taints[0]['key']}: {taints[0].get('value', '')}}}"
    elif not selected:
        reason = WRONG_LABELS
    elif not all(matches_node_selector(selector, node) for selector in node_constraints["volumes"]):
        reason = _VOLUME_NODE_CONFLICT
    preferences: Iterable[Object] = node_constraints["affinity"]["nodeAffinity"].get(PREFERRED, ())
    affinity_weight = sum(each["weight"] for each in preferences if matches_term(each.get("preference", EMPTY), node))
    soft_taints = len(untolerated(tolerations, node, "PreferNoSchedule"))
    return NodeFit(FilterFailure((reason,)) if reason else None, selected, not taints, affinity_weight, soft_taints)


def check_filters(filters: Iterable[NodeFilter], node_info: NodeInfo) -> FilterFailure | None:
    return next(filter(None, (each.failure(node_info) for each in filters)), None)


def check_resources(demand: Demand, node_info: NodeInfo) -> FilterFailure | None:
    """Why the node lacks the host ports or resources for the pod, if it does."""
    if demand.ports and node_info.usage.clashes(demand):
        return FilterFailure((PORT_IN_USE,), resolvable=True)
    lacking = node_info.usage.lacking(demand, node_info.capacity)
    if lacking:
        reasons = tuple("Too many pods" if name == "pods" else f"Insufficient {name}" for name in lacking)
        return FilterFailure(
            reasons, resolvable=all(amount <= node_info.capacity.get(name, 0) for name, amount in demand.requests)
        )
    return None
