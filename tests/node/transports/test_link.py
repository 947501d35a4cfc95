"""The agent's side of liveness, against the real server end and node controller."""

import asyncio
from itertools import pairwise

import pytest

from hushkube.api.kinds import LEASES, NODES
from hushkube.api.objects import has_condition, parse_time
from hushkube.api.status import InternalError, Unavailable
from hushkube.link.lease import NAMESPACE
from hushkube.node.launch import hollow_fleet
from hushkube.node.settings import FleetSettings
from tests.rigs.cluster import GuardedLog, running_cluster
from tests.rigs.nodes import NODE, container, is_ready, logs, main, node_is_ready, running_node, uplink_of
from tests.rigs.waiting import eventually
from tests.rigs.wire import Wire

pytestmark = pytest.mark.virtual_time

SETTLED = 20
"""By now a new server gives verdicts."""


async def is_unknown(cluster):
    return has_condition(await cluster.client.get(NODES, "", NODE), "Ready", "Unknown")


async def test_a_lost_link_is_redialled_at_once_then_twice_a_second_and_later_less_often(tmp_path):
    async with running_node(tmp_path) as pods:
        pods.wire.refusing, pods.wire.dials = True, [pods.cluster.env.clock.monotonic()]
        pods.wire.cut()
        await asyncio.sleep(120)
        pauses = [later - earlier for earlier, later in pairwise(pods.wire.dials)]
        assert pauses[0] < 0.25 and all(0.39 < pause < 0.51 for pause in pauses[1:50])
        assert len(set(pauses)) > 50 and 3 < pauses[-1] < 4.1


async def test_a_link_that_comes_straight_back_marks_nothing_and_resends_nothing(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await pods.run("a")
        await asyncio.sleep(SETTLED)
        before = await pods.all(), await pods.client.list(NODES), len(pods.wire.reports)
        pods.wire.cut()
        await asyncio.sleep(60)
        assert (await pods.all(), await pods.client.list(NODES), len(pods.wire.reports)) == before


async def test_a_killed_agent_is_unknown_within_two_seconds(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await asyncio.sleep(SETTLED)
        await pods.agent.cancel()
        await eventually(lambda: is_unknown(pods.cluster), within=2)


async def test_a_partitioned_node_loses_its_pods_and_on_return_kills_them_and_tells_the_truth(tmp_path):
    def tolerating(seconds):
        return [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", **seconds}]

    async with (
        running_node(tmp_path, controllers="*") as pods,
        hollow_fleet(FleetSettings(2), uplink_of(pods.cluster)),
    ):
        await pods.run("evicted", container(), tolerations=tolerating({"tolerationSeconds": 5}))
        await pods.run("kept", tolerations=tolerating({}))
        await asyncio.sleep(SETTLED)
        pods.wire.partitioned = True
        await eventually(lambda: is_unknown(pods.cluster), within=10)
        await pods.until("kept", lambda pod: not is_ready(pod), within=1)
        await pods.until("evicted", lambda pod: pod["metadata"]["deletionTimestamp"], within=30)
        await asyncio.sleep(100)
        pods.wire.partitioned = False
        await pods.gone("evicted", within=5)
        assert main(await pods.until("kept", within=1))["restartCount"] == 0
        assert await node_is_ready(pods.cluster)


async def test_a_link_that_is_silent_for_four_beats_is_dropped(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await asyncio.sleep(SETTLED)
        delays = iter([0, 1000])
        pods.wire.delay = lambda: next(delays, 0)
        await asyncio.sleep(6)
        assert len(pods.wire.dials) == 1
        await asyncio.sleep(6.3)
        assert len(pods.wire.dials) == 2


async def test_a_frozen_link_is_replaced_before_the_servers_verdict(tmp_path):
    async with running_node(tmp_path, controllers="*") as pods:
        await asyncio.sleep(SETTLED)
        before = await pods.client.list(NODES)
        pods.wire.delay = lambda: 1000 if len(pods.wire.dials) == 1 else 0
        await asyncio.sleep(5.3)
        assert len(pods.wire.dials) == 2
        await asyncio.sleep(20)
        assert await pods.client.list(NODES) == before


async def test_two_agents_with_one_name_take_turns_ever_more_slowly(caplog):
    async with running_cluster() as cluster:
        wire = Wire(cluster.dialer, cluster.env)
        async with hollow_fleet(FleetSettings(1), uplink_of(cluster, wire)):
            await asyncio.sleep(1)
            async with hollow_fleet(FleetSettings(1), uplink_of(cluster, wire)) as second:
                await asyncio.sleep(20)
                assert second["hollow-0"].synced
                await asyncio.sleep(600)
    assert 2 < sum("another agent has attached" in record.message for record in caplog.records) < 12


async def test_a_node_that_the_server_could_not_store_attaches_soon_after_it_can(monkeypatch):
    async def full(*_):
        raise InternalError("the disk is full")

    async with running_cluster() as cluster:
        monkeypatch.setattr(GuardedLog, "commit", full)
        async with hollow_fleet(FleetSettings(1), uplink_of(cluster, Wire(cluster.dialer, cluster.env))) as fleet:
            await asyncio.sleep(600)
            assert not fleet["hollow-0"].synced
            monkeypatch.undo()
            await eventually(lambda: fleet["hollow-0"].synced, 5)


async def test_a_deleted_node_is_not_created_again_until_the_next_attach(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.client.delete(NODES, "", NODE)
        await asyncio.sleep(100)
        assert await pods.client.list(NODES) == []
        pods.wire.cut()
        await eventually(lambda: node_is_ready(pods.cluster), within=1)


@pytest.mark.parametrize(("controllers", "renewed"), [("", True), ("*", False)])
async def test_the_lease_is_renewed_only_when_the_server_asks(tmp_path, controllers, renewed):
    async with running_node(tmp_path, controllers=controllers) as pods:
        await asyncio.sleep(100)
        lease = await pods.client.get(LEASES, NAMESPACE, NODE)
        assert (pods.cluster.env.clock.now() - parse_time(lease["spec"]["renewTime"]) < 11) == renewed


async def test_a_stream_waits_for_a_node_that_is_expected_back_but_not_for_a_lost_one(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        await pods.cluster.restart()
        assert "this pod is simulated" in await logs(pods, "a")
        await pods.agent.cancel()
        await asyncio.sleep(2)
        with pytest.raises(Unavailable, match="has no link"):
            async with asyncio.timeout(0.1):
                await logs(pods, "a")
