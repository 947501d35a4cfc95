"""What one user's abuse costs the others. Run `python -m benchmarks.overload [PODS [SECONDS]]`.

One account lists all pods on 400 connections, holds 200 watches that it does not read, and leaves 500 connections
half-open. Meanwhile another gets one pod every 20 ms, and keeps changing it.
"""

import asyncio
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp
import uvloop

from tests.rigs.api import MERGE, Api, account_token
from tests.rigs.filling import fill, resident_mib
from tests.rigs.flood import READS_PODS, flood
from tests.rigs.process import Hushkube, agent

EVERY = 0.02


def run_flood(kubeconfig, token, pods, seconds):
    async def run():
        async with flood(Api(kubeconfig), token, pods=pods, listers=400, deaf_watchers=200, half_open=500) as outcomes:
            await asyncio.sleep(seconds)
        return outcomes

    return uvloop.run(run())


async def probe(api, token, path, flooding):
    """The seconds that each GET and each PATCH took. A slow answer does not put off the next GET."""

    async def ask(method, **more):
        began = time.perf_counter()
        async with http.request(method, path, ssl=api.tls, raise_for_status=True, **more) as reply:
            await reply.read()
        return time.perf_counter() - began

    async def keep_changing():
        while not flooding.done():
            patches.append(await ask("PATCH", json={"metadata": {"annotations": {"n": str(len(patches))}}}))
            await asyncio.sleep(EVERY)

    gets = []
    patches = []
    headers = {"Authorization": f"Bearer {token}", "Content-Type": MERGE}
    async with aiohttp.ClientSession(api.credentials.server, headers=headers) as http, asyncio.TaskGroup() as tasks:
        await asyncio.gather(*(ask("GET") for _ in range(8)))  # as any client that has been running, it has connections
        tasks.create_task(keep_changing())
        while not flooding.done():
            gets.append(tasks.create_task(ask("GET")))
            await asyncio.sleep(EVERY)
    return sorted(get.result() for get in gets), sorted(patches)


def spread(seconds):
    shares = {"median": 0.5, "p99": 0.99, "slowest": 1}
    return ", ".join(f"{name} {1000 * seconds[int(at * (len(seconds) - 1))]:.0f} ms" for name, at in shares.items())


def main(pods=30_000, seconds=40):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Hushkube(Path(scratch) / "data") as cluster,
        agent(cluster, "hollow", "--nodes", pods // 100 + 1, log=Path(scratch) / "hollow.log"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        fill(api := cluster.api(), pods)
        flooder = account_token(api, "flooder", READS_PODS)
        other = account_token(api, "other", READS_PODS | {"verbs": ["get", "patch"]})
        path = "/api/v1/namespaces/default/pods/" + api.items("/api/v1/pods", limit=1)[0]["metadata"]["name"]
        nodes = api.items("/api/v1/nodes")
        idle = resident_mib(cluster.popen.pid)
        flooding = pool.submit(run_flood, cluster.kubeconfig, flooder, pods, seconds)
        gets, patches = uvloop.run(probe(api, other, path, flooding))
        peak = resident_mib(cluster.popen.pid, "VmHWM")
        marked = sum(node not in nodes for node in api.items("/api/v1/nodes"))
        print(f"the flood's lists of {pods} pods: {dict(flooding.result())}")
        print(f"another user's GET: {spread(gets)}; PATCH: {spread(patches)}")
        print(f"RSS: {idle:.0f} MiB idle, {peak:.0f} MiB at its peak, ratio {peak / idle:.2f}")
        print(f"nodes that changed: {marked} of {len(nodes)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
