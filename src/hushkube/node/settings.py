"""What a node or a fleet is started with."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

if TYPE_CHECKING:
    from hushkube.api.objects import Object
    from hushkube.base.env import Env
    from hushkube.client.protocol import Client
    from hushkube.client.servers import Servers
    from hushkube.link.connection import Dialer

N = TypeVar("N")

HOLLOW_CAPACITY = {"cpu": "32", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}


@dataclass(frozen=True)
class Uplink:
    """The way to the cluster. `server` and `ca_pem` are what pods are told of it."""

    client: Client
    dialer: Dialer
    env: Env
    server: str
    ca_pem: str
    servers: Servers | None = None

    @property
    def current_server(self) -> str:
        """Of several, the one that the node now uses."""
        return self.servers.current if self.servers else self.server


@dataclass(frozen=True, eq=False)
class Neighbours(Generic[N]):
    """The real nodes that one process runs for one cluster. Their pods share a network, and they share the host."""

    names: Sequence[str]
    networks: list[N] = field(default_factory=list)
    """The `NodeNetwork` of each that runs now. The first holds the Services' ports on the host."""
    node_hosts: set[str] = field(default_factory=set)
    """The addresses of those that have a network of their own for pods with `hostNetwork`."""


class SoftThreshold(NamedTuple):
    """A threshold that evicts only once it has been met for some time."""

    amount: str
    seconds: float


class EvictionSettings(NamedTuple):
    """When a node counts as short of something."""

    thresholds: Mapping[str, str] | None = None
    """A quantity or a percentage, by the kubelet's name for the signal. None means the defaults."""
    declared: Collection[str] = ()
    """The resources whose capacity the user has set. The pods must stay within that too."""
    soft: Mapping[str, SoftThreshold] = MappingProxyType({})
    """By signal too. They add to the hard ones."""
    max_pod_grace: int = 0
    """The most seconds that a pod gets to stop, after a soft threshold."""

    @property
    def has_own_thresholds(self) -> bool:
        return bool(self.thresholds or self.soft)


@dataclass(frozen=True)
class NodeSettings:
    """What one node is started with. Most fields are flags of `hushkube node`."""

    name: str
    data_dir: Path
    runtime: str = "process"
    chosen_runtime: str = ""
    """The runtime that was asked for, if another may stand in for it."""
    in_memory: bool = False
    """Whether the cluster ends with this process."""
    sandbox: bool = True
    keep_pods: bool = False
    simulate_pods: bool = False
    """Whether only the chosen pods run for real."""
    host_network: str = "machine"
    """Whose network a new pod with `hostNetwork` gets: the `machine`'s, or the `node`'s own."""
    cri_socket: Path | None = None
    """Of a containerd that the user runs. Without it, the containerd runtime starts its own."""
    images: tuple[Path, ...] = ()
    """Archives of images to load at the start."""
    hide: tuple[Path, ...] = ()
    """Files and folders that pods must not see, besides `data_dir`."""
    heartbeat: str = "link"
    capacity: Mapping[str, str] = field(default_factory=dict)
    """Replaces or adds to what the machine has."""
    eviction_hard: Mapping[str, str] | None = None
    """As `EvictionSettings.thresholds`."""
    eviction_soft: Mapping[str, str] | None = None
    eviction_soft_grace_period: Mapping[str, float] = field(default_factory=dict)
    """It must have each signal of `eviction_soft`."""
    eviction_max_pod_grace_period: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Object, ...] = ()
    bind: str = "127.0.0.1"
    """The host's address at which node ports, load balancers and host ports listen."""
    address: str = ""
    """The node's own IP, if it is not that of the interface with the default route."""
    port: int = 0
    """Where a node with no link listens. Zero is any free port."""
    resolvers: tuple[tuple[str, int], ...] = ()
    """Where names outside the cluster are asked for, in place of the host's name servers."""
    neighbours: Neighbours[Any] | None = None
    """The same object for each of a server's local nodes. None for a node that is alone in its process."""

    @property
    def eviction(self) -> EvictionSettings:
        periods = self.eviction_soft_grace_period
        soft = {signal: SoftThreshold(amount, periods[signal]) for signal, amount in (self.eviction_soft or {}).items()}
        return EvictionSettings(self.eviction_hard, self.capacity.keys(), soft, self.eviction_max_pod_grace_period)


@dataclass(frozen=True)
class FleetSettings:
    """What a fleet of hollow nodes is started with."""

    nodes: int
    prefix: str = "hollow"
    link_per_node: bool = False
    heartbeat: str = "link"
    capacity: Mapping[str, str] = field(default_factory=dict)
    """Replaces or adds to HOLLOW_CAPACITY."""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Object, ...] = ()
    zones: tuple[str, ...] = ()
    """Dealt to the nodes in turn."""
    normal_events: bool = False
    """Whether to record events such as `Started` too, at a write each. Warnings are always recorded."""
    devices: tuple[str, ...] = ()
    """What each node advertises, with one text for each driver, as `--devices` takes it."""


class DeclaredSettings(NamedTuple):
    """How a server runs the Nodes that are declared to it."""

    kwok: bool = False
    """Whether kwok's annotation declares a Node too."""
    normal_events: bool = False
    """As in `FleetSettings`."""
