"""How soon `hushkube.testing` gives a cluster, beside upstream's API server alone, and whether many of them leak.

Usage: python -m benchmarks.fresh_clusters
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import spread
from hushkube.testing import Cluster
from tests.rigs.upstream import running_upstream

CLUSTERS = 200
FIRST_STARTS = 5
SNAPSHOT_OBJECTS = 1000
SNAPSHOT_PODS = 250
SNAPSHOT_STARTS = 15
EXAMPLE = Path(__file__).parent.parent / "examples/deployment.yaml"
FIRST = """
import time
began = time.monotonic()
from hushkube.testing import Cluster
with Cluster(3):
    print(time.monotonic() - began)
"""


def held() -> str:
    """Threads, descriptors and RSS of this process and of the one that runs its clusters."""
    own = os.getpid()
    parts = []
    for name, pid in zip(
        ("test", "host"), (own, *Path(f"/proc/{own}/task/{own}/children").read_text().split()), strict=True
    ):
        rss = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        threads, descriptors = (len(os.listdir(f"/proc/{pid}/{part}")) for part in ("task", "fd"))
        parts.append(f"{name}: {threads} threads, {descriptors} descriptors, {rss:.0f} MiB")
    return "; ".join(parts)


def config_maps() -> list[dict[str, object]]:
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{number}"}, "data": {"key": "x" * 200}}
        for number in range(SNAPSHOT_OBJECTS)
    ]


def from_snapshots() -> None:
    """Of 1,000 objects that nothing acts on, and of a Deployment whose 250 pods have 750 events."""
    for title in ("ConfigMaps", "pods and events"):
        with Cluster(3) as cluster:
            if title == "ConfigMaps":
                cluster.apply(*config_maps())
            else:
                name = cluster.apply(EXAMPLE)[0]["metadata"]["name"]
                cluster.patch(f"deploy/{name}", {"spec": {"replicas": SNAPSHOT_PODS}})
                cluster.advance(minutes=1)
            snapshot = cluster.snapshot()
        times = []
        for _ in range(SNAPSHOT_STARTS):
            began = time.monotonic()
            with Cluster(snapshot=snapshot):
                times.append(1000 * (time.monotonic() - began))
        print(f"from a snapshot of {title}: {spread(times)} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        with running_upstream(Path(folder), controllers=False):
            upstream = time.monotonic() - began
    first = statistics.median(
        float(subprocess.check_output([sys.executable, "-c", FIRST])) for _ in range(FIRST_STARTS)
    )
    further = []
    for number in range(1, CLUSTERS + 1):
        began = time.monotonic()
        with Cluster(3) as cluster:
            further.append(time.monotonic() - began)
            cluster.apply(EXAMPLE)
        if number % 50 == 0:
            print(f"after {number} clusters: {held()}")
    middle = statistics.median(further)
    print(f"etcd and kube-apiserver, as envtest starts them: {upstream:.2f} s")
    print(f"first cluster, imports included: {first:.2f} s ({first / upstream:.2f} of that)")
    print(
        f"each further cluster: median {1000 * middle:.0f} ms ({middle / upstream:.3f}), "
        f"slowest {1000 * max(further[1:]):.0f} ms"
    )
    from_snapshots()


if __name__ == "__main__":
    main()
