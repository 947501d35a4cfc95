"""A control plane inside the test's own loop: the real registry on the memory log, with no socket."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

import msgspec

from hushkube.auth.identity import ADMIN
from hushkube.base import certificates
from hushkube.base.tasks import background, task_group
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.controllers.names import ControllerSettings, select
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.server.link.liveness import Timing
from hushkube.server.link.local import LocalDialer
from hushkube.store.memory import MemoryLog
from tests.rigs.virtual_time import make_env

ADMIN_TOKEN = "the-admin-token"
ROOT_CA = "-----BEGIN CERTIFICATE-----\ntest\n-----END CERTIFICATE-----\n"


@cache
def signing_key():
    return certificates.load_key(certificates.new_key())


class GuardedLog(MemoryLog):
    """Remembers what each committed object looked like, to catch code that changes one afterwards."""

    def __init__(self):
        super().__init__()
        self._seen = []

    async def commit(self, key, expected, value, *conditions):
        revision = await super().commit(key, expected, value, *conditions)
        self._seen.append((key, value, hash(msgspec.json.encode(value))))
        return revision

    def check_unchanged(self):
        changed = [key for key, value, digest in self._seen if hash(msgspec.json.encode(value)) != digest]
        assert not changed, f"stored objects were mutated: {changed[:5]}"


class CurrentClient:
    """A Client that always leads to the running control plane. Its informers end at a restart."""

    def __init__(self, cluster, name):
        self._cluster = cluster
        self._name = name

    def __getattr__(self, method):
        return getattr(self._cluster.local_client(self._name), method)


class Cluster:
    def __init__(self, env, settings, tasks):
        self.env = env
        self.settings = settings
        self.log = GuardedLog()
        self.client = self.new_client()
        self.plane = self.dialer = None
        self._tasks = tasks
        self._dialers = []

    @property
    def registry(self):
        return self.plane.registry

    @property
    def revision(self):
        """Grows by one with each storage write."""
        return self.registry.store.revision

    def new_client(self, name="test"):
        return CurrentClient(self, name)

    def local_client(self, name):
        if name not in self._clients:
            self._clients[name] = self._stack.enter_context(local_client(self.registry, name))
        return self._clients[name]

    def dialer_as(self, user):
        """A Dialer that follows the control plane across restarts."""
        self._dialers.append(LocalDialer(self.plane.hub, user))
        return self._dialers[-1]

    async def start(self):
        ready = asyncio.Event()
        self._task = self._tasks.create_task(self._run(ready))
        await ready.wait()
        for dialer in self._dialers:
            dialer.hub = self.plane.hub
        self.dialer = self.dialer or self.dialer_as(ADMIN)

    async def stop(self):
        """Cancel everything at once, as a kill would. Only the log is left."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def restart(self):
        await self.stop()
        await self.start()

    async def _run(self, ready):
        async with AsyncExitStack() as stack:
            keys = Keys(ADMIN_TOKEN, signing_key)
            self.plane = await stack.enter_async_context(control_plane(self.log, keys, self.settings, self.env))
            self._stack = stack
            self._clients = {}
            ready.set()
            await asyncio.Future()


@asynccontextmanager
async def running_cluster(
    controllers="*", hollow_nodes=0, seed=0, *, registry=None, liveness=None, **controller_settings
):
    """Further keywords are fields of ControllerSettings."""
    settings = PlaneSettings(
        registry or ApiSettings(root_ca=ROOT_CA),
        liveness or Timing(),
        select(controllers),
        ControllerSettings(**{"root_ca": ROOT_CA, "resync_seconds": None, **controller_settings}),
    )
    async with task_group() as tasks:
        cluster = Cluster(make_env(seed), settings, tasks)
        await cluster.start()
        async with background(*([_run_fleet(cluster, hollow_nodes)] if hollow_nodes else [])):
            yield cluster
        await cluster.stop()
        cluster.log.check_unchanged()


async def _run_fleet(cluster, nodes):
    from hushkube.node.launch import FleetSettings, Uplink, run_fleet

    uplink = Uplink(cluster.new_client("kubelet"), cluster.dialer, cluster.env, "https://127.0.0.1:6443", ROOT_CA)
    await run_fleet(FleetSettings(nodes=nodes), uplink, asyncio.Event())
