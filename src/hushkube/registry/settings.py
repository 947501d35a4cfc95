"""What can be chosen about the API server."""

from typing import NamedTuple


class ApiSettings(NamedTuple):
    """The counterpart of kube-apiserver's flags."""

    root_ca: str = ""
    address: tuple[str, int] = ("127.0.0.1", 6443)
    """Where the `kubernetes` Service leads."""
    service_range: str = "10.96.0.0/16"
    node_ports: range = range(30000, 32768)
    eviction_delay: int = 300
    """How long a pod with no toleration of its own stays on a node that is unreachable or not ready."""
    authority: tuple[bytes, bytes] | None = None
    """The CA's certificate and key."""
    enable_admission_plugins: tuple[str, ...] = ()
    """Besides the default ones. The order does not matter."""
    disable_admission_plugins: tuple[str, ...] = ()
