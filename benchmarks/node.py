"""How quickly a node reports, and what it costs when idle. Run from the checkout: python -m benchmarks.node"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from hushkube.api.objects import has_condition, is_finished
from hushkube.link.lease import LinkState, link_state
from tests.rigs.api import Api
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
LABELS = {"benchmark": "node"}
SAMPLES = 20
IDLE_PODS = 50
IDLE_SECONDS = 30
SMALL_FLEET = 100
LARGE_FLEET = 2100
HOLLOW_PODS = 10_000
DELETED_PODS = 100
LINKS = 5000


def pod_spec(node, *command, folder=None):
    container = {"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": command}
    spec = {"nodeName": node, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
    if folder:
        container["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
        spec["volumes"] = [{"name": "shared", "hostPath": {"path": str(folder)}}]
    return spec


def latencies(api, nodes, folder, count=SAMPLES):
    """Medians in ms: from creating a pod to Running on a watch, and from letting it exit to its final phase.

    There is a pair for each node. They take turns, so that other load on the machine falls on all alike.
    """
    os.mkfifo(gate := Path(tempfile.mkdtemp(dir=folder), "gate"))
    samples = {node: ([], []) for node in nodes}
    with api.watch(PODS, resourceVersion="0") as events:

        def wait_for(name, test):
            next(each for each in events if each["object"]["metadata"]["name"] == name and test(each["object"]))
            return time.perf_counter()

        for index, (node, (starts, ends)) in product(range(count), samples.items()):
            name = f"timed-{node}-{index}"
            begun = time.perf_counter()
            spec = pod_spec(node, "sh", "-c", "read go </shared/gate", folder=gate.parent)
            api.create(PODS, {"metadata": {"name": name, "labels": LABELS}, "spec": spec})
            starts.append(wait_for(name, lambda pod: pod["status"]["phase"] == "Running") - begun)
            time.sleep(0.1 + index / count)  # spread over a second, so as not to be in step with an agent that polls
            begun = time.perf_counter()
            gate.write_text("\n")
            ends.append(wait_for(name, is_finished) - begun)
            time.sleep(0.5)  # for its sandbox to be cleared away
    api.call("DELETE", PODS, labelSelector="benchmark=node")
    return [[statistics.median(times) * 1000 for times in pair] for pair in samples.values()]


def family(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [pid, *(member for child in children for member in family(child))]


def memory_kb(pid, kind):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:"))


def cpu_seconds(pids):
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def ready_count(api, path):
    return sum(has_condition(obj, "Ready") for obj in api.items(path))


def idle_cost(api, node, pid, family=family):
    """PSS in MiB and percent of a core, of the agent and all its descendants but the pods' own commands."""
    for index in range(IDLE_PODS):
        api.create(
            PODS, {"metadata": {"name": f"idle-{index}", "labels": LABELS}, "spec": pod_spec(node, "sleep", "9999")}
        )
    until(lambda: ready_count(api, PODS) == IDLE_PODS, 300, 1)
    time.sleep(3)
    pids = [each for each in family(pid) if Path(f"/proc/{each}/comm").read_text() != "sleep\n"]
    before = cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    cost = sum(memory_kb(each, "Pss") for each in pids) / 1024, (cpu_seconds(pids) - before) / IDLE_SECONDS * 100
    api.call("DELETE", PODS, labelSelector="benchmark=node")
    return cost


def deletion_seconds(api, node):
    """Until DELETED_PODS pods that exit on SIGTERM are all gone."""
    spec = pod_spec(node, "sleep", "9999") | {"terminationGracePeriodSeconds": 30}
    until(lambda: not api.items(PODS))
    for index in range(DELETED_PODS):
        api.create(PODS, {"metadata": {"name": f"deleted-{index}"}, "spec": spec})
    until(lambda: ready_count(api, PODS) == DELETED_PODS, 60, 1)
    begun = time.perf_counter()
    api.call("DELETE", PODS)
    until(lambda: not api.items(PODS))
    return time.perf_counter() - begun


def measure(api, node, pid, folder):
    until(lambda: ready_count(api, "/api/v1/nodes") and api.items("/api/v1/namespaces/default/serviceaccounts"), 60)
    return [*latencies(api, [node], folder)[0], *idle_cost(api, node, pid)]


