"""Clients that say nothing or read nothing."""

import asyncio
import json

import pytest

from hushkube.api.kinds import CONFIG_MAPS
from hushkube.server.http import connection
from tests.rigs.bodies import named
from tests.rigs.limits import lowered, stated
from tests.rigs.served import served_cluster

pytestmark = pytest.mark.virtual_time
MAPS = "/api/v1/namespaces/default/configmaps"


async def test_the_oldest_stranger_makes_room_and_no_known_user_does(tmp_path, monkeypatch):
    most = lowered(monkeypatch, connection, "MAX_UNAUTHENTICATED", "Connections on which no known user has spoken", 4)
    async with served_cluster(tmp_path) as served:
        known = await served.send("GET", f"{MAPS}?watch=1")
        assert await known.code() == 200
        unauthenticated = [await served.connect(tls=n % 2) for n in range(most)]
        for oldest in unauthenticated:
            assert not await oldest.is_closed()
            await served.connect(tls=False)
            assert await oldest.is_closed()
        assert not await known.is_closed()


@pytest.mark.parametrize(
    ("what", "tls", "said"),
    [
        ("A TLS handshake", False, b""),
        ("The wait for the head of a request", True, b""),
        ("The wait for the head of a request", True, b"GET / HTTP/1.1\r\nHost:"),
    ],
)
async def test_a_half_open_connection_is_closed(tmp_path, what, tls, said):
    async with served_cluster(tmp_path) as served:
        peer = await served.connect(tls=tls)
        peer.writer.write(said)
        await asyncio.sleep(stated(what) - 0.5)
        assert not await peer.is_closed()
        await asyncio.sleep(1)
        assert await peer.is_closed()


async def test_a_quiet_watch_is_not_taken_for_an_idle_connection(tmp_path):
    async with served_cluster(tmp_path) as served:
        peer = await served.send("GET", f"{MAPS}?watch=1")
        await asyncio.sleep(3600)
        assert await peer.code() == 200 and not await peer.is_closed()


@pytest.mark.parametrize(("late", "code"), [(-0.5, 201), (0.5, 504)])
async def test_a_slow_body(tmp_path, late, code):
    async with served_cluster(tmp_path) as served:
        peer = await served.send("POST", MAPS, named("a"), withheld=1)
        await asyncio.sleep(stated("The wait for a body") + late)
        peer.writer.write(b"}")
        assert await peer.code() == code


@pytest.mark.parametrize("late", [-0.5, 0.5])
async def test_a_list_that_is_not_read_is_broken_off_and_never_looks_whole(tmp_path, late):
    async with served_cluster(tmp_path) as served:
        for n in range(30):
            await served.cluster.client.create(CONFIG_MAPS, named(f"m{n}") | {"data": {"x": "x" * 100_000}})
        peer = await served.send("GET", MAPS)
        assert await peer.code() == 200
        await asyncio.sleep(stated("The wait for a client to read more of an answer or watch") + late)
        if late < 0:
            assert len(json.loads(await peer.body())["items"]) == 30
        else:
            with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
                await peer.body()
