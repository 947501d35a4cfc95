"""A containerd node beside the real kubelet. Run from the checkout, as root: python -m benchmarks.containers

Each has a containerd of its own, of the same build and with the same image, and they take turns under one server.
"""

import tempfile
from pathlib import Path

from benchmarks.node import PODS, idle_cost, latencies, ready_count
from tests.rigs.images import image_file
from tests.rigs.kubelet import running_kubelet
from tests.rigs.lan import HUB, own_lan
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until

IMAGE = "busybox:latest"
FIGURES = ("create to Running, ms", "exit to final phase, ms", "agent's idle PSS, MiB", "agent's idle CPU, %")


def measure(api, agents, folder):
    """`agents` has each node's process. containerd and its shims are left out of the idle cost, for both."""
    until(lambda: ready_count(api, "/api/v1/nodes") == len(agents), 60)
    figures = latencies(api, agents, folder)
    for own, (node, pid) in zip(figures, agents.items(), strict=True):
        until(lambda: not api.items(PODS), 120, 1)
        own += idle_cost(api, node, pid, lambda pid: [pid])
    return figures


def main():
    with tempfile.TemporaryDirectory() as name, own_lan(), Hushkube(Path(name, "cluster"), "--bind", HUB) as cluster:
        archive = image_file(folder := Path(name), IMAGE)
        flags = "--name", "ours", "--data-dir", folder / "ours", "--runtime", "containerd", "--import-image", archive
        joining = cluster.folder / "pki/ca.crt", "--kubeconfig", cluster.kubeconfig
        with (
            running_kubelet(folder / "kubelet", "kubelet", *joining, image=IMAGE, archive=archive) as kubelet,
            agent(cluster, "node", *flags, log=folder / "ours.log") as node,
        ):
            ours, theirs = measure(cluster.api(), {"ours": node.popen.pid, "kubelet": kubelet.pid}, folder)
    print(f"{'':28}{'hushkube':>10}{'kubelet':>10}")
    for figure, our, their in zip(FIGURES, ours, theirs, strict=True):
        print(f"{figure:28}{our:10.2f}{their:10.2f}{their / our:8.1f}x")


if __name__ == "__main__":
    main()
