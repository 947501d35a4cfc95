"""The loads. Each checks that its work was done, and leaves its figures with the plane."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from benchmarks.beside_upstream.client import Client, eventually, for_each
from benchmarks.beside_upstream.nodes import RENEWAL_SECONDS, Nodes, running_status
from benchmarks.beside_upstream.planes import TAIL_SECONDS, Plane
from hushkube.api import kinds
from hushkube.api.objects import Object, has_condition

PODS = kinds.PODS.path("default")
OWNERS = kinds.REPLICATION_CONTROLLERS.path("default")
REPLICAS = 100
SHARDS = 100
WARM_LISTS = 10
WATCHERS = 100
WATCHED_WRITES = 200
IDLE_SECONDS = 2 * RENEWAL_SECONDS

_RESOURCES = {"requests": {"cpu": "10m", "memory": "10Mi"}}
_SPEC = {"containers": [{"name": "app", "image": "pause:3.10", "resources": _RESOURCES}]}


async def single_requests(plane: Plane, client: Client, pods: int) -> None:
    """The pods name a scheduler that does not exist, so nothing but these requests changes them."""

    async def create(number: int) -> None:
        metadata = {"name": f"pod-{number}", "labels": {"shard": str(number % SHARDS)}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {**_SPEC, "schedulerName": "none"}}
        await client.fetch("POST", PODS, pod)

    async def get(number: int) -> None:
        pod = await client.call("GET", f"{PODS}/pod-{number}")
        assert pod["metadata"]["name"] == f"pod-{number}"

    async def patch(number: int) -> None:
        status = running_status({"spec": _SPEC}, number)
        pod = await client.call("PATCH", f"{PODS}/pod-{number}/status", {"status": status})
        assert pod["status"]["podIP"] == status["podIP"]

    for figure, request in (("a create", create), ("a get", get), ("a status patch", patch)):
        async with plane.charged(figure, pods):
            await for_each(range(pods), request)


async def unlike_creates(plane: Plane, client: Client, pods: int) -> None:
    """No two have the same labels, image or resources, so no work on one is of use for another."""

    async def create(number: int) -> None:
        resources = {"requests": {"cpu": f"{number + 1}m", "memory": f"{number + 1}Mi"}}
        container = {"name": f"app-{number}", "image": f"pause:{number}", "resources": resources}
        metadata = {"name": f"unlike-{number}", "labels": {"app": f"app-{number}"}}
        spec = {"containers": [container], "schedulerName": "none"}
        await client.fetch("POST", PODS, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    async with plane.charged("a create, of pods that all differ", pods):
        await for_each(range(pods), create)


async def lists(plane: Plane, client: Client, pods: int) -> None:
    """The cold one of each is the first that the plane has been asked for."""
    for figure, query, count in (
        ("a list of 1% by label", {"labelSelector": "shard=0"}, pods // SHARDS),
        (f"a list of {pods:,} pods", {}, pods),
    ):
        for state, times in (("cold", 1), ("warm", WARM_LISTS)):
            async with plane.charged(f"{figure}, {state}", times, tail=0.01):
                answers = [await client.fetch("GET", PODS, resourceVersion="0", **query) for _ in range(times)]
            assert all(answer.count(b'"phase":"Running"') == count for answer in answers)


async def watched_writes(plane: Plane, client: Client) -> None:
    """Each write waits until all have seen the one before, so no two events can share a packet."""
    heard: list[str] = []
    async with AsyncExitStack() as watches:
        for _ in range(WATCHERS):
            await watches.enter_async_context(client.watching(PODS, lambda change, pod: heard.append(change)))
        async with plane.charged(f"a write that {WATCHERS} watchers see", WATCHED_WRITES):
            for done in range(1, WATCHED_WRITES + 1):
                await client.fetch("PATCH", f"{PODS}/pod-{done}", {"metadata": {"annotations": {"seen": "yes"}}})
                await eventually(lambda done=done: len(heard) == done * WATCHERS, 0.001)


async def requests(plane: Plane, client: Client, pods: int = 5000) -> None:
    await single_requests(plane, client, pods)
    await lists(plane, client, pods)
    await watched_writes(plane, client)
    await unlike_creates(plane, client, pods // 2)


async def churn(plane: Plane, client: Client, nodes: Nodes, size: int = 100, pods: int = 3000) -> None:
    async with nodes(plane, client, size), _ready_pods(client) as ready:
        await asyncio.sleep(TAIL_SECONDS)
        async with plane.charged("starting a pod", pods):
            await _start(client, ready, pods)
        plane.figures[f"RSS with {pods:,} pods, MiB"] = plane.rss_mib()
        async with plane.charged("removing a pod", pods):
            for number in range(pods // REPLICAS):
                await client.fetch("DELETE", f"{OWNERS}/owner-{number}", {"propagationPolicy": "Background"})
            await eventually(lambda: not ready)


async def idle(plane: Plane, client: Client, nodes: Nodes, size: int = 500, pods: int = 5000) -> None:
    async with nodes(plane, client, size), _ready_pods(client) as ready:
        await _start(client, ready, pods)
        await asyncio.sleep(RENEWAL_SECONDS)
        before = plane.spent()
        await asyncio.sleep(IDLE_SECONDS)
        share = (plane.spent() - before) / 1000 / IDLE_SECONDS
        plane.figures[f"Idle CPU with {size} nodes and {pods:,} pods, % of a core"] = 100 * share


@asynccontextmanager
async def _ready_pods(client: Client) -> AsyncIterator[set[str]]:
    """The names of the pods that have been Ready, and are not gone yet."""
    ready: set[str] = set()

    def pod_changed(change: str, pod: Object) -> None:
        if change == "DELETED":
            ready.discard(pod["metadata"]["name"])
        elif has_condition(pod, "Ready"):
            ready.add(pod["metadata"]["name"])

    async with client.watching(PODS, pod_changed):
        yield ready


async def _start(client: Client, ready: set[str], pods: int) -> None:
    async def create_owner(number: int) -> None:
        name = f"owner-{number}"
        template = {"metadata": {"labels": {"app": name}}, "spec": _SPEC}
        await client.fetch(
            "POST", OWNERS, {"metadata": {"name": name}, "spec": {"replicas": REPLICAS, "template": template}}
        )

    await for_each(range(pods // REPLICAS), create_owner)
    await eventually(lambda: len(ready) == pods)
