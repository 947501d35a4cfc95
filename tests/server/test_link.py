"""The server's end of the link, driven by an agent that does only what each test tells it to."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from hushkube.api import kinds as k
from hushkube.auth.identity import AUTHENTICATED, NODES, User
from hushkube.base.tasks import background
from hushkube.link import messages as m
from hushkube.link.connection import Closed
from hushkube.link.lease import NAMESPACE, link_state
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time


class Agent:
    def __init__(self, end):
        self.end = end
        self.frozen = False
        self._heard = []

    async def listen(self):
        with suppress(Closed):
            while True:
                for message in await self.end.receive():
                    if not isinstance(message, m.Ping):
                        self._heard.append(message)
                    elif not self.frozen:
                        await self.end.send([m.Pong()])

    async def heard(self):
        await asyncio.sleep(0.01)
        heard = self._heard
        self._heard = []
        return heard

    async def attach(self, node="n1", have=None):
        await self.end.send([m.Attach(node, named(node, ""), have or {})])
        return await self.heard()

    async def report(self, *items):
        await self.end.send([m.Report(1, list(items))])
        return [outcome.code for outcome in (await self.heard())[-1].outcomes]


@asynccontextmanager
async def linked(dialer):
    async with dialer.link() as end, background((agent := Agent(end)).listen()):
        yield agent


def outline(messages):
    return [
        message.object["metadata"]["name"] if isinstance(message, m.Changed) else type(message).__name__
        for message in messages
    ]


def status_of(obj, node="n1", status=None, **changes):
    metadata = obj["metadata"]
    fields = {"uid": metadata["uid"], "revision": metadata["resourceVersion"], "status": status or {"phase": "Running"}}
    return m.PodStatus(node, metadata["namespace"], metadata["name"], **fields | changes)


async def verdicts(cluster, *pauses):
    found = []
    for pause in pauses:
        await asyncio.sleep(pause)
        found.append(link_state(await cluster.client.get(k.LEASES, NAMESPACE, "n1")))
    return found


async def test_a_source_comes_before_its_pod_and_goes_after_it():
    async with running_cluster("") as cluster, linked(cluster.dialer) as agent:
        assert outline(await agent.attach()) == ["Attached", "n1", "Synced"]
        for name in ("used", "unused"):
            await cluster.client.create(k.SECRETS, named(name))
        await cluster.client.create(k.PODS, pod("elsewhere", nodeName="n2"))
        await cluster.client.create(
            k.PODS, pod("a", nodeName="n1", container={"envFrom": [{"secretRef": {"name": "used"}}]})
        )
        assert outline(await agent.heard()) == ["used", "a"]
        await cluster.client.patch(k.SECRETS, "default", "used", {"stringData": {"k": "v"}})
        assert outline(await agent.heard()) == ["used"]
        await cluster.client.delete(k.PODS, "default", "a", {"gracePeriodSeconds": 0})
        assert outline(await agent.heard()) == ["a", "Removed", "Removed"]


async def test_an_attach_is_sent_only_the_differences():
    async with running_cluster("") as cluster, linked(cluster.dialer) as agent:
        for name in ("same", "changed", "gone"):
            await cluster.client.create(k.PODS, pod(name, nodeName="n1"))
        held = [message.object["metadata"] for message in await agent.attach() if isinstance(message, m.Changed)]
        async with linked(cluster.dialer) as successor:
            await cluster.client.patch(k.PODS, "default", "changed", {"metadata": {"labels": {"a": "b"}}})
            await cluster.client.delete(k.PODS, "default", "gone", {"gracePeriodSeconds": 0})
            heard = await successor.attach(have={metadata["uid"]: metadata["resourceVersion"] for metadata in held})
            assert outline(heard) == ["Attached", "changed", "Removed", "Synced"] and heard[0].epoch == 2
            assert (await agent.heard())[-1].status["code"] == 409
            assert await agent.report(status_of(await cluster.client.get(k.PODS, "default", "same"))) == [503]


async def test_each_item_of_a_report_has_its_own_outcome():
    async with running_cluster("") as cluster, linked(cluster.dialer) as agent:
        good, stale, replaced, wrong, doomed = [
            await cluster.client.create(k.PODS, pod(name, nodeName="n1")) for name in "abcde"
        ]
        foreign = await cluster.client.create(k.PODS, pod("f", nodeName="n2"))
        await agent.attach()
        codes = await agent.report(
            status_of(good),
            status_of(stale, revision="1"),
            status_of(replaced, uid="an-earlier-one"),
            status_of(wrong, status={"phase": 3}),
            status_of(foreign),
            m.EventItem("n1", [1]),
            m.Malformed("unreadable"),
            status_of(doomed, delete=True),
        )
        assert codes == [200, 409, 404, 400, 403, 400, 400, 200]
        assert [found["status"]["phase"] for found in await cluster.client.list(k.PODS)] == [
            "Running",
            *["Pending"] * 4,
        ]


async def test_only_the_node_itself_or_an_administrator_attaches():
    async with running_cluster("") as cluster:
        for user, node, first in (
            (User("system:node:n1", (NODES, AUTHENTICATED)), "n1", "Attached"),
            (User("system:node:n1", (NODES, AUTHENTICATED)), "n2", "Detached"),
            (User("robot", (AUTHENTICATED,)), "n1", "Detached"),
        ):
            async with linked(cluster.dialer_as(user)) as agent:
                assert outline(await agent.attach(node))[0] == first


async def test_an_open_link_writes_nothing_and_a_closed_one_is_marked_in_two_steps():
    async with running_cluster("") as cluster:
        async with linked(cluster.dialer) as agent:
            await agent.attach()
            before = cluster.revision
            assert await verdicts(cluster, 600) == ["attached"] and cluster.revision == before
        assert await verdicts(cluster, 0.9, 0.2, 4.5, 2.5, 600) == ["attached", "closed", "closed", "silent", "silent"]
        assert cluster.revision == before + 2


async def test_a_frozen_agent_is_silent_after_four_beats():
    async with running_cluster("") as cluster, linked(cluster.dialer) as agent:
        await agent.attach()
        agent.frozen = True
        assert await verdicts(cluster, 7.8, 0.4) == ["attached", "silent"]


async def test_a_quick_redial_is_never_marked():
    async with running_cluster("") as cluster:
        states = []
        cluster.registry.store[k.LEASES].listen(lambda event: states.append(link_state(event.new)))
        for _ in range(3):
            async with linked(cluster.dialer) as agent:
                await agent.attach()
                await asyncio.sleep(20)
            await asyncio.sleep(0.7)
        assert states == ["attached"] * 3


async def test_after_a_restart_no_verdict_comes_while_nodes_are_still_attaching():
    async with running_cluster("") as cluster:
        async with linked(cluster.dialer) as agent:
            await agent.attach()
            await cluster.restart()
        async with linked(cluster.dialer) as others:
            for number in range(5):
                assert await verdicts(cluster, 6) == ["attached"]
                await others.attach(f"other-{number}")
            assert await verdicts(cluster, 7.5, 1) == ["attached", "silent"]


async def test_a_stall_of_the_server_is_not_held_against_its_nodes():
    async with running_cluster("") as cluster:
        async with linked(cluster.dialer) as agent:
            await agent.attach()
            await asyncio.sleep(20)
            asyncio.get_running_loop().stall(30)
        assert await verdicts(cluster, 7.5, 1) == ["attached", "silent"]


@pytest.mark.parametrize("doomed", [[k.LEASES], [k.NODES, k.LEASES]])
async def test_an_attached_node_gets_its_lease_back(doomed):
    async with running_cluster("") as cluster, linked(cluster.dialer) as agent:
        await agent.attach()
        for kind in doomed:
            await cluster.client.delete(kind, NAMESPACE if kind.namespaced else "", "n1")
        if k.NODES in doomed:
            await asyncio.sleep(1)
            await cluster.client.create(k.NODES, named("n1", ""))
        assert await verdicts(cluster, 0.1) == ["attached"]
