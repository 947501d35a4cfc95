"""How fast a cluster fills on etcd beside SQLite, and what a pod costs there beside upstream.

Run from the repository's root: python -m benchmarks.etcd [--rounds N] [--pods N] [--sides NAME,...]

Each round starts every side afresh and grows one ReplicaSet on hollow nodes. CPU is that of all of a side's processes,
etcd and the nodes included. A ratio is taken within each round.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import spread
from benchmarks.node import cpu_seconds
from tests.rigs.etcd import running_etcd
from tests.rigs.nodes import is_ready
from tests.rigs.process import Hushkube, agent
from tests.rigs.servers import SETS, replica_set, start_together
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until

NODES = 30
WARM_UP_PODS = 100


class Fill(NamedTuple):
    """One side's result in one round."""

    pods_a_second: float
    cpu_ms: dict[str, float]
    """For each pod, by group of processes."""


def sqlite(stack, folder):
    server = stack.enter_context(Hushkube(folder / "server", "--hollow-nodes", NODES))
    return server.api(), {"server": [server]}


def etcd(stack, folder):
    store = stack.enter_context(running_etcd(folder / "etcd", 1, "--heartbeat-interval=100", "--election-timeout=1000"))
    server = stack.enter_context(Hushkube(folder / "server", "--store", store.url(), "--hollow-nodes", NODES))
    return server.api(), {"server": [server], "etcd": store.members}


def three(stack, folder):
    """Three servers on three members."""
    store = stack.enter_context(running_etcd(folder / "etcd", 3))
    leader = stack.enter_context(Hushkube(folder / "leader", "--store", store.url(), "--hollow-nodes", NODES))
    others = start_together(stack, [Hushkube(folder / name, "--store", store.url()) for name in ("two", "three")])
    return leader.api(), {"leader": [leader], "other servers": others, "etcd": store.members}


def upstream(stack, folder):
    cluster = stack.enter_context(running_upstream(folder / "upstream"))
    fleet = stack.enter_context(agent(cluster, "hollow", "--nodes", NODES, log=folder / "fleet.log"))
    store, *control_plane = cluster.processes
    return cluster.api(), {"control plane": control_plane, "nodes": [fleet], "etcd": [store]}


SIDES = {side.__name__: side for side in (sqlite, etcd, three, upstream)}


def grow(api, name, pods):
    api.create(SETS, replica_set(name, pods))
    until(lambda: api.get(f"{SETS}/{name}")["status"].get("readyReplicas") == pods, 600, 0.1)


def is_schedulable(node):
    return is_ready(node) and not node["spec"].get("taints")


def fill(side, pods):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        api, groups = side(stack, Path(folder))
        until(lambda: sum(map(is_schedulable, api.items("/api/v1/nodes"))) == NODES, 120, 0.2)
        grow(api, "warm-up", WARM_UP_PODS)
        pids = {name: [each.popen.pid for each in processes] for name, processes in groups.items()}
        before = {name: cpu_seconds(pids[name]) for name in pids}
        began = time.monotonic()
        grow(api, "fill", pods)
        rate = pods / (time.monotonic() - began)
        return Fill(rate, {name: 1000 * (cpu_seconds(pids[name]) - before[name]) / pods for name in pids})


def report(fills):
    rates = {side: [each.pods_a_second for each in rounds] for side, rounds in fills.items()}
    costs = {side: [sum(each.cpu_ms.values()) for each in rounds] for side, rounds in fills.items()}
    for side, rounds in fills.items():
        print(f"{side}: {spread(rates[side])} pods a second, {spread(costs[side])} ms of CPU a pod")
        for group in rounds[0].cpu_ms:
            print(f"    {group}: {spread([each.cpu_ms[group] for each in rounds])} ms")
    for side in ("etcd", "three"):
        for what, values, base in (("rate", rates, "sqlite"), ("CPU", costs, "upstream")):
            if side in fills and base in fills:
                ratios = [ours / theirs for ours, theirs in zip(values[side], values[base], strict=True)]
                print(f"{what}, {side} / {base}: {spread(ratios)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pods", type=int, default=2000, help=f"at most 3,200, which is what {NODES} nodes hold")
    parser.add_argument("--sides", default=",".join(SIDES), help="default: %(default)s")
    options = parser.parse_args()
    fills = {side: [] for side in options.sides.split(",")}
    if not fills.keys() <= SIDES.keys():
        parser.error(f"the sides are {', '.join(SIDES)}")
    for number in range(options.rounds):
        for side in reversed(fills) if number % 2 else fills:
            fills[side].append(fill(SIDES[side], options.pods))
    report(fills)


if __name__ == "__main__":
    main()
