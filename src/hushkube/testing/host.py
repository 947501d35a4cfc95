"""The process in which a test process's clusters run.

It is a process of its own so that what a test patches or blocks cannot affect a cluster, and so that it can clean up
after a test process that is killed. It takes one numbered order a line on standard input, answers each under its
number on standard output, and ends everything when its input closes.
"""

from __future__ import annotations

import asyncio
import json
import secrets
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hushkube.api.kinds import NODES
from hushkube.api.semantics.simulation import is_hollow
from hushkube.api.status import ApiError
from hushkube.auth.pki import Pki
from hushkube.base.env import Env
from hushkube.base.errors import FatalError, no_such
from hushkube.base.files import write_file
from hushkube.base.gc import Sweeper
from hushkube.base.tasks import background
from hushkube.client.credentials import Credentials, server_url
from hushkube.client.kubeconfig_writer import admin_kubeconfig
from hushkube.cluster import (
    ControlPlane,
    PlaneSettings,
    Server,
    ServerSettings,
    envtest_defaults,
    envtest_plane,
    running_ingress,
    running_server,
)
from hushkube.controllers.names import ControllerSettings, select
from hushkube.node.ingress.settings import IngressSettings
from hushkube.node.launch import FleetSettings, NodeSettings, run_fleet, run_node
from hushkube.node.runtimes.table import RUNTIMES
from hushkube.node.settings import DeclaredSettings, Neighbours
from hushkube.node.volumes.files import remove_folder
from hushkube.registry.bootstrap import api_names
from hushkube.registry.local import local_client
from hushkube.registry.settings import ApiSettings
from hushkube.server.listener import bind
from hushkube.server.testing.time_travel import settle
from hushkube.store.log import Snapshot
from hushkube.store.memory import MemoryLog

LOOPBACK = "127.0.0.1"
NODE_PREFIX = "node"
NODE_SECONDS = 120


class _Saved(NamedTuple):
    objects: Snapshot
    advanced_seconds: float


