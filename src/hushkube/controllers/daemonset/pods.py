"""A DaemonSet's pods as objects: which nodes they suit, and how they are tied to one."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, annotations_of, dig
from hushkube.api.semantics.fit import selects_node, untolerated
from hushkube.controllers.framework.history import REVISION_LABEL
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.framework.workload import pod_from

if TYPE_CHECKING:
    from hushkube.api.generated.types import DaemonSet

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


class DaemonFit(Enum):
    """Whether a DaemonSet's pod should run on a node."""

    WANTED = auto()
    TOLERATED = auto()
    """A pod that is there may stay, but none is made."""
    UNWANTED = auto()
    NO_NODE = auto()


def tolerant_spec(owner: DaemonSet) -> Object:
    """The template's spec, with the tolerations that every daemon gets."""
    spec = owner["spec"]["template"]["spec"]
    taints = [*_TOLERATED, ("network-unavailable", "NoSchedule")] if spec.get("hostNetwork") else _TOLERATED
    added = [{"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect} for key, effect in taints]
    given = [
        each for each in spec.get("tolerations", ()) if omit_empty(**{**each, "tolerationSeconds": None}) not in added
    ]
    return {**spec, "tolerations": [*given, *added]}


def fit_of(spec: Object, node: Object | None) -> DaemonFit:
    if node is None:
        return DaemonFit.NO_NODE
    name = node["metadata"]["name"]
    tolerations = spec["tolerations"]
    if (
        spec.get("nodeName", name) != name
        or not selects_node(spec, node)
        or untolerated(tolerations, node, "NoExecute")
    ):
        return DaemonFit.UNWANTED
    return DaemonFit.TOLERATED if untolerated(tolerations, node, "NoSchedule") else DaemonFit.WANTED


def node_of(pod: Object) -> str:
    """The node that a pod is on or is meant for. Empty if there is none."""
    terms = dig(pod, "spec", "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or ()
    named = (each["values"][0] for term in terms for each in term.get("matchFields", ()) if each["operator"] == "In")
    name: str = pod["spec"].get("nodeName") or next(named, "")
    return name


def pod_for(owner: DaemonSet, spec: Object, node: str, digest: str) -> Object:
    only_there = {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    }
    affinity = spec.get("affinity", EMPTY)
    affinity = {**affinity, "nodeAffinity": {**affinity.get("nodeAffinity", EMPTY), _REQUIRED: only_there}}
    generation = annotations_of(owner).get("deprecated.daemonset.template.generation")
    labels = omit_empty(**{REVISION_LABEL: digest, "pod-template-generation": generation})
    return pod_from(owner, owner["spec"]["template"], labels=labels, spec={**spec, "affinity": affinity})
