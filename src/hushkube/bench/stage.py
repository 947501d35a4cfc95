"""What every scenario works with: a namespace of its own, pods in it, and a way to wait for them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sized
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from rich.progress import Progress

from hushkube.api.kinds import NAMESPACES, NODES, PODS, REPLICATION_CONTROLLERS, SERVICE_ACCOUNTS
from hushkube.api.objects import Object, has_condition
from hushkube.api.status import NotFound
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.bench.meter import Reading, read_meter
from hushkube.bench.plans import BenchPlan
from hushkube.bench.results import BenchRun
from hushkube.bench.rig import Rig
from hushkube.bench.tracker import Tracker
from hushkube.client.http import HttpClient

CONTROLLER_SIZE = 100
PODS_UNDER_WAY = 1000
"""A further controller is made or deleted only while fewer pods than this have yet to follow."""
STUCK_SECONDS = 120
"""A wait fails after this many seconds without progress."""


class Scene(NamedTuple):
    """All that a scenario needs, apart from its namespace."""

    plan: BenchPlan
    run: BenchRun
    client: HttpClient
    rig: Rig | None
    """None on someone else's cluster."""
    progress: Progress


class Stage:
    """A scenario's namespace, with methods to fill it, empty it and wait for its pods."""

    def __init__(self, scene: Scene, namespace: str) -> None:
        self.plan, self.run, self.client, self.rig, self._progress = scene
        self.namespace = namespace
        self.tracker = Tracker(self.client.transport, namespace)
        self._controllers: dict[str, int] = {}

    async def meter(self) -> Reading:
        return await read_meter(self.client.transport)

    async def wait(self, what: str, count: Callable[[], float], total: float) -> None:
        bar = self._progress.add_task(what, total=total)
        done = count()
        moved = time.monotonic()
        while done < total:
            await asyncio.sleep(0.02)
            if self.rig is not None:
                self.rig.check()
            if count() != done:
                done = count()
                moved = time.monotonic()
                self._progress.update(bar, completed=done)
            elif time.monotonic() - moved > STUCK_SECONDS:
                raise FatalError(
                    f"{what}: stuck at {done:g} of {total:g} for {STUCK_SECONDS} s. {self.tracker.trouble}"
                )
        self._progress.update(bar, completed=total)

    async def pause(self, what: str, seconds: float) -> None:
        began = time.monotonic()
        await self.wait(what, lambda: time.monotonic() - began, seconds)

    async def wait_for_nodes(self, count: int) -> None:
        nodes = await self.client.informer(NODES)
        usable = set[str]()

        def follow(old: Object | None, new: Object | None) -> None:
            if new is not None and has_condition(new, "Ready") and not new["spec"].get("taints"):
                usable.add(new["metadata"]["name"])

        nodes.subscribe(follow)
        await self.wait("Nodes ready", usable.__len__, count)
        self.client.release(nodes)

    def template(self, label: str, **more: object) -> Object:
        command = ["sh", "-c", "trap 'exit 0' TERM; sleep 1000000 & wait"]
        resources = {"requests": {"cpu": "1m", "memory": "1Mi"}}
        container = {"name": "idle", "image": self.plan.image, "imagePullPolicy": "IfNotPresent", "command": command}
        return {
            "metadata": {"labels": {"app": label}},
            "spec": {"containers": [container | {"resources": resources}], **more},
        }

    async def fill(self, **spec: object) -> None:
        """Make the plan's pods through ReplicationControllers, and check that they all run."""
        total = self.plan.pods
        started = self.tracker.started

        async def create_all() -> None:
            for first in range(0, total, CONTROLLER_SIZE):
                await _keep_pace(first, started)
                name = f"fill-{first // CONTROLLER_SIZE}"
                size = min(CONTROLLER_SIZE, total - first)
                body = {"replicas": size, "template": self.template(name, **spec)}
                self._controllers[name] = size
                await self.client.create(REPLICATION_CONTROLLERS, {"metadata": self.named(name), "spec": body})

        async with background(create_all()):
            await self.wait("Pods running", started.__len__, total)

    async def verify(self, count: int) -> None:
        """Ask the server, page by page, for what the watch has reported."""
        query = {"fieldSelector": "status.phase=Running", "limit": "1000"}
        found = 0
        while True:
            page = await self.client.transport.request("GET", PODS.path(self.namespace), query=query)
            found += len(page["items"])
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
        if found != count:
            raise FatalError(f"the cluster lists {found} running pods, where there should be {count}")

    async def empty(self) -> None:
        """Delete the controllers, and wait for their pods to go."""
        gone = self.tracker.gone
        before = len(self.tracker.gone)

        async def delete_all() -> None:
            asked = before
            for name, size in self._controllers.items():
                await _keep_pace(asked, gone)
                await self.client.delete(
                    REPLICATION_CONTROLLERS, self.namespace, name, {"propagationPolicy": "Background"}
                )
                asked += size

        async with background(delete_all()):
            await self.wait("Pods gone", lambda: len(gone) - before, self.plan.pods)

    def named(self, name: str) -> Object:
        return {"name": name, "namespace": self.namespace}


async def _keep_pace(asked: int, done: Sized) -> None:
    while asked - len(done) >= PODS_UNDER_WAY:  # noqa: ASYNC110  # cheaper than an event for each pod
        await asyncio.sleep(0.01)


@asynccontextmanager
async def staged(scene: Scene) -> AsyncIterator[Stage]:
    """Nothing outside the new namespace is written. It is removed however the block ends."""
    client = scene.client
    body = {"metadata": {"generateName": "hushkube-bench-"}}
    metadata = (await client.create(NAMESPACES, body))["metadata"]
    name = metadata["name"]
    stage = Stage(scene, name)
    try:
        accounts = await client.informer(SERVICE_ACCOUNTS, name)
        await stage.wait("Namespace ready", lambda: len(accounts.in_namespace(name)), 1)
        client.release(accounts)
        start = (await client.transport.request("GET", PODS.path(name)))["metadata"]["resourceVersion"]
        async with background(stage.tracker.follow(start)):
            yield stage
    finally:
        if scene.rig is None:
            await _remove(stage)


async def _remove(stage: Stage) -> None:
    with suppress(NotFound):
        await stage.client.delete(NAMESPACES, "", stage.namespace)
    left = await stage.client.informer(NAMESPACES, fields=f"metadata.name={stage.namespace}")
    await stage.wait(f"Removing namespace {stage.namespace}", lambda: left.get("", stage.namespace) is None, 1)