class _Host:
    def __init__(self, folder: Path, tasks: asyncio.TaskGroup) -> None:
        self._folder = folder
        self._tasks = tasks
        self._pki = Pki(folder / "pki", time.time())
        self._tls = self._pki.server_context([LOOPBACK, "localhost", *api_names(ApiSettings())])
        self._sweeper = Sweeper()
        self._clusters: dict[str, asyncio.Task[None]] = {}
        self._states: dict[str, tuple[MemoryLog, ControlPlane]] = {}
        self._snapshots: dict[str, _Saved] = {}

    async def obey(self, order: dict[str, Any]) -> dict[str, Any]:
        for name in order["forget"]:
            del self._snapshots[name]
        if "start" in order:
            return await self.start(order["start"])
        if "snapshot" in order:
            return await self.snapshot(order["snapshot"])
        if "add" in order or "remove" in order:
            return await self.change_nodes(order)
        return await self.stop(order["stop"])

    async def start(self, options: dict[str, Any]) -> dict[str, str]:
        folder = Path(tempfile.mkdtemp(prefix="cluster-", dir=self._folder))
        ready = asyncio.get_running_loop().create_future()
        self._clusters[str(folder)] = self._tasks.create_task(self._run(folder, ready, **options))
        answer: dict[str, str] = await ready
        if "error" in answer:
            await self.stop(str(folder))
        return answer

    async def snapshot(self, folder: str) -> dict[str, str]:
        """Stored objects are immutable, so all clusters that start from it share them."""
        log, plane = self._states[folder]
        clock = plane.registry.env.clock
        await settle(plane.registry.store, clock)
        name = secrets.token_hex(8)
        self._snapshots[name] = _Saved(await log.snapshot(), max(clock.now() - clock.real.now(), 0))
        return {"name": name}

    async def change_nodes(self, order: dict[str, Any]) -> dict[str, Any]:
        from hushkube.node.declared.groups import new_nodes, read_group
        from hushkube.node.declared.scaling import add_nodes, remove_nodes

        registry = self._states[order["folder"]][1].registry
        existing = [*registry.store[NODES].within()]
        names = order.get("remove", ())
        hollow = {node["metadata"]["name"] for node in existing if is_hollow(node)}
        for name in names:
            if name not in hollow:
                return {"error": no_such("hollow node", name, hollow), "cure": ""}
        try:
            with local_client(registry, "hushkube") as client:
                if "add" in order:
                    group = read_group(order["add"])
                    names = await add_nodes(client, new_nodes(group, group.nodes, existing), registry.env.clock)
                else:
                    await remove_nodes(client, names)
        except (ApiError, FatalError) as error:
            return {"error": str(error), "cure": ""}
        await settle(registry.store, registry.env.clock)
        return {"names": names}

    async def stop(self, folder: str) -> dict[str, str]:
        self._states.pop(folder, None)
        task = self._clusters.pop(folder)
        task.cancel()
        await asyncio.wait([task])
        remove_folder(Path(folder))
        asyncio.get_running_loop().call_soon(self._sweeper.sweep_if_grown)  # a cluster is one big cycle
        return {}

    async def stop_all(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._clusters)))

    async def _run(
        self,
        folder: Path,
        ready: asyncio.Future[dict[str, str]],
        nodes: int,
        runtime: str,
        controllers: str,
        images: list[str],
        envtest: bool,
        ingress: bool,
        devices: list[str],
        simulate_pods: bool,
        host_network: str,
        kwok_nodes: bool,
        snapshot: str | None,
    ) -> None:
        pki = self._pki
        token = secrets.token_urlsafe(32)
        env = Env()
        log = MemoryLog()
        if snapshot is not None:
            saved = self._snapshots[snapshot]
            log = MemoryLog(saved.objects)
            env.clock.advance(saved.advanced_seconds)
        try:
            async with AsyncExitStack() as stack:
                refusal = await RUNTIMES[runtime].driver().refusal(NodeSettings(NODE_PREFIX, folder, runtime))
                if refusal:
                    raise refusal
                for archive in images:
                    await asyncio.to_thread(_load, Path(archive))
                listener = stack.enter_context(bind(LOOPBACK, 0))
                address = listener.getsockname()
                credentials = Credentials(server_url(*address), pki.ca_pem, token)
                plane = PlaneSettings(
                    ApiSettings(address=address),
                    controllers=select(controllers),
                    controller_settings=ControllerSettings(resync_seconds=None),
                )
                if envtest:
                    plane = envtest_plane(envtest_defaults(address), plane.controllers, nodes)
                plane = replace(plane, declared_nodes=DeclaredSettings(kwok_nodes, normal_events=True))
                # A backup would hand out the keys, which all of this host's clusters share.
                settings = ServerSettings(
                    pki, listener, self._tls, credentials, plane, testing=True, offers_backups=False
                )
                server = await stack.enter_async_context(running_server(log, settings, env))
                self._states[str(folder)] = (log, server.plane)
                write_file(folder / "kubeconfig", admin_kubeconfig(credentials))
                neighbours: Neighbours[Any] = Neighbours([f"{NODE_PREFIX}-{number}" for number in range(nodes)])
                if ingress:
                    any_ports = IngressSettings(neighbours.networks, LOOPBACK, (0, 0))
                    await stack.enter_async_context(running_ingress(server.plane, any_ports))
                like = NodeSettings(
                    "", folder, runtime, simulate_pods=simulate_pods, host_network=host_network, neighbours=neighbours
                )
                await stack.enter_async_context(background(self._run_nodes(like, neighbours.names, devices, server)))
                await _nodes_attached(server.plane, nodes)
                answer = {"folder": str(folder), "server": credentials.server, "ca": pki.ca_pem, "token": token}
                ready.set_result(answer)
                await asyncio.Future()
        except FatalError as error:
            if ready.done():
                raise
            ready.set_result({"error": str(error), "cure": "\n".join(getattr(error, "__notes__", ()))})

    async def _run_nodes(self, like: NodeSettings, names: Sequence[str], devices: list[str], server: Server) -> None:
        """Until cancelled, which kills the pods."""
        never = asyncio.Event()
        if RUNTIMES[like.runtime].simulated:
            fleet = FleetSettings(len(names), NODE_PREFIX, normal_events=True, devices=tuple(devices))
            await run_fleet(fleet, server.uplink, never, server.on_agent)
        async with asyncio.TaskGroup() as tasks:
            for name in names:
                settings = replace(like, name=name, data_dir=like.data_dir / name, hide=(self._folder,))
                tasks.create_task(run_node(settings, server.uplink, never, server.on_agent))


def _load(archive: Path) -> None:
    from hushkube.node.images.archives import load_file
    from hushkube.node.images.store import ImageStore

    load_file(ImageStore(), archive)


async def _nodes_attached(plane: ControlPlane, count: int) -> None:
    store = plane.registry.store
    clock = plane.registry.env.clock
    deadline = clock.monotonic() + NODE_SECONDS
    await settle(store, clock)
    while len(plane.hub.attached()) < count:
        if clock.monotonic() > deadline:
            raise FatalError(f"only {len(plane.hub.attached())} of {count} nodes came up in {NODE_SECONDS} s")
        await asyncio.sleep(0.002)
    await settle(store, clock)


async def host_clusters(stop: asyncio.Event) -> None:
    orders = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)

    async def end_on_signal() -> None:
        await stop.wait()
        orders.feed_eof()

    with tempfile.TemporaryDirectory(prefix="hushkube-testing-", ignore_cleanup_errors=True) as folder:
        async with background(end_on_signal()), asyncio.TaskGroup() as tasks:
            host = _Host(Path(folder), tasks)
            while line := await orders.readline():
                number, _, text = line.decode().partition(" ")
                answer = await host.obey(json.loads(text))
                print(number, json.dumps(answer), flush=True)
            await host.stop_all()
