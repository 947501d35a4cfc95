import asyncio
import json
from contextlib import suppress

import aiohttp
import msgspec
import pytest

from hushkube.api import kinds as k
from hushkube.auth.identity import ADMIN
from hushkube.base.tasks import background
from hushkube.link import messages as m
from hushkube.link.codec import decode_up
from hushkube.link.connection import Closed
from hushkube.server.link import session
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import ADMIN_TOKEN, running_cluster
from tests.rigs.limits import lowered, stated
from tests.rigs.served import served_cluster
from tests.rigs.waiting import eventually

ITEM = '{"type":"PodStatus","node":"n","namespace":"d","name":"a","uid":"u","revision":"1","status":{}}'


def codes(*items):
    (report,) = decode_up(f'[{{"type":"Report","id":1,"items":[{",".join(items)}]}}]'.encode())
    return [getattr(item, "code", 200) for item in report.items]


def test_the_items_of_a_report():
    most = stated("Items in a report")
    size = stated("An item of a report")
    assert (codes(*[ITEM] * most), codes(*[ITEM] * (most + 1))) == ([200] * most, [413])
    assert codes(ITEM[:-1].ljust(size - 1) + "}", ITEM[:-1].ljust(size) + "}") == [200, 413]


@pytest.mark.parametrize("over", [-1, 1])
async def test_a_frame(tmp_path, over):
    async with (
        served_cluster(tmp_path) as served,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}) as http,
        http.ws_connect(f"https://127.0.0.1:{served.address[1]}{m.LINK_PATH}", ssl=served.tls) as link,
    ):
        with suppress(ConnectionError):
            await link.send_bytes(b'[{"type":"Report","id":1,"items":[]}]'.ljust(stated("A frame") + over))
        heard = []
        async for frame in link:
            if "Answer" in (heard := [message["type"] for message in json.loads(frame.data)]):
                break
        assert ("Answer" in heard) == (over < 0)


async def stays_open(end):
    """For a little longer than a beat."""
    try:
        async with asyncio.timeout(3):
            while True:
                await end.receive()
    except (TimeoutError, Closed) as ending:
        return isinstance(ending, TimeoutError)


@pytest.mark.virtual_time
@pytest.mark.parametrize("over", [0, 1])
async def test_messages_waiting_to_be_handled(over):
    async with running_cluster("") as cluster, cluster.dialer.link() as end:
        await end.send([m.Detach("n")] * (stated("Messages waiting to be handled") + over))
        assert await stays_open(end) == (not over)


class Deaf:
    """An agent that takes nothing of what is sent to it."""

    async def receive(self):
        await asyncio.Future()

    async def send(self, frame):
        await asyncio.Future()


@pytest.mark.virtual_time
@pytest.mark.parametrize("over", [0, 1])
async def test_messages_waiting_to_be_sent(monkeypatch, over):
    most = lowered(monkeypatch, session, "MAX_OUTBOX", "Messages waiting to be sent", 20)
    async with running_cluster("") as cluster, asyncio.TaskGroup() as tasks:
        link = session.LinkSession(cluster.plane.hub, Deaf(), ADMIN)
        running = tasks.create_task(link.run())
        await asyncio.sleep(3)  # it is now stuck on its first ping
        for _ in range(most + over):
            link.outbox.put(m.Detached("n", {}))
        await asyncio.sleep(3)
        assert running.done() == bool(over)
        link.close()


@pytest.mark.virtual_time
async def test_a_node_that_does_not_dial_a_stream(tmp_path):
    async def answer_pings(end):
        while True:
            if any(isinstance(message, m.Ping) for message in await end.receive()):
                await end.send([m.Pong()])

    async with served_cluster(tmp_path) as served, served.cluster.dialer.link() as end, background(answer_pings(end)):
        client = served.cluster.client
        now = asyncio.get_running_loop().time
        await end.send([m.Attach("n", named("n", ""), {})])
        await eventually(lambda: client.get(k.NODES, "", "n"))
        await client.create(k.SERVICE_ACCOUNTS, named("default"))
        await client.create(k.PODS, pod("a", nodeName="n"))
        peer = await served.send("GET", "/api/v1/namespaces/default/pods/a/log")
        began = now()
        assert await peer.code() == 503
        assert now() - began == pytest.approx(stated("The wait for a node to dial a stream"), abs=0.1)


@pytest.mark.virtual_time
@pytest.mark.parametrize("over", [0, 1])
async def test_the_bytes_of_waiting_attaches(monkeypatch, over):
    most = lowered(monkeypatch, session, "MAX_INBOX_BYTES", "JSON of the attaches waiting to be handled", 5000)
    room = most - len(msgspec.json.encode(m.Attach("n", {}, {"a": ""})))
    async with running_cluster("") as cluster, cluster.dialer.link() as end:
        await end.send([m.Attach("n", {}, {"a": "1" * (room + over)})])
        assert await stays_open(end) == (not over)
