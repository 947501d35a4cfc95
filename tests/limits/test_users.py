"""What one user may have under way, and that nobody else feels it."""

import asyncio
import gzip
import json

import pytest

from hushkube.api.kinds import CONFIG_MAPS
from hushkube.server import app, flowcontrol
from tests.rigs.bodies import named
from tests.rigs.limits import stated
from tests.rigs.served import served_cluster
from tests.rigs.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/leader"
NAMESPACE = "/api/v1/namespaces/default"


async def fill(served, count):
    bulk = {"x": "x" * 3000}
    await asyncio.gather(
        *(served.cluster.client.create(CONFIG_MAPS, named(f"m{n}") | {"data": bulk}) for n in range(count))
    )


async def hold(served, count, *request, **more):
    """Requests whose head the server has answered or, with a body withheld, has asked to go on."""
    peers = [await served.send(*request, **more) for _ in range(count)]
    assert {await peer.code() for peer in peers} <= {100, 200}
    return peers


async def assert_refused_until_one_leaves(served, held, path, user="flood"):
    refused = await served.send("GET", path, user=user)
    assert (await refused.code(), refused.headers["Retry-After"]) == (429, "1")
    assert json.loads(await refused.body())["reason"] == "TooManyRequests"
    assert await served.code("GET", path, user="another") != 429
    held[0].close()

    async def is_let_in():
        return await served.code("GET", path, user=user) != 429

    await eventually(is_let_in)


@pytest.mark.parametrize(
    ("what", "path", "unaffected"),
    [("Requests under way", f"{MAPS}/a", LEASE), ("Urgent requests under way", LEASE, f"{MAPS}/a")],
)
async def test_requests(tmp_path, what, path, unaffected):
    async with served_cluster(tmp_path) as served:
        held = await hold(served, stated(what), "PUT", path, b"{}", "flood", withheld=1, Expect="100-continue")
        assert await served.code("GET", unaffected, user="flood") == 404
        await assert_refused_until_one_leaves(served, held, path)


@pytest.mark.parametrize(
    ("what", "path"),
    [("Long lists and backups under way", MAPS), ("Watches that are still sending a long list", f"{MAPS}?watch=1")],
)
async def test_long_answers_that_are_not_read(tmp_path, what, path):
    async with served_cluster(tmp_path) as served:
        await fill(served, 1500)
        held = await hold(served, stated(what), "GET", path, user="flood")
        assert await served.code("GET", NAMESPACE, user="flood") == 200
        await assert_refused_until_one_leaves(served, held, path)


async def test_large_bodies_whether_announced_or_not(tmp_path):
    small = b"{}".ljust(stated("A body that is not large"))
    most = stated("Requests with a large body under way")
    review = "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    async with served_cluster(tmp_path) as served:
        held = await hold(served, most, *review, small + b" ", "flood", withheld=len(small) + 1, Expect="100-continue")
        assert await served.code(*review, small, "flood") == 201
        assert await served.code(*review, small + b" ", "another") == 201
        assert await served.code(*review, small + b" ", "flood") == 429
        assert await served.code(*review, gzip.compress(small + b" "), "flood", Content_Encoding="gzip") == 429
        held[0].close()

        async def is_let_in():
            return await served.code(*review, small + b" ", "flood") == 201

        await eventually(is_let_in)


async def test_refusals_take_turns_so_that_another_user_overtakes_them(tmp_path, monkeypatch):
    async def answered(peer):
        codes.append(await peer.code())

    monkeypatch.setattr(app, "REQUESTS", app.REQUESTS._replace(most=1))
    async with served_cluster(tmp_path) as served:
        await hold(served, 1, "PUT", f"{MAPS}/a", b"{}", "flood", withheld=1, Expect="100-continue")
        codes = []
        peers = [await served.connect() for _ in range(61)]
        for peer, user in zip(peers, ["flood"] * 60 + ["another"], strict=True):
            peer.send("GET", NAMESPACE, user=user)
        await asyncio.gather(*map(answered, peers))
    assert codes.count(429) == 60 and codes.index(200) < 30


async def test_the_terms_of_selectors(tmp_path):
    most = stated("Terms in its label and field selectors")
    labels = ",".join(f"a{n}+notin+(x,y)" for n in range(most))
    async with served_cluster(tmp_path) as served:
        assert await served.code("GET", f"{MAPS}?labelSelector={labels}") == 200
        for more in (",b", "&fieldSelector=metadata.name%3Da", ",b&watch=1"):
            assert await served.code("GET", f"{MAPS}?labelSelector={labels}{more}") == 400


async def test_a_short_list_is_not_counted_as_long(tmp_path):
    async with served_cluster(tmp_path) as served:
        await fill(served, stated("Objects that a list may look at without being long"))
        await hold(served, flowcontrol.LONG_LISTS.most + 1, "GET", MAPS, user="flood")
        await served.cluster.client.create(CONFIG_MAPS, named("one-more"))
        held = await hold(served, flowcontrol.LONG_LISTS.most, "GET", MAPS, user="flood")
        assert await served.code("GET", f"{MAPS}?fieldSelector=metadata.name%3Dm1", user="flood") == 200
        await assert_refused_until_one_leaves(served, held, f"{MAPS}?labelSelector=rare")


@pytest.mark.parametrize(("user", "factor"), [("flood", 1), ("", 20)])
async def test_open_watches_of_a_user_and_of_an_administrator(tmp_path, monkeypatch, user, factor):
    assert app.STREAMS.most == stated("Open watches, streams and links")
    monkeypatch.setattr(app, "STREAMS", app.STREAMS._replace(most=3))
    async with served_cluster(tmp_path) as served:
        held = await hold(served, 3 * factor, "GET", f"{MAPS}?watch=1", user=user)
        await assert_refused_until_one_leaves(served, held, f"{MAPS}?watch=1", user)
        assert served.cluster.env.metrics.total("hushkube_refused_requests_total") >= 1
