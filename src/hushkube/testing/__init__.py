"""A real cluster for a test. `docs/reference/testing.md` is the guide.

    with Cluster(nodes=3) as cluster:
        cluster.apply("deploy/")
        cluster.wait_for("deployment/web", "Available")

The names exported here are public. The modules of this package are internal.
"""

from hushkube.server.testing.entries import Change, Request
from hushkube.testing.awaitable import AsyncCluster, AsyncOperator
from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import (
    ClusterError,
    ClusterWarning,
    ExplorationError,
    FaultNeverFired,
    NotQuiet,
    OperatorExited,
    WaitTimeout,
)
from hushkube.testing.explorer.results import Exploration, Finding
from hushkube.testing.exploring import explore
from hushkube.testing.faults import Fault
from hushkube.testing.noise import RequestCount
from hushkube.testing.operators import Operator
from hushkube.testing.recording import Recording
from hushkube.testing.snapshots import Snapshot
from hushkube.testing.webhooks import LocalWebhooks

__all__ = [
    "AsyncCluster",
    "AsyncOperator",
    "Change",
    "Cluster",
    "ClusterError",
    "ClusterWarning",
    "Exploration",
    "ExplorationError",
    "Fault",
    "FaultNeverFired",
    "Finding",
    "LocalWebhooks",
    "NotQuiet",
    "Operator",
    "OperatorExited",
    "Recording",
    "Request",
    "RequestCount",
    "Snapshot",
    "WaitTimeout",
    "explore",
]
