"""1,000 hollow nodes from one process on upstream's control plane. Run `python -m benchmarks.hollow_on_upstream`.

The nodes are watched for longer than the 50 s after which upstream marks a silent one. CPU is a share of one core.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.node import cpu_seconds, memory_kb
from hushkube.api.kinds import NODES
from hushkube.api.objects import has_condition
from tests.rigs.process import agent
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until

COUNT = 1000
SECONDS = 90


def schedulable(api):
    return sum(has_condition(node, "Ready") and not node["spec"].get("taints") for node in api.items(NODES.path()))


def main():
    with tempfile.TemporaryDirectory() as folder, running_upstream(Path(folder, "upstream")) as cluster:
        api = cluster.api()
        began = time.monotonic()
        with agent(cluster, "hollow", "--nodes", COUNT, log=Path(folder, "log")) as fleet:
            until(lambda: schedulable(api) == COUNT, 300, 2)
            print(f"{COUNT} nodes schedulable after {time.monotonic() - began:.0f} s")
            sides = {"fleet": [fleet.popen.pid], "upstream": [process.popen.pid for process in cluster.processes]}
            before = {side: cpu_seconds(pids) for side, pids in sides.items()}
            since = api.get(NODES.path(), limit=1)["metadata"]["resourceVersion"]
            time.sleep(SECONDS)
            for side, pids in sides.items():
                cpu = (cpu_seconds(pids) - before[side]) / SECONDS
                rss = sum(memory_kb(pid, "Rss") for pid in pids)
                print(f"{side}: CPU {cpu:.1%}   RSS {rss / 1024:.0f} MiB")
            with api.watch(NODES.path(), resourceVersion=since, timeoutSeconds=3) as events:
                marked = sum(not has_condition(event["object"], "Ready") for event in events)
            print(f"after {SECONDS} s: {schedulable(api)} schedulable, {marked} changes that showed a node not Ready")


if __name__ == "__main__":
    main()
