"""Whether a server's size levels off, and how long a full one takes to start.

Run `python -m benchmarks.storage` with `steady [UPDATES]`, `large [UPDATES]` or `restart [PODS]`.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from hushkube.api.kinds import CONFIG_MAPS
from hushkube.base.env import Env
from hushkube.client.http import connect
from tests.rigs.filling import fill, resident_mib
from tests.rigs.process import Hushkube, agent

OBJECTS = 1000
WRITERS = 50
READINGS = 10


def mib(path):
    return path.stat().st_size / 2**20


async def update(cluster, updates):
    async def write(names, rounds):
        for number in rounds:
            for name in names:
                await client.patch(CONFIG_MAPS, "default", name, {"data": {"text": str(number).ljust(1000, ".")}})

    names = [f"m{n}" for n in range(OBJECTS)]
    rounds = updates // OBJECTS // READINGS
    async with connect(cluster.api().credentials, Env(), "benchmark") as client:
        for name in names:
            await client.create(CONFIG_MAPS, {"metadata": {"name": name, "namespace": "default"}})
        print("updates  database MiB  WAL MiB  RSS MiB")
        for reading in range(READINGS):
            span = range(reading * rounds, (reading + 1) * rounds)
            await asyncio.gather(*(write(names[first::WRITERS], span) for first in range(WRITERS)))
            sizes = mib(cluster.folder / "cluster.db"), mib(cluster.folder / "cluster.db-wal")
            print(
                f"{span.stop * OBJECTS:7} {sizes[0]:13.1f} {sizes[1]:8.1f} {resident_mib(cluster.popen.pid):8.1f}",
                flush=True,
            )


def steady(cluster, updates=1_000_000):
    uvloop.run(update(cluster, updates))


def large(cluster, updates=2400):
    def sizes():
        return resident_mib(cluster.popen.pid), sum(map(mib, cluster.folder.glob("cluster.db*")))

    api = cluster.api()
    path = CONFIG_MAPS.path("default", "large")
    api.create(CONFIG_MAPS.path("default"), {"metadata": {"name": "large"}})
    print("before: RSS {:.0f} MiB, disk {:.1f} MiB".format(*sizes()))
    readings = []
    with api.watch(CONFIG_MAPS.path("default")) as events:
        for number in range(updates):
            api.call("PATCH", path, {"data": {"text": str(number).ljust(300_000, ".")}})
            next(events)
            readings.append(sizes())
        print("at most: RSS {:.0f} MiB, disk {:.1f} MiB".format(*map(max, zip(*readings, strict=True))))
        api.call("DELETE", path)
        time.sleep(2)
        print("2 s after the deletion: RSS {:.0f} MiB, disk {:.1f} MiB".format(*sizes()))


def restart(cluster, pods=100_000):
    with agent(cluster, "hollow", "--nodes", pods // 100 + 1, log=cluster.folder.with_name("hollow.log")):
        fill(cluster.api(), pods)
        for _ in range(3):
            cluster.kill()
            began = time.monotonic()
            cluster.start()
            page = cluster.api().get("/api/v1/pods", limit=1)
            took = time.monotonic() - began
            found = page["metadata"]["remainingItemCount"] + 1
            size = mib(cluster.folder / "cluster.db")
            print(f"from SIGKILL to a list of {found} pods: {took:.1f} s; the database has {size:.0f} MiB", flush=True)
            time.sleep(15)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Hushkube(Path(scratch) / "data") as started:
        {"steady": steady, "large": large, "restart": restart}[sys.argv[1]](started, *map(int, sys.argv[2:]))
