"""Connections that stay open and carry nothing more, between a real server and an agent in the test's loop."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hushkube.api.kinds import NODES, SERVICE_ACCOUNTS
from hushkube.base.env import Env
from hushkube.cli.agents import uplink_to
from hushkube.client import reflector
from hushkube.client.http import connect
from hushkube.node.launch import hollow_fleet
from hushkube.node.settings import FleetSettings
from hushkube.node.transports import leases
from tests.rigs.cables import Cable
from tests.rigs.nodes import Pods
from tests.rigs.process import Hushkube
from tests.rigs.waiting import eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("frozen") / "data", "--store", "memory", "--beat", "500ms") as cluster:
        yield cluster


@asynccontextmanager
async def node_behind(cable, server, prefix, heartbeat):
    """Gives the node's Pods, which are reached directly, and its uplink."""
    credentials = server.api().credentials
    async with (
        connect(credentials, Env(), "test") as server.client,
        uplink_to(credentials.at([f"https://{cable.endpoint}"]), "test") as uplink,
        hollow_fleet(FleetSettings(1, prefix, heartbeat=heartbeat), uplink),
    ):
        await eventually(lambda: server.client.get(SERVICE_ACCOUNTS, "default", "default"), 60)
        pods = Pods(server, f"{prefix}-0")
        await pods.run(f"{prefix}-before")
        await pods.until(f"{prefix}-before")
        yield pods, uplink


@pytest.mark.parametrize(
    ("sign", "heartbeat", "changes"),
    [
        ("ping", "link", ()),
        ("renewal", "lease", ((leases, "RENEW_EVERY", 1), (reflector, "UNLINKED_POD_WATCH_SECONDS", 3600))),
        (
            "watch",
            "lease",
            (
                (leases, "RENEW_EVERY", 3600),
                (reflector, "UNLINKED_POD_WATCH_SECONDS", 1),
                (reflector, "LATE_SECONDS", 1),
            ),
        ),
    ],
    ids=["ping", "renewal", "watch"],
)
async def test_each_sign_of_a_frozen_connection_has_all_replaced(server, monkeypatch, sign, heartbeat, changes):
    for change in changes:
        monkeypatch.setattr(*change)
    with Cable(server.port) as cable:
        async with node_behind(cable, server, sign, heartbeat) as (pods, uplink):
            nodes = await uplink.client.informer(NODES)
            await asyncio.gather(*(uplink.client.list(NODES) for _ in range(8)))  # leaves idle connections
            cable.freeze()
            await pods.client.patch(NODES, "", pods.node, {"metadata": {"labels": {"seen": "after"}}})
            await pods.run(f"{sign}-after")
            await pods.until(f"{sign}-after", within=25)
            await eventually(lambda: nodes.get("", pods.node)["metadata"]["labels"]["seen"], 25)
