import asyncio
from random import Random

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import revision_of
from hushkube.api.status import Expired, NotFound, Timeout
from hushkube.registry import watch as watches
from hushkube.store import collection
from tests.rigs.bodies import named, names
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import stated

pytestmark = pytest.mark.virtual_time


async def churn(client, random, count):
    for _ in range(count):
        name = f"s{random.randrange(8)}"
        labels = {"tier": random.choice("ab"), "n": str(random.randrange(99))}
        try:
            if random.random() < 0.3:
                await client.delete(k.SECRETS, "default", name)
            else:
                await client.patch(k.SECRETS, "default", name, {"metadata": {"labels": labels}})
        except NotFound:
            await client.create(k.SECRETS, named(name, labels=labels))


@pytest.mark.parametrize("seed", range(5))
async def test_a_slow_watcher_that_resumes_ends_up_with_what_a_list_shows(seed, monkeypatch):
    monkeypatch.setattr(watches, "BUFFER", 7)
    async with running_cluster("") as cluster:
        registry = cluster.registry
        random = Random(seed)
        seen = {}
        closed = 0
        selection = registry.select(k.SECRETS, "default", "tier=a")
        position = cluster.revision
        for rounds in range(60):
            watch = registry.watch(k.SECRETS, selection)
            with watch.following(position):
                await churn(cluster.client, random, random.randrange(25) if rounds < 20 else 0)
                watch.end()
                while not watch.ended:
                    for change, obj, _ in await watch.read():
                        name = obj["metadata"]["name"]
                        assert revision_of(obj) > position and (name in seen) == (change != "ADDED")
                        seen[name], position = obj, revision_of(obj)
                        if change == "DELETED":
                            del seen[name]
                closed += watch.position < cluster.revision
                position = watch.position
        assert closed and [seen[name] for name in sorted(seen)] == await cluster.client.list(k.SECRETS, labels="tier=a")


async def test_a_revision_that_is_gone_or_yet_to_come_is_refused(monkeypatch):
    monkeypatch.setattr(collection, "WINDOW", 5)
    async with running_cluster("") as cluster:
        registry = cluster.registry
        start = cluster.revision
        await churn(cluster.client, Random(1), 10)
        with pytest.raises(Expired), registry.watch(k.SECRETS, registry.select(k.SECRETS)).following(start):
            pass
        with pytest.raises(Timeout):
            await registry.reads.at_least(cluster.revision + 1)


@pytest.mark.parametrize("forget", [False, True])
@pytest.mark.parametrize("labels", ["", "tier=a"])
async def test_pages_show_one_revision_whatever_happens_between_them(forget, labels):
    async with running_cluster("") as cluster:
        reads = cluster.registry.reads
        random = Random(3)
        await asyncio.gather(
            *(cluster.client.create(k.SECRETS, named(f"s{n}", labels={"tier": "ab"[n % 2]})) for n in range(9))
        )
        selection = cluster.registry.select(k.SECRETS, "default", labels)
        whole = await reads.list(k.SECRETS, selection)
        pages = [await reads.list(k.SECRETS, selection, limit=2)]
        while pages[-1].token:
            await churn(cluster.client, random, 5)
            await cluster.client.create(k.SECRETS, named(f"s{cluster.revision}", "kube-system"))
            if forget:
                reads.cache_clear()
            pages.append(await reads.list(k.SECRETS, selection, limit=2, token=pages[-1].token))
        assert [obj for page in pages for obj in page.items] == whole.items
        assert {page.revision for page in pages} == {whole.revision} and len(names(whole.items)) >= 5


async def test_a_paged_list_expires_with_time_and_goes_on_at_a_later_revision():
    seconds = stated("The time from its first page, if anything has been written since")
    async with running_cluster("") as cluster:
        for name in "abcd":
            await cluster.client.create(k.SECRETS, named(name))

        async def page(token):
            selection = cluster.registry.select(k.SECRETS, "default")
            return await cluster.registry.reads.list(k.SECRETS, selection, limit=1, token=token)

        first = await page("")
        await cluster.client.create(k.CONFIG_MAPS, named("other"))
        await asyncio.sleep(seconds - 2)
        second = await page(first.token)
        await asyncio.sleep(4)
        with pytest.raises(Expired) as expired:
            await page(second.token)
        third = await page(expired.value.status()["metadata"]["continue"])
        assert names(third.items) == ["c"] and third.revision > second.revision == first.revision
        await asyncio.sleep(2 * seconds)
        assert names((await page(third.token)).items) == ["d"]  # its revision is still the latest
