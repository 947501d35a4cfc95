"""The CPU for the scheduler's decisions alone, on 100 and on 5,000 nodes. Run `python -m benchmarks.scheduler`.

The first pod of a signature ranks all nodes, and its replicas reuse that. Each figure is the median of several turns.
"""

import gc
import statistics
import time

from hushkube.client.informer import Informer
from hushkube.scheduler.cache import Cache
from hushkube.scheduler.decisions import Bind, SchedulingCycle
from hushkube.scheduler.volumes import VolumeBinding
from tests.rigs.workloads import HOSTNAME, ZONE, node, pod_rule, spread, template

TURNS = 9
REPLICAS = 100
SIZES = (100, 5000)
SHAPES = {
    "requests only": {},
    "spread over zones and nodes": {"topologySpreadConstraints": spread() + spread(HOSTNAME)},
    "anti-affinity": {"affinity": pod_rule("podAntiAffinity")},
}


def turn(nodes, constraints):
    """The seconds for the first replica, and for each further one."""
    cache = Cache(lambda _: {})
    for number in range(nodes):
        cache.set_node(f"n{number}", node(f"n{number}", "64", {ZONE: f"z{number % 3}"}))
    cycle = SchedulingCycle(cache, VolumeBinding(*(Informer({}) for _ in range(4))), lambda _: ())
    body = template(cpu="100m", **constraints)
    metadata = {**body["metadata"], "namespace": "default", "ownerReferences": [{"uid": "web", "controller": True}]}
    marks = []
    gc.collect()
    for number in range(REPLICAS):
        marks.append(time.process_time())
        decision = cycle.decide({**body, "metadata": {**metadata, "name": f"web-{number}"}})
        assert isinstance(decision, Bind), decision
    return marks[1] - marks[0], (time.process_time() - marks[1]) / (REPLICAS - 1)


def main():
    print(f"{'':46} {'100 nodes':>11} {'5,000':>11}")
    for title, constraints in SHAPES.items():
        turns = [[turn(nodes, constraints) for nodes in SIZES] for _ in range(TURNS)]
        for part, which in enumerate(("first pod", "each replica")):
            small, large = (statistics.median(each[size][part] for each in turns) for size in (0, 1))
            print(f"{f'{title}: {which}':46} {small * 1e6:8.0f} µs {large * 1e6:8.0f} µs {large / small:7.2f}x")


if __name__ == "__main__":
    main()
