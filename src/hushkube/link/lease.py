"""How the server that holds a node's link marks the node's Lease."""

from enum import StrEnum

from hushkube.api.objects import NODE_LEASES, Object, annotations_of, dig

NAMESPACE = NODE_LEASES

# The Lease's annotations
SERVER = "link.hushkube.io/server"
EPOCH = "link.hushkube.io/epoch"
STATE = "link.hushkube.io/state"
SINCE = "link.hushkube.io/since"


class LinkState(StrEnum):
    """What the server that holds a node's link has recorded of it on the Lease."""

    ATTACHED = "attached"
    CLOSED = "closed"
    """The link closed and was not dialled again in time."""
    SILENT = "silent"
    """Nothing has been heard from the node for several beats."""


def link_state(lease: Object) -> LinkState | None:
    """The recorded state, or None if the Lease has been renewed since, and so is judged by its age."""
    annotations = annotations_of(lease)
    if SINCE not in annotations or annotations[SINCE] != dig(lease, "spec", "renewTime"):
        return None
    return next((state for state in LinkState if state == annotations.get(STATE)), None)
