"""Which Nodes and pods are simulated."""

from hushkube.api.objects import EMPTY, Object, annotations_of, dig
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION, KWOK_NODE_ANNOTATION, REAL_POD_ANNOTATION

ID_SCHEME = "hollow://"
"""How the ID of a simulated container begins."""


def is_declared(node: Object, *, kwok: bool = False) -> bool:
    """Whether a Node asks the server to run it. With `kwok`, kwok's annotation asks for that too."""
    annotations = annotations_of(node)
    if DECLARED_NODE_ANNOTATION in annotations:
        return annotations[DECLARED_NODE_ANNOTATION] == "true"
    return kwok and annotations.get(KWOK_NODE_ANNOTATION) == "fake"


def is_hollow(node: Object) -> bool:
    """Whether a Node says that no real machine stands behind it."""
    return is_declared(node, kwok=True) or dig(node, "status", "nodeInfo", "osImage") == "hollow"


def is_chosen(pod: Object) -> bool:
    """Whether a pod is to run for real where others are simulated."""
    return annotations_of(pod).get(REAL_POD_ANNOTATION) == "true"


def container_ids(pod: Object) -> list[str]:
    status = pod.get("status", EMPTY)
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return [each["containerID"] for each in containers if each.get("containerID")]


def is_simulated(pod: Object) -> bool:
    """Whether the hollow runtime has started any of its containers."""
    return any(each.startswith(ID_SCHEME) for each in container_ids(pod))
