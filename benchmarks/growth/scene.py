"""What a case is, and the fresh control plane in which it plays."""

import asyncio
import cProfile
import gc
import time
from collections.abc import Callable
from functools import cache
from random import Random
from typing import NamedTuple

from benchmarks.growth.loop import BusyLoop
from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import has_condition, key_of
from hushkube.base import certificates
from hushkube.base.clock import Clock
from hushkube.base.env import Env
from hushkube.base.tasks import background
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.controllers.names import ControllerSettings
from hushkube.node.launch import FleetSettings, run_fleet
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.store.memory import MemoryLog
from tests.rigs.cluster import ROOT_CA, signing_key
from tests.rigs.virtual_time import EPOCH
from tests.rigs.workloads import ZONE, node

LONGEST_WAIT = 20_000
LINEAR = 15
"""Work that is linear measures 8 to 13, since a larger heap misses the CPU's caches more often."""


class Case(NamedTuple):
    name: str
    play: Callable
    """Takes a Scene and N. All that it does is measured, and it fails unless the cluster does its part."""
    covers: tuple
    """The kinds, or the names of the controllers, that it is about."""
    size: int
    hollow: bool
    """Whether there are hollow nodes, one for every 25 of N."""
    limit: float
    """The highest ratio that passes."""
    settings: dict


CASES: dict[str, Case] = {}


def case(name, *covers, size=100, hollow=False, limit=LINEAR, **settings):
    """Further keywords are fields of ControllerSettings."""

    def add(play):
        CASES[name] = Case(name, play, covers, size, hollow, limit, settings)
        return play

    return add


class Scene:
    """A client that lets the cluster come to rest after each write, so that few changes share a controller's pass."""

    def __init__(self, plane, client):
        self.registry = plane.registry
        self.client = client
        self.rest = asyncio.get_running_loop().at_rest

    def all(self, kind):
        return list(self.registry.store[kind].within())

    def count(self, kind, wanted=lambda obj: True):
        return sum(1 for obj in self.all(kind) if wanted(obj))

    def get(self, kind, name):
        return self.registry.store[kind].get("default" if kind.namespaced else "", name)

    async def create(self, kind, *bodies):
        made = []
        for body in bodies:
            made.append(await self.client.create(kind, body))
            await self.rest()
        return made

    async def create_at_once(self, kind, *bodies):
        await asyncio.gather(*(self.client.create(kind, body) for body in bodies))
        await self.rest()

    async def patch(self, kind, name, patch, subresource=""):
        await self.client.patch(kind, "default", name, patch, subresource=subresource)
        await self.rest()

    async def delete(self, kind, *objects, **options):
        for obj in objects:
            await self.client.delete(kind, *key_of(obj), options)
            await self.rest()

    async def add_nodes(self, count):
        """With no agent: their pods are bound, and never run."""
        return await self.create(NODES, *(node(f"n{n}", "64", {ZONE: f"z{n % 3}"}) for n in range(count)))

    async def until(self, holds):
        """Each wait is twice the last, so that looking costs little."""
        await self.rest()
        wait = 0.05
        while not holds():
            if wait > LONGEST_WAIT:
                raise TimeoutError("the cluster has not done what the case waits for")
            await asyncio.sleep(wait)
            await self.rest()
            wait *= 2

    async def until_count(self, kind, count, wanted=lambda obj: True):
        await self.until(lambda: self.count(kind, wanted) == count)

    async def until_ready(self, pods):
        await self.until_count(PODS, pods, lambda pod: has_condition(pod, "Ready"))

    async def until_bound(self, pods):
        await self.until_count(PODS, pods, lambda pod: "nodeName" in pod["spec"])


@cache
def _authority():
    key = certificates.new_key()
    return certificates.new_authority(key, EPOCH), key


async def _play(case, size, meter):
    """Only the case itself runs inside `meter`, and not the start of its cluster."""
    loop = asyncio.get_running_loop()
    env = Env(Clock(lambda: EPOCH + loop.time(), loop.time), Random(0))
    tuned = {"resync_seconds": None, "node_grace_seconds": 1e9, **case.settings}
    controllers = ControllerSettings(ROOT_CA, _authority(), **tuned)
    settings = PlaneSettings(ApiSettings(root_ca=ROOT_CA), controller_settings=controllers)
    async with control_plane(MemoryLog(), Keys("token", signing_key), settings, env) as plane:
        fleet = []
        if case.hollow:
            uplink = plane.uplink("https://127.0.0.1:6443")
            fleet.append(run_fleet(FleetSettings(nodes=-(-size // 25)), uplink, asyncio.Event()))
        with local_client(plane.registry, "benchmark") as client:
            async with background(*fleet):
                await asyncio.sleep(5)
                scene = Scene(plane, client)
                with meter:
                    await case.play(scene, size)
                    await scene.rest()


class _Stopwatch:
    def __enter__(self):
        self.seconds = -time.process_time()

    def __exit__(self, *_):
        self.seconds += time.process_time()


def cpu_seconds(case, size):
    """The cycle collector is off meanwhile, as a server's never walks its stored objects."""
    stopwatch = _Stopwatch()
    gc.collect()
    gc.disable()
    try:
        with asyncio.Runner(loop_factory=BusyLoop) as runner:
            runner.run(_play(case, size, stopwatch))
    finally:
        gc.enable()
    return stopwatch.seconds


def calls(case, size):
    """How many functions the case calls. Work takes no time here, so a busy machine gives the same number."""
    profile = cProfile.Profile()
    with asyncio.Runner(loop_factory=lambda: BusyLoop(lambda: 0.0)) as runner:
        runner.run(_play(case, size, profile))
    return sum(entry.callcount for entry in profile.getstats())
