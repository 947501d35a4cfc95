"""What three servers on a three-member etcd write when idle, and how long they take to get over a fault.

Run from the repository's root: python -m benchmarks.servers [NODES_PER_SERVER [ROUNDS]]
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.rigs.servers import FAULTS, RARER_FAULTS, Site, metric, outlast_faults

IDLE_SECONDS = 15
PAUSE_SECONDS = 0.02


def idle_writes(folder: Path, nodes: int) -> float:
    with ExitStack() as stack:
        servers = Site(stack, folder, nodes).servers
        time.sleep(5)
        before = sum(metric(server, "hushkube_storage_writes_total") for server in servers)
        time.sleep(IDLE_SECONDS)
        return (sum(metric(server, "hushkube_storage_writes_total") for server in servers) - before) / IDLE_SECONDS


def main(nodes: int = 50, rounds: int = 3) -> None:
    for count in (1, nodes):
        with tempfile.TemporaryDirectory() as folder:
            print(f"idle, 3 servers and {3 * count} nodes: {idle_writes(Path(folder), count):.1f} writes a second")
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            load, lost, seconds = outlast_faults(Path(folder), nodes, PAUSE_SECONDS, (*FAULTS, *RARER_FAULTS))
        for fault, (resumed, moved) in seconds.items():
            print(f"{fault.replace('_', ' '):22} controllers work after {resumed:.1f} s, nodes after {moved:.1f} s")
        print(
            f"{len(lost)} of {len(load.acknowledged)} writes lost; of {load.replicas} pods, "
            f"{load.surplus_pods()} surplus and {len(load.pods_gone_unready())} gone unready"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
