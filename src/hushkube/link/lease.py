"""How the server that holds a node's link marks the node's Lease."""

from enum import StrEnum

from hushkube.api.objects import NODE_LEASES, Object, annotations_of, dig

NAMESPACE = NODE_LEASES
SERVER, EPOCH, STATE, SINCE = (f"link.hushkube.io/{name}" for name in ("server", "epoch", "state", "since"))


class LinkState(StrEnum):
    ATTACHED = "attached"
    CLOSED = "closed"
    """The link closed and was not dialled again in time."""
    SILENT = "silent"
    """Nothing has been heard from the node for several beats."""


def link_state(lease: Object) -> LinkState | None:
    """The server's verdict, or None if the Lease has been renewed since, and so is judged by its age."""
    marks = annotations_of(lease)
    if SINCE not in marks or marks[SINCE] != dig(lease, "spec", "renewTime"):
        return None
    return next((state for state in LinkState if state == marks.get(STATE)), None)
