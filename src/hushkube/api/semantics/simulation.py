"""Which Nodes are simulated."""

from hushkube.api.objects import Object, annotations_of, dig
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION, KWOK_NODE_ANNOTATION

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
