"""What the Ingress controller is started with, and the names by which it is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hushkube.node.network.node import NodeNetwork

CLASS = "hushkube"
CONTROLLER = "hushkube.io/ingress"
DEFAULT_CLASS_ANNOTATION = "ingressclass.kubernetes.io/is-default-class"


class IngressSettings(NamedTuple):
    """Where the Ingress listens, and how it gets to pods."""

    networks: Sequence[NodeNetwork[Any]]
    """A live list of those of the server's real nodes. Any of them can dial all their pods."""
    bind: str = "127.0.0.1"
    ports: tuple[int, int] | None = None
    """For HTTP and HTTPS. Zero is any free port, and None leaves the choice to the controller."""
