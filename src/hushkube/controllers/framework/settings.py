"""What can be tuned in the controllers."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ControllerSettings:
    """The settings that all of a cluster's controllers are started with."""

    root_ca: str = ""
    """The certificate, in PEM, that every namespace gets in `kube-root-ca.crt`."""
    authority: tuple[bytes, bytes] | None = field(default=None, repr=False)
    """The CA's certificate and key, with which certificate requests are signed."""
    resync_seconds: float | None = 12 * 3600.0
    """How often everything is worked out again from the cache. None means never."""
    node_grace_seconds: float = 50.0
    """How long a node that renews its own Lease may stay silent."""
    eviction_nodes_per_second: float = 1.0
    """How fast unhealthy nodes are emptied."""
    orphan_pod_seconds: float = 40.0
    """How long pods outlive their Node object."""
    event_ttl_seconds: float = 3600.0
    finished_pod_threshold: int = 12_500
    """Beyond this many finished pods, the oldest are deleted. Zero keeps them all."""
