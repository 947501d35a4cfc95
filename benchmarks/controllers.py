"""How the CPU for one change grows with the size of the cluster. Run `python -m benchmarks.controllers`.

The control plane runs in this process, with every controller, on the memory log. The small and the large cluster
take turns, and each figure is the median of the turns.
"""

import asyncio
import gc
import statistics
import time
from contextlib import asynccontextmanager

import uvloop

from hushkube.api import kinds
from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import has_condition, key_of, with_fields
from hushkube.base.env import Env
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.controllers.names import NAMES, ControllerSettings
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.server.link.liveness import Timing
from hushkube.store.memory import MemoryLog
from tests.rigs.cluster import ROOT_CA, signing_key
from tests.rigs.workloads import HOSTNAME, ZONE, job, node, pod_rule, spread, template, workload

TURNS = 7
CHANGES = 200
REPLICAS = 100
QUIET_SPINS = 12
"""The control plane is done when this many turns of the event loop have stored nothing."""


class Plane:
    def __init__(self, registry, client):
        self.store = registry.store
        self.client = client

    def pods(self):
        return list(self.store[PODS].objects.get("default", {}).values())

    async def drain(self):
        quiet = 0
        while quiet < QUIET_SPINS:
            before = self.store.revision
            await asyncio.sleep(0)
            quiet = quiet + 1 if self.store.revision == before else 0

    async def create(self, kind, bodies):
        where = {"namespace": "default"} if kind.namespaced else {}
        for body in bodies:
            await self.client.create(kind, {**body, "metadata": {**body["metadata"], **where}})
        await self.drain()

    async def add_nodes(self, count):
        await self.create(NODES, (node(f"n{n}", "64", {ZONE: f"z{n % 3}"}, pods="110") for n in range(count)))

    async def bound(self, count):
        while len(pods := self.pods()) != count or not all("nodeName" in pod["spec"] for pod in pods):
            await asyncio.sleep(0.01)
            await self.drain()

    async def flip(self, key):
        """Make a pod ready or unready, as its node would."""
        pod = self.store[PODS].get(*key)
        ready = [{"type": "Ready", "status": str(not has_condition(pod, "Ready"))}]
        status = {**pod["status"], "phase": "Running", "conditions": ready}
        await self.client.update(PODS, with_fields(pod, status=status), "status")


@asynccontextmanager
async def running_plane():
    controllers = ControllerSettings(root_ca=ROOT_CA, node_grace_seconds=1e9)
    settings = PlaneSettings(ApiSettings(root_ca=ROOT_CA), Timing(), NAMES, controllers)
    async with control_plane(MemoryLog(), Keys("token", signing_key), settings, Env()) as running:
        with local_client(running.registry, "benchmark") as client:
            await asyncio.sleep(0.2)
            yield Plane(running.registry, client)


async def compare(title, prepare, measure, sizes):
    async with running_plane() as small, running_plane() as large:
        planes = small, large
        for plane, size in zip(planes, sizes, strict=True):
            await prepare(plane, size)
        gc.collect()
        gc.freeze()
        turns = [[await measure(plane, turn) for plane in planes] for turn in range(TURNS)]
        gc.unfreeze()
    little, much = map(statistics.median, zip(*turns, strict=True))
    print(f"{title:58} {little * 1e6:6.0f} µs {much * 1e6:6.0f} µs   {much / little:4.2f}x", flush=True)


async def status_change(plane, _turn):
    keys = [key_of(pod) for pod in plane.pods()]
    keys = keys[:: len(keys) // 10]
    start = time.process_time()
    for number in range(CHANGES):
        await plane.flip(keys[number // 2 % len(keys)])
        await plane.drain()
    return (time.process_time() - start) / CHANGES


def owning(kind, bodies, nodes=lambda _: 100):
    async def prepare(plane, size):
        await plane.add_nodes(nodes(size))
        await plane.create(kind, bodies(size))
        await plane.bound(size)
        for pod in plane.pods():
            await plane.flip(key_of(pod))
        await plane.drain()

    return prepare


def placing(pods, *, fresh):
    """The whole path from a change of scale to bound pods. With `fresh`, the pods are of a shape never seen before."""

    async def scale(plane, replicas):
        await plane.client.patch(kinds.REPLICA_SETS, "default", "web", {"spec": {"replicas": replicas}})
        await plane.drain()
        await plane.bound(replicas)

    async def measure(plane, turn):
        requests = template(cpu=f"{101 + turn}m" if fresh else "100m", terminationGracePeriodSeconds=0, **pods)
        await plane.create(kinds.REPLICA_SETS, [workload(0, requests)])
        start = time.process_time()
        await scale(plane, REPLICAS)
        spent = time.process_time() - start
        await plane.client.delete(kinds.REPLICA_SETS, "default", "web")
        await plane.bound(0)
        return spent / REPLICAS

    return measure


async def main():
    print(f"{'One status change':58} {'10':>9} {'10,000':>9}")
    owners = {
        "pods of one Deployment": owning(kinds.DEPLOYMENTS, lambda size: [workload(size)]),
        "pods of one StatefulSet": owning(
            kinds.STATEFUL_SETS, lambda size: [workload(size, podManagementPolicy="Parallel")]
        ),
        "pods of one Job": owning(kinds.JOBS, lambda size: [job(completions=size, parallelism=size)]),
        "pods of one DaemonSet": owning(kinds.DAEMON_SETS, lambda _: [workload()], nodes=lambda size: size),
        "Deployments of one pod": owning(
            kinds.DEPLOYMENTS, lambda size: (workload(1, name=f"d{n}") for n in range(size))
        ),
    }
    for title, prepare in owners.items():
        await compare(f"  {title}", prepare, status_change, (10, 10_000))
    print(f"{f'Making and placing one of {REPLICAS} replicas, by nodes':58} {'100':>9} {'5,000':>9}")
    shapes = {
        "requests only": {},
        "spread over zones and nodes": {"topologySpreadConstraints": spread() + spread(HOSTNAME)},
        "anti-affinity": {"affinity": pod_rule("podAntiAffinity")},
    }
    for title, pods in shapes.items():
        await compare(f"  {title}", Plane.add_nodes, placing(pods, fresh=False), (100, 5000))
        await compare(f"  {title}, of a new shape", Plane.add_nodes, placing(pods, fresh=True), (100, 5000))


if __name__ == "__main__":
    uvloop.run(main())