def process_node(folder, beside):
    flags = "--name", "node", "--data-dir", folder / "node"
    with Hushkube(folder / "cluster") as cluster, agent(cluster, "node", *flags, log=folder / "node.log") as node:
        ours = measure(cluster.api(), "node", node.popen.pid, folder)
        print(f"{f'{DELETED_PODS} pods deleted, s':28}{deletion_seconds(cluster.api(), 'node'):10.2f}")
    theirs = measure(Api(Path(beside[0])), beside[1], int(beside[2]), folder) if beside else [None] * 4
    names = ("create to Running, ms", "exit to final phase, ms", "idle PSS, MiB", "idle CPU, % of a core")
    for name, our, their in zip(names, ours, theirs, strict=True):
        print(f"{name:28}{our:10.2f}" + (f"{their:10.2f}{their / our:8.1f}x" if their else ""))


def hollow_fleet(folder):
    """The growth of the fleet's RSS from a small fleet to a large one, and then with the pods of ten ReplicaSets."""
    with Hushkube(folder / "hollow", "--store", "memory") as cluster, ExitStack() as stack:
        api = cluster.api()
        sizes = []
        for nodes in (SMALL_FLEET, LARGE_FLEET):
            stack.close()
            fleet = stack.enter_context(agent(cluster, "hollow", "--nodes", nodes, log=folder / "hollow-fleet.log"))
            until(lambda nodes=nodes: ready_count(api, "/api/v1/nodes") == nodes, 120, 1)
            time.sleep(2)
            sizes.append(memory_kb(fleet.popen.pid, "Rss"))
        path = "/apis/apps/v1/namespaces/default/replicasets"
        for name in (f"set-{index}" for index in range(10)):
            template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "a", "image": name}]}}
            spec = {"replicas": HOLLOW_PODS // 10, "selector": {"matchLabels": {"app": name}}, "template": template}
            api.create(path, {"metadata": {"name": name}, "spec": spec})
        spent = cpu_seconds([fleet.popen.pid])
        until(lambda: sum(each["status"].get("readyReplicas", 0) for each in api.items(path)) == HOLLOW_PODS, 300, 1)
        print(f"{'hollow node, kB':28}{(sizes[1] - sizes[0]) / (LARGE_FLEET - SMALL_FLEET):10.2f}")
        print(f"{'hollow pod, kB':28}{(memory_kb(fleet.popen.pid, 'Rss') - sizes[1]) / HOLLOW_PODS:10.2f}")
        print(f"{'hollow pod start, CPU ms':28}{(cpu_seconds([fleet.popen.pid]) - spent) * 1000 / HOLLOW_PODS:10.2f}")


def links(folder):
    """How long a fleet with a link for each node takes to get back after the server is killed, and at what cost."""

    def attached():
        leases = api.items("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases")
        return {lease["metadata"]["resourceVersion"] for lease in leases if link_state(lease) == LinkState.ATTACHED}

    def node_versions():
        return {node["metadata"]["resourceVersion"] for node in api.items("/api/v1/nodes")}

    flags = "--nodes", LINKS, "--link-per-node"
    with Hushkube(folder / "links") as cluster, agent(cluster, "hollow", *flags, log=folder / "fleet.log") as fleet:
        api = cluster.api()
        until(lambda: len(attached()) == LINKS, 300, 3)
        time.sleep(10)
        leases = attached()
        nodes = node_versions()
        size = memory_kb(fleet.popen.pid, "Rss")
        cluster.kill()
        begun = time.perf_counter()
        cluster.start()
        until(lambda: len(attached() - leases) == LINKS, 300, 3)
        print(f"{'all attached again, s':28}{time.perf_counter() - begun:10.2f}")
        time.sleep(15)
        print(f"{'nodes written meanwhile':28}{len(node_versions() - nodes):10}")
        print(f"{'fleet RSS for each link, kB':28}{size / LINKS:10.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["process", "hollow", "links"])
    parser.add_argument(
        "--beside",
        nargs=3,
        metavar=("KUBECONFIG", "NODE", "PID"),
        help="also measure another agent on this machine, such as a kubelet, whose `default` namespace is empty",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "process":
            process_node(Path(folder), arguments.beside)
        else:
            {"hollow": hollow_fleet, "links": links}[arguments.what](Path(folder))


if __name__ == "__main__":
    main()
