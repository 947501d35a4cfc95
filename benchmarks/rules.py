"""What PodRules add to the CPU of a hollow pod, and how fast declared nodes come. Run `python -m benchmarks.rules`.

The control plane and the nodes run in this process, on the memory log and with no HTTP, so the rules' share is larger
than in a real server. Clusters with and without rules take turns, and each figure is the median with its range.
"""

import gc
import time
from contextlib import asynccontextmanager

import uvloop

from benchmarks.figures import spread
from hushkube.api.kinds import POD_RULES, PODS, REPLICA_SETS
from hushkube.api.objects import has_condition
from hushkube.base.env import Env
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.node.declared.groups import NodeGroup
from hushkube.node.declared.scaling import resize
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.server.testing.time_travel import settle
from hushkube.store.memory import MemoryLog
from tests.rigs.cluster import ROOT_CA, signing_key
from tests.rigs.workloads import workload

TURNS = 9
PODS_AT_ONCE = 500
NODES = 1000
EVERYTHING = {
    "match": {"namespaces": ["default"], "selector": {"matchLabels": {"app": "web"}}, "images": ["shop"]},
    "seed": 1,
    "runTime": "1h..2h",
    "failure": {"chance": 0.1, "after": "30m..1h"},
    "oomKill": {"chance": 0.1, "after": "30m..1h"},
    "pullFailure": {"chance": 0},
    "usage": {"steps": [{"cpu": "100m"}, {"after": "1m", "cpu": "1"}], "repeat": "2m"},
    "logs": [{"text": "tick", "every": "1s"}],
    "exec": [{"command": "*", "stdout": "ok"}],
}
OTHERS = [{"match": {"selector": {"matchLabels": {"app": f"other-{n}"}}}, "exitCode": 1} for n in range(49)]
MEMORY = {"usage": {"steps": [{"memory": "10Mi"}, {"after": "1h", "memory": "20Mi"}]}}
CASES = {"50 rules, of which one matches": [EVERYTHING, *OTHERS], "with memory too": [EVERYTHING | MEMORY, *OTHERS]}


@asynccontextmanager
async def cluster(nodes, rules=()):
    settings = PlaneSettings(ApiSettings(root_ca=ROOT_CA))
    async with control_plane(MemoryLog(), Keys("token", signing_key), settings, Env()) as plane:
        registry = plane.registry
        with local_client(registry, "bench") as client:
            for number, spec in enumerate(rules):
                await client.create(POD_RULES, {"metadata": {"name": f"r{number}"}, "spec": spec})
            await resize(client, NodeGroup("n", nodes), registry.env.clock)
            await settle(registry.store, registry.env.clock)
            yield registry, client


async def cpu_of_a_pod(rules):
    """From its creation until it is ready, and then until it is gone."""
    async with cluster(10, rules) as (registry, client):
        pods = registry.store[PODS]
        gc.collect()
        began = time.process_time()
        await client.create(REPLICA_SETS, workload(PODS_AT_ONCE))
        while sum(has_condition(pod, "Ready") for pod in pods.within()) < PODS_AT_ONCE:
            await settle(registry.store, registry.env.clock)
        registry.env.clock.advance(2)  # a node looks at its room a second after a change
        await settle(registry.store, registry.env.clock)
        await client.delete(REPLICA_SETS, "default", "web")
        while any(pods.within()):
            await settle(registry.store, registry.env.clock)
        return (time.process_time() - began) / PODS_AT_ONCE


async def cpu_of_nodes():
    began = time.process_time()
    async with cluster(NODES):
        return time.process_time() - began


async def main():
    gc.disable()  # as in a server, it does not walk stored objects
    await cpu_of_a_pod(CASES["with memory too"])  # for the imports
    plain = []
    ratios = {name: [] for name in CASES}
    for _ in range(TURNS):
        plain.append(await cpu_of_a_pod([]))
        for name, rules in CASES.items():
            ratios[name].append(await cpu_of_a_pod(rules) / plain[-1])
    print(f"ms of CPU for a pod, with no rule: {spread([each * 1000 for each in plain])}")
    for name, figures in ratios.items():
        print(f"ratio, {name}: {spread(figures)}")
    print(f"s of CPU until {NODES} declared nodes take pods: {spread([await cpu_of_nodes() for _ in range(3)])}")


if __name__ == "__main__":
    uvloop.run(main())
