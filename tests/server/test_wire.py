"""What the server writes to a connection itself: whole answers, and the events of one turn."""

import asyncio
import json
from email.utils import parsedate_to_datetime
from uuid import UUID

from hushkube.api.kinds import CONFIG_MAPS
from tests.rigs.bodies import named
from tests.rigs.cluster import ADMIN_TOKEN
from tests.rigs.served import served_cluster

DEFAULT = "/api/v1/namespaces/default"


async def test_answers_that_are_asked_for_together_come_in_order_and_a_head_has_no_body(tmp_path):
    async with served_cluster(tmp_path) as served:
        peer = await served.send("HEAD", DEFAULT)
        peer.send("GET", f"{DEFAULT}-not").send("GET", DEFAULT, Connection="close")
        assert await peer.code() == 200
        head = peer.headers
        assert await peer.code() == 404
        assert json.loads(await peer.body())["reason"] == "NotFound"
        assert await peer.code() == 200
        assert len(await peer.body()) == int(head["Content-Length"])
        assert UUID(head["Audit-Id"]) != UUID(peer.headers["Audit-Id"])
        assert parsedate_to_datetime(head["Date"]) <= parsedate_to_datetime(peer.headers["Date"])
        assert (head.get("Connection"), peer.headers["Connection"]) == (None, "close")
        assert await peer.reader.read() == b""


async def test_a_client_of_http_1_0_keeps_its_connection_only_if_it_asks(tmp_path):
    async with served_cluster(tmp_path) as served:
        peer = await served.connect()
        for asked, answered in (("Connection: keep-alive\r\n", "keep-alive"), ("", "close")):
            peer.writer.write(f"GET {DEFAULT} HTTP/1.0\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n{asked}\r\n".encode())
            assert (await peer.code(), peer.headers["Connection"]) == (200, answered)
            assert json.loads(await peer.body())["kind"] == "Namespace"
        assert await peer.reader.read() == b""


async def test_the_events_of_one_turn_share_a_chunk_and_are_sent_before_the_watch_ends(tmp_path):
    async with served_cluster(tmp_path) as served:
        cluster = served.cluster
        peer = await served.send("GET", f"{DEFAULT}/configmaps?watch=true&resourceVersion={cluster.revision}")
        assert await peer.code() == 200
        names = [f"map-{number}" for number in range(20)]

        def end_at_the_last(event):
            if event.key[1] == names[-1]:
                cluster.registry.store._announce_break()

        cluster.registry.store[CONFIG_MAPS].listen(
            lambda event: asyncio.get_running_loop().call_soon(end_at_the_last, event)
        )
        await asyncio.gather(*(cluster.client.create(CONFIG_MAPS, named(name)) for name in names))
        chunks = []
        while size := int(await peer.reader.readuntil(b"\r\n"), 16):
            chunks.append((await peer.reader.readexactly(size + 2))[:-2])
        assert [json.loads(line)["object"]["metadata"]["name"] for line in b"".join(chunks).splitlines()] == names
        assert len(chunks) < len(names) / 2
