"""What three servers on a three-member etcd cost, and how long they take to get over a fault. Needs `etcd`.

Run from the repository's root: python -m benchmarks.servers [NODES_PER_SERVER [ROUNDS]]
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.rigs.etcd import running_etcd
from tests.rigs.process import Hushkube, Process
from tests.rigs.servers import FAULTS, RARER_FAULTS, SETS, Site, metric, outlast_faults, replica_set, start_together
from tests.rigs.waiting import until

IDLE_SECONDS = 15
PAUSE_SECONDS = 0.02
FILL_PODS = 3000
FILL_NODES = ("--hollow-nodes", 30)


def idle_writes(folder: Path, nodes: int) -> float:
    with ExitStack() as stack:
        servers = Site(stack, folder, nodes).servers
        time.sleep(5)
        before = sum(metric(server, "hushkube_storage_writes_total") for server in servers)
        time.sleep(IDLE_SECONDS)
        return (sum(metric(server, "hushkube_storage_writes_total") for server in servers) - before) / IDLE_SECONDS


def cpu_ms(process: Process) -> float:
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return 1000 * (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fill(server: Hushkube, watched: list[Process]) -> str:
    api = server.api()
    before = [*map(cpu_ms, watched)]
    began = time.monotonic()
    api.create(SETS, replica_set("fill", FILL_PODS))
    until(lambda: api.get(f"{SETS}/fill")["status"]["readyReplicas"] == FILL_PODS, 600, 0.1)
    spent = " + ".join(f"{(cpu_ms(each) - was) / FILL_PODS:.1f}" for each, was in zip(watched, before, strict=True))
    return f"{FILL_PODS / (time.monotonic() - began):.0f} pods a second, {spent} ms of CPU a pod"


def compare_fills(folder: Path) -> None:
    with Hushkube(folder / "sqlite", *FILL_NODES) as alone:
        print(f"SQLite: {fill(alone, [alone])}")
    with running_etcd(folder / "etcd", 3) as etcd, ExitStack() as stack:
        leader = stack.enter_context(Hushkube(folder / "leader", "--store", etcd.url(), *FILL_NODES))
        others = start_together(stack, [Hushkube(folder / name, "--store", etcd.url()) for name in ("two", "three")])
        print(f"3 servers, then 3 members: {fill(leader, [leader, *others, *etcd.members])}")


def main(nodes: int = 50, rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare_fills(Path(folder))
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
