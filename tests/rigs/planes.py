"""Several control planes on one log, inside the test's own loop."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from hushkube.api.kinds import LEASES
from hushkube.api.status import Unavailable
from hushkube.auth.identity import ADMIN
from hushkube.base.tasks import task_group
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.controllers.names import ControllerSettings, select
from hushkube.node.launch import FleetSettings, Uplink, run_fleet
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.server.link.local import LocalDialer
from tests.rigs.cluster import ADMIN_TOKEN, ROOT_CA, signing_key
from tests.rigs.virtual_time import make_env
from tests.rigs.waiting import eventually


class Line:
    """One server's way to a log. It can be cut, which fails calls, or paused, which holds them up."""

    def __init__(self, log):
        self._log = log
        self._is_cut = False
        self._open = asyncio.Event()
        self.snapshot = log.snapshot
        self.compact = log.compact
        self.mend()

    def cut(self):
        self._is_cut = True
        self.pause()

    def pause(self):
        self._open.clear()

    def mend(self):
        self._is_cut = False
        self._open.set()

    async def head(self):
        await self._pass()
        return await self._log.head()

    async def commit(self, *arguments):
        await self._pass()
        return await self._log.commit(*arguments)

    async def follow(self, after):
        while True:
            await self._open.wait()
            async with aclosing(self._log.follow(after)) as batches:
                async for batch in batches:
                    if not self._open.is_set():
                        break
                    after = batch[-1].revision
                    yield batch

    async def _pass(self):
        if self._is_cut:
            raise Unavailable("the line is cut")
        await self._open.wait()


class Plane:
    def __init__(self, log, number, controllers, tasks):
        self.line = Line(log)
        self.env = make_env(number)
        self.name = f"server-{number}"
        self._tasks = tasks
        self._settings = PlaneSettings(
            ApiSettings(ROOT_CA, (f"10.0.0.{number}", 6443), node_ports=range(30000, 30032)),
            controllers=select(controllers),
            controller_settings=ControllerSettings(root_ca=ROOT_CA, resync_seconds=None),
            server=self.name,
        )

    @property
    def store(self):
        return self.registry.store

    @property
    def leads(self):
        lease = self.store[LEASES].get("kube-system", "hushkube-leader")
        return not self._task.done() and lease is not None and lease["spec"]["holderIdentity"].startswith(self.name)

    async def start(self):
        ready = asyncio.Event()
        self._stopping = asyncio.Event()
        self._task = self._tasks.create_task(self._run(ready))
        await ready.wait()

    async def stop(self):
        self._stopping.set()
        await asyncio.wait([self._task])

    async def kill(self):
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, ready):
        keys = Keys(ADMIN_TOKEN, signing_key)
        async with control_plane(self.line, keys, self._settings, self.env) as plane:
            self.registry = plane.registry
            self.hub = plane.hub
            with local_client(plane.registry, "test") as self.client:
                ready.set()
                await self._stopping.wait()


class Fleet:
    """Hollow nodes that dial whichever plane the test points them at."""

    def __init__(self, plane, nodes, prefix="hollow"):
        self._dialer = LocalDialer(plane.hub, ADMIN)
        self._settings = FleetSettings(nodes, prefix)
        self._uplink = Uplink(plane.client, self._dialer, make_env(0), "https://127.0.0.1:6443", ROOT_CA)

    def dial(self, plane):
        self._dialer.hub = plane.hub

    async def run(self):
        await run_fleet(self._settings, self._uplink, asyncio.Event())


@asynccontextmanager
async def running_planes(logs, controllers="*"):
    """One plane for each log, all started at once. The leader comes first."""
    async with task_group() as tasks:
        planes = [Plane(log, number, controllers, tasks) for number, log in enumerate(logs, 1)]
        await asyncio.gather(*(plane.start() for plane in planes))
        await eventually(lambda: any(plane.leads for plane in planes))
        yield sorted(planes, key=lambda plane: not plane.leads)
        for plane in planes:
            await plane.kill()
