import asyncio
import json
import time
from itertools import chain, repeat

import pytest
from aiohttp import web

from hushkube.api import kinds as k
from hushkube.api.crd.validation import Validator
from hushkube.api.status import Expired, InternalError
from hushkube.registry import webhook_client
from tests.rigs.bodies import named
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import lowered, stated
from tests.rigs.webhook import Webhooks, allow, serving_webhooks


async def create(cluster, numbers):
    await asyncio.gather(*(cluster.client.create(k.SECRETS, named(f"s{n}")) for n in numbers))


async def test_how_far_back_a_watch_can_begin():
    most = stated("Changes of one resource that a watch or paged list can resume across")
    async with running_cluster("") as cluster:
        registry = cluster.registry
        start = cluster.revision
        await create(cluster, range(most))
        with registry.watch(k.SECRETS, registry.select(k.SECRETS)).following(start):
            await create(cluster, [most])
        with pytest.raises(Expired), registry.watch(k.SECRETS, registry.select(k.SECRETS)).following(start):
            pass


async def test_a_watch_that_is_too_far_behind_ends_where_it_can_resume():
    most = stated("Events that a watcher has not read")
    async with running_cluster("") as cluster:
        watch = cluster.registry.watch(k.SECRETS, cluster.registry.select(k.SECRETS))
        seen = []
        with watch.following(cluster.revision):
            await create(cluster, range(most + 1))
            while not watch.ended:
                seen += await watch.read()
        assert (len(seen), watch.position) == (most, cluster.revision - 1)


async def test_a_webhooks_answer(tmp_path, monkeypatch):
    most = lowered(monkeypatch, webhook_client, "MAX_ANSWER_BYTES", "Its answer", 5000)
    handle = Webhooks.handle

    async def padded(self, request):
        size = int((await request.json())["request"]["name"])
        return web.Response(body=(await handle(self, request)).body.ljust(size), content_type="application/json")

    monkeypatch.setattr(Webhooks, "handle", padded)
    async with serving_webhooks(tmp_path) as hooks, running_cluster("") as cluster:
        configuration = named("hooks", "") | {"webhooks": [hooks.hook("a", allow)]}
        await cluster.client.create(k.VALIDATING_WEBHOOK_CONFIGURATIONS, configuration)
        await cluster.client.create(k.CONFIG_MAPS, named(str(most)))
        with pytest.raises(InternalError, match="its answer is over"):
            await cluster.client.create(k.CONFIG_MAPS, named(str(most + 1)))


@pytest.mark.parametrize("over", [0, 0.001])
def test_checking_a_custom_object(monkeypatch, over):
    readings = chain([0], repeat(stated("CPU time for checking it") + over))
    monkeypatch.setattr(time, "thread_time", lambda: next(readings))
    assert ("cost budget" in json.dumps(Validator({"type": "object"}, is_resource=False).faults({}))) == bool(over)
