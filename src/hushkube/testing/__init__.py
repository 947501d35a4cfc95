"""A real cluster for a test. `docs/reference/testing.md` is the guide.

    with Cluster(nodes=3) as cluster:
        cluster.apply("deploy/")
        cluster.wait_for("deployment/web", "Available")

The names exported here are public. The modules of this package are internal.
"""

from hushkube.testing.awaitable import AsyncCluster
from hushkube.testing.cluster import Cluster
from hushkube.testing.errors import ClusterError, NotQuiet, WaitTimeout
from hushkube.testing.noise import RequestCount

__all__ = ["AsyncCluster", "Cluster", "ClusterError", "NotQuiet", "RequestCount", "WaitTimeout"]
