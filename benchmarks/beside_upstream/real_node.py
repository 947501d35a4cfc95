"""The image runtime beside the kubelet on containerd, and `hushkube start` beside upstream's control plane."""

import os
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.node import IDLE_PODS, LABELS, PODS, family, latencies, memory_kb, pod_spec, ready_count
from tests.rigs.images import image_file
from tests.rigs.kubelet import running_kubelet
from tests.rigs.lan import HUB, own_lan
from tests.rigs.process import Hushkube, agent, hushkube
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until

IMAGE = "busybox:latest"
SAMPLES = 5
"""Pod starts in each round."""


def our_processes(pid):
    """The agent, its keeper and its shims."""
    return [each for each in family(pid) if Path(f"/proc/{each}/cmdline").read_bytes() != b"sleep\x009999\x00"]


def their_processes(pid):
    """The kubelet, containerd and its shims, which share a PID namespace. Pause containers have their own."""
    namespace = os.readlink(f"/proc/{pid}/ns/pid")
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name = (folder / "comm").read_text()
            if os.readlink(folder / "ns/pid") == namespace and name.startswith(("kubelet", "containerd")):
                found.append(int(folder.name))
    return found


def idle_mib(api, node, processes):
    until(lambda: not api.items(PODS), 120, 0.2)
    for index in range(IDLE_PODS):
        metadata = {"name": f"idle-{index}", "labels": LABELS}
        api.create(PODS, {"metadata": metadata, "spec": pod_spec(node, "sleep", "9999")})
    until(lambda: ready_count(api, PODS) == IDLE_PODS, 300, 0.5)
    time.sleep(2)
    total = sum(memory_kb(pid, "Pss") for pid in processes()) / 1024
    api.call("DELETE", PODS, labelSelector="benchmark=node")
    return total


def node_figures(folder):
    """The name of each figure, with our value and upstream's."""
    os.environ |= {"XDG_STATE_HOME": f"{folder}/state", "HUSHKUBE_IMAGE_STORE": f"{folder}/images"}
    yield "A first `hushkube start --nodes 3`, s", *start_seconds(folder / "upstream")
    archive = image_file(folder, IMAGE)
    flags = "--name", "ours", "--data-dir", folder / "ours", "--runtime", "image", "--import-image", archive
    with own_lan(), Hushkube(folder / "cluster", "--bind", HUB) as cluster:
        api = cluster.api()
        joining = cluster.folder / "pki/ca.crt", "--kubeconfig", cluster.kubeconfig
        with (
            running_kubelet(folder / "kubelet", "kubelet", *joining, image=IMAGE, archive=archive) as kubelet,
            agent(cluster, "node", *flags, log=folder / "ours.log") as node,
        ):
            until(lambda: ready_count(api, "/api/v1/nodes") == 2, 60)
            (ours, _), (theirs, _) = latencies(api, ["ours", "kubelet"], folder, SAMPLES)
            yield "From creating a pod to seeing it Running, ms", ours, theirs
            ours = idle_mib(api, "ours", lambda: our_processes(node.popen.pid))
            theirs = idle_mib(api, "kubelet", lambda: their_processes(kubelet.pid))
            yield f"A node's memory (PSS) with {IDLE_PODS} idle pods, MiB", ours, theirs


def start_seconds(folder):
    began = time.perf_counter()
    hushkube("start", "--nodes", 3, "--no-edit-kubeconfig")
    ours = time.perf_counter() - began
    hushkube("delete")
    began = time.perf_counter()
    with running_upstream(folder, controllers=False):
        return ours, time.perf_counter() - began
