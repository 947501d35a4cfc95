"""A pod that is chosen to run for real, by its annotation or by a PodRule, goes to a node that can do that."""

from hushkube.api import kinds as k
from hushkube.api.objects import EMPTY, Object, annotations_of, controller_of, labels_of, with_metadata, with_spec
from hushkube.api.semantics.simulation import is_chosen, is_hollow
from hushkube.api.wellknown import REAL_POD_ANNOTATION, REAL_PODS_LABEL
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store


def steer(store: Store, attributes: Attributes, pod: Object) -> Object:
    if store[k.POD_RULES].objects and REAL_POD_ANNOTATION not in annotations_of(pod) and _is_ruled_real(store, pod):
        pod = with_metadata(pod, annotations={**annotations_of(pod), REAL_POD_ANNOTATION: "true"})
    if not is_chosen(pod) or _has_its_node(pod) or _all_nodes_are_real(store):
        return pod
    return with_spec(pod, nodeSelector={**pod["spec"].get("nodeSelector", EMPTY), REAL_PODS_LABEL: "true"})


def _is_ruled_real(store: Store, pod: Object) -> bool:
    rules = [rule for rule in store[k.POD_RULES].within() if "real" in rule["spec"]]
    if not rules:
        return False
    from hushkube.api.hollow.rules import Match, rank

    containers = [(each, field) for field in ("containers", "initContainers") for each in pod["spec"].get(field, ())]
    for rule in sorted(rules, key=rank):
        match = Match(rule)
        if match.takes(pod) and any(
            match.takes_container(each, is_init=field != "containers") for each, field in containers
        ):
            return bool(rule["spec"]["real"])
    return False


def _has_its_node(pod: Object) -> bool:
    owner = controller_of(pod)
    return "nodeName" in pod["spec"] or (owner is not None and owner["kind"] == "DaemonSet")


def _all_nodes_are_real(store: Store) -> bool:
    nodes = store[k.NODES]
    return bool(nodes.objects) and not any(
        is_hollow(each) or REAL_PODS_LABEL in labels_of(each) for each in nodes.within()
    )
