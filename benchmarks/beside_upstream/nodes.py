"""Nodes for a plane: fake ones that do the least that a kubelet can, or hushkube's hollow ones."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from ipaddress import IPv4Address

from benchmarks.beside_upstream.client import CONNECTIONS, Client, eventually, for_each
from benchmarks.beside_upstream.planes import Plane
from hushkube.api.kinds import LEASES, NODES, PODS
from hushkube.api.objects import (
    NODE_LEASES,
    Object,
    has_condition,
    is_deleting,
    key_of,
    micro_timestamp,
    timestamp,
    with_metadata,
    with_spec,
)
from tests.rigs.process import agent

RENEWAL_SECONDS = 10

Nodes = Callable[[Plane, Client, int], AbstractAsyncContextManager[None]]


@asynccontextmanager
async def hollow_nodes(plane: Plane, client: Client, count: int) -> AsyncIterator[None]:
    async with _usable_nodes(client) as usable:
        with agent(plane.cluster, "hollow", "--nodes", count, log=plane.cluster.folder / "hollow.log"):
            await eventually(lambda: len(usable) == count)
            yield
            assert len(usable) == count, "a node has stopped being Ready"


@asynccontextmanager
async def fake_nodes(plane: Plane, client: Client, count: int) -> AsyncIterator[None]:
    """They share one watch, renew their Leases in turn, and spend one status patch and one deletion on a pod."""
    fleet = _Fleet(client)
    async with (
        _usable_nodes(client) as usable,
        client.watching(PODS.path(), fleet.pod_changed),
        asyncio.TaskGroup() as tasks,
    ):
        await for_each(range(count), fleet.register)
        running = [tasks.create_task(fleet.renew_lease(number, number / count)) for number in range(count)]
        running += [tasks.create_task(fleet.run_pods()) for _ in range(2 * CONNECTIONS)]
        await eventually(lambda: len(usable) == count)
        yield
        assert len(usable) == count, "a node has stopped being Ready"
        for task in running:
            task.cancel()


def running_status(pod: Object, number: int) -> Object:
    now = timestamp(time.time())
    address = str(IPv4Address("10.128.0.1") + number)
    reached = "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "restartCount": 0,
            "started": True,
            "ready": True,
            "state": {"running": {"startedAt": now}},
        }
        for container in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": now} for each in reached],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": now,
        "containerStatuses": containers,
    }


@asynccontextmanager
async def _usable_nodes(client: Client) -> AsyncIterator[set[str]]:
    usable: set[str] = set()

    def node_changed(change: str, node: Object) -> None:
        if has_condition(node, "Ready") and not node["spec"].get("taints"):
            usable.add(node["metadata"]["name"])
        else:
            usable.discard(node["metadata"]["name"])

    async with client.watching(NODES.path(), node_changed):
        yield usable


class _Fleet:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._leases: dict[int, Object] = {}
        self._due: asyncio.Queue[Object] = asyncio.Queue()
        self._seen: set[tuple[str, bool]] = set()
        self._numbers = itertools.count()

    async def register(self, number: int) -> None:
        name = f"fake-{number}"
        now = time.time()
        size = {"cpu": "32", "memory": "128Gi", "pods": "110"}
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(now)}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        status = {"capacity": size, "allocatable": size, "conditions": [ready]}
        await self._client.fetch("POST", NODES.path(), {"metadata": metadata, "status": status})
        spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": micro_timestamp(now)}
        lease = {"metadata": {"name": name}, "spec": spec}
        self._leases[number] = await self._client.call("POST", LEASES.path(NODE_LEASES), lease)

    async def renew_lease(self, number: int, phase: float) -> None:
        lease = self._leases.pop(number)
        began = time.monotonic()
        for turn in itertools.count():
            await asyncio.sleep(began + (turn + phase) * RENEWAL_SECONDS - time.monotonic())
            renewed = with_spec(with_metadata(lease, managedFields=None), renewTime=micro_timestamp(time.time()))
            lease = await self._client.call("PUT", LEASES.path(*key_of(lease)), renewed)

    def pod_changed(self, change: str, pod: Object) -> None:
        stage = pod["metadata"]["uid"], is_deleting(pod)
        if change != "DELETED" and "nodeName" in pod["spec"] and stage not in self._seen:
            self._seen.add(stage)
            self._due.put_nowait(pod)

    async def run_pods(self) -> None:
        while True:
            pod = await self._due.get()
            path = PODS.path(*key_of(pod))
            if is_deleting(pod):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
                await self._client.fetch("DELETE", path, options)
            else:
                await self._client.fetch(
                    "PATCH", f"{path}/status", {"status": running_status(pod, next(self._numbers))}
                )
