"""How long a twin takes to load, beside filling the same cluster through its controllers.

Usage: python -m benchmarks.twin [NODES [PODS [ROUNDS]]]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import spread
from hushkube.api.kinds import DEPLOYMENTS, NODES
from tests.rigs.process import Hushkube
from tests.rigs.twins import hushkube
from tests.rigs.waiting import until
from tests.rigs.workloads import workload

REPLICAS = 100
FLAGS = "--runtime", "none"


def is_full(api, nodes: int, pods: int) -> bool:
    ready = sum(each["status"].get("readyReplicas", 0) for each in api.items(DEPLOYMENTS.path("default")))
    metrics = api.request("GET", "/metrics").data.decode() if ready == pods else ""
    return f"hushkube_attached_nodes {nodes}" in metrics


def one_round(folder: Path, nodes: int, pods: int) -> tuple[float, float]:
    with Hushkube(folder / "source", *FLAGS, "--hollow-nodes", str(nodes)) as source:
        api = source.api()
        until(lambda: len(api.items(NODES.path())) == nodes, 600, 1)
        began = time.monotonic()
        for number in range(pods // REPLICAS):
            api.create(DEPLOYMENTS.path("default"), workload(REPLICAS, name=f"web-{number}"))
        until(lambda: is_full(api, nodes, pods), 3600, 0.5)
        filling = time.monotonic() - began
        hushkube("export", folder / "export", kubeconfig=source.kubeconfig, check=True)
    with Hushkube(folder / "twin", *FLAGS) as twin:
        began = time.monotonic()
        hushkube("import", folder / "export", kubeconfig=twin.kubeconfig, check=True)
        until(lambda: is_full(twin.api(), nodes, pods), 3600, 0.5)
        return filling, time.monotonic() - began


def main(nodes: int = 1000, pods: int = 30_000, rounds: int = 3) -> None:
    ratios = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            filling, loading = one_round(Path(folder), nodes, pods)
        ratios.append(loading / filling)
        print(
            f"filled in {filling:.1f} s, loaded in {loading:.1f} s, at a load of {os.getloadavg()[0]:.1f}", flush=True
        )
    print(f"ratio: {spread(ratios)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
