"""The nodes that run inside `hushkube up`."""

from __future__ import annotations

import asyncio
import secrets
import sys
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from hushkube.api.kinds import NODES, SERVICE_ACCOUNTS
from hushkube.api.objects import has_condition, labels_of
from hushkube.api.status import ApiError, NotFound
from hushkube.api.wellknown import NOT_READY_TAINT, REAL_PODS_LABEL, UNREACHABLE_TAINT
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.options import default_data_dir
from hushkube.cli.runtimes import runnable, with_runtime
from hushkube.cli.server_identity import ServerIdentity, machine_name, read_or_create
from hushkube.cli.up import UpOptions
from hushkube.cluster import Keys, PlaneSettings, Server, control_plane
from hushkube.node.settings import FleetSettings, Neighbours, NodeSettings
from hushkube.registry.local import local_client
from hushkube.store.memory import MemoryLog

FURTHER_NODES = "local-nodes"
"""The first node shares the server's data folder. Each further one has a folder in this one, named by its number."""
READY_SECONDS = 300
"""Importing images is a part of a node's start."""


class LocalNodes:
    """The real and the hollow nodes of one server."""

    def __init__(self, options: UpOptions, folder: Path, identity: ServerIdentity, server: Server) -> None:
        self._options = options
        self._folder = folder
        self._identity = identity
        self._server = server
        self._controllers = options.controller_names()
        self._count = 0 if options.runtime == "none" else options.nodes
        self._fleet = FleetSettings(
            options.hollow_nodes, identity.named(FleetSettings.prefix), devices=options.hollow_devices
        )
        self.neighbours: Neighbours[Any] = Neighbours([self.name(number) for number in range(1, self._count + 1)])

    def name(self, number: int) -> str:
        """The first is kept in a file: a laptop's host name changes, and the node's pods should stay its own."""
        first = read_or_create(self._folder / "node-name", lambda: self._identity.named(machine_name()))
        return first if number == 1 else f"{first[:58].rstrip('-')}-{number}"

    async def runs(self, bound: str, stop: asyncio.Event) -> list[Coroutine[Any, Any, None]]:
        """One coroutine for each node, or fleet. Raises FatalError if this system cannot run them."""
        if not self._count and not self._fleet.nodes:
            return []
        from hushkube.node.launch import run_fleet, run_node

        uplink = self._server.uplink
        on_agent = self._server.on_agent
        runs = [run_node(settings, uplink, stop, on_agent) for settings in await self._settings(bound)]
        if self._fleet.nodes:
            runs.append(run_fleet(self._fleet, uplink, stop, on_agent))
        return runs

    async def remove_surplus(self) -> None:
        """End the nodes that an earlier start had beyond `--nodes`, so that their pods move. Their files stay."""
        numbers = [int(path.name) for path in (self._folder / FURTHER_NODES).glob("*") if path.name.isdecimal()]
        surplus = [number for number in numbers if number > self._count > 0]
        registry = self._server.plane.registry
        for number in surplus:
            if registry.store[NODES].get("", self.name(number)) is not None:
                from hushkube.node.launch import stop_left_pods

                settings = NodeSettings(self.name(number), self._folder / FURTHER_NODES / str(number))
                await stop_left_pods(settings, self._server.uplink)
                with local_client(registry, "hushkube") as client, suppress(NotFound):
                    await client.delete(NODES, "", settings.name)

    async def update_labels(self) -> None:
        """A Node from an earlier start must say whether it now takes the chosen pods."""
        registry = self._server.plane.registry
        wanted = "true" if self._options.node["simulate_pods"] else None
        for name in self.neighbours.names:
            node = registry.store[NODES].get("", name)
            if node is not None and labels_of(node).get(REAL_PODS_LABEL) != wanted:
                with local_client(registry, "hushkube") as client, suppress(ApiError):  # a webhook may not be up yet
                    await client.patch(NODES, "", name, {"metadata": {"labels": {REAL_PODS_LABEL: wanted}}})

    async def resize_groups(self) -> None:
        """Raises FatalError."""
        registry = self._server.plane.registry
        for group in self._options.node_groups:
            from hushkube.node.declared.scaling import resize

            if group.name == self._fleet.prefix and self._fleet.nodes:
                raise FatalError(f"the nodes of --hollow-nodes are named {group.name}: give the group another name")
            try:
                with local_client(registry, "hushkube") as client:
                    await resize(client, group, registry.env.clock)
            except ApiError as error:
                raise FatalError(f"the group {group.name}: {error.message}") from None

    async def wait_until_ready(self) -> None:
        """Until pods can be created, and scheduled to every node. A Node may still show its state from the last run."""
        clock = self._server.plane.registry.env.clock.real
        waiting = {self.name(number) for number in range(1, self._count + 1)}
        waiting |= {f"{self._fleet.prefix}-{number}" for number in range(self._fleet.nodes)}
        deadline = clock.monotonic() + READY_SECONDS
        while waiting or not self._has_default_account():
            if clock.monotonic() > deadline:
                names = ", ".join(sorted(waiting)[:5])
                raise FatalError(f"after {READY_SECONDS} s, these nodes are not Ready: {names}")
            await clock.sleep(0.005)
            attached = self._server.plane.hub.attached()
            waiting = {name for name in waiting if not (name in attached and self._is_schedulable(name))}

    def _has_default_account(self) -> bool:
        if "serviceaccount" not in self._controllers:
            return True
        return self._server.plane.registry.store[SERVICE_ACCOUNTS].get("default", "default") is not None

    def _is_schedulable(self, name: str) -> bool:
        node = self._server.plane.registry.store[NODES].get("", name)
        if node is None or not has_condition(node, "Ready"):
            return False
        if "nodelifecycle" not in self._controllers:  # then nothing takes the taints away
            return True
        return not any(taint["key"] in (NOT_READY_TAINT, UNREACHABLE_TAINT) for taint in node["spec"].get("taints", ()))

    async def _settings(self, bound: str) -> list[NodeSettings]:
        if not self._count:
            return []
        options = self._options
        first = NodeSettings(
            self.name(1),
            self._folder,
            in_memory=options.store == "memory",
            bind=bound,
            hide=(self._folder, default_data_dir()),
            neighbours=self.neighbours,
            **options.node,
        )
        first = await runnable(with_runtime(first, options.runtime), or_hollow=options.ready_fd is None)
        if first.host_network == "node" and not ip_address(bound).is_loopback:
            why = f"With --bind {options.bind} it has the machine's address, and so do its pods with hostNetwork"
            say(f"hushkube: --host-network node does not hold for the node {first.name}. {why}.", file=sys.stderr)
        further = [
            replace(first, name=self.name(number), data_dir=self._folder / FURTHER_NODES / str(number))
            for number in range(2, self._count + 1)
        ]
        return [first, *further]


async def stop_pods_in(folder: Path) -> None:
    """Stop whatever the local nodes of a server that is not running have left behind."""
    from hushkube.node.launch import stop_left_pods

    def no_key() -> Any:
        raise FatalError("no token is needed to stop a pod")

    # An agent needs a cluster to talk to. It hears nothing from this one, so it removes nothing.
    settings = PlaneSettings(controllers=frozenset())
    async with control_plane(MemoryLog(), Keys(secrets.token_hex(), no_key), settings, Env()) as plane:
        uplink = plane.uplink("https://127.0.0.1")
        folders = [folder, *(folder / FURTHER_NODES).glob("*/")]
        await asyncio.gather(*(stop_left_pods(NodeSettings("stopping", each), uplink) for each in folders))
