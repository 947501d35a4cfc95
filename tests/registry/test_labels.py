"""Lists and watches by label, against plain searches."""

import asyncio
from contextlib import ExitStack
from random import Random

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import key_of
from hushkube.api.status import NotFound
from hushkube.registry import label_index
from hushkube.registry.selection import Selection
from tests.rigs.bodies import named
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time

NAMESPACES = ("default", "kube-system")
SELECTORS = ("tier=a", "tier in (a,b)", "tier=b,zone!=x", "zone=x,tier", "zone in (y),tier=c", "tier=", "tier!=a")


async def change_one(client, random):
    namespace = random.choice(NAMESPACES)
    name = f"s{random.randrange(15)}"
    labels = {"tier": random.choice(["a", "b", "c", "", None]), "zone": random.choice(["x", "y", None])}
    try:
        if random.random() < 0.2:
            await client.delete(k.SECRETS, namespace, name)
        else:
            await client.patch(k.SECRETS, namespace, name, {"metadata": {"labels": labels}})
    except NotFound:
        await client.create(k.SECRETS, named(name, namespace, labels={key: at for key, at in labels.items() if at}))


def searched(registry, selection):
    return sorted(filter(selection.matches, registry.store[k.SECRETS].within()), key=key_of)


@pytest.mark.parametrize("seed", range(4))
async def test_an_indexed_list_is_what_a_search_finds_while_indexes_are_made_and_dropped(seed, monkeypatch):
    for name, value in {"FROM_OBJECTS": 3, "MAX_INDEXES": 3, "ADDED_PER_TURN": 2, "MAX_FOUND": 8}.items():
        monkeypatch.setattr(label_index, name, value)
    random = Random(seed)
    async with running_cluster("") as cluster:
        registry = cluster.registry
        states = {}
        registry.store.on_change(lambda *_: states.setdefault(cluster.revision - 1, searched(registry, everything)))
        everything = registry.select(k.SECRETS)

        async def write():
            for _ in range(300):
                await change_one(cluster.client, random)

        async def read():
            pages = 0
            while not writer.done():
                selection = registry.select(k.SECRETS, random.choice(("", *NAMESPACES)), random.choice(SELECTORS))
                page = await registry.reads.list(k.SECRETS, selection, limit=2)
                items = [*page.items]
                while page.token:
                    await asyncio.sleep(0)
                    page = await registry.reads.list(k.SECRETS, selection, limit=2, token=page.token)
                    items += page.items
                    pages += 1
                then = states.get(page.revision, searched(registry, everything))
                assert items == [*filter(selection.matches, then)]
                await asyncio.sleep(0)
            return pages

        writer = asyncio.create_task(write())
        assert all(await asyncio.gather(read(), read()))
        await writer


async def test_a_second_list_looks_only_at_the_objects_that_have_the_label(monkeypatch):
    async with running_cluster("") as cluster:
        bodies = (named(f"s{number}", labels={"shard": str(number % 100)}) for number in range(300))
        await asyncio.gather(*(cluster.client.create(k.SECRETS, body) for body in bodies))
        await cluster.client.list(k.SECRETS, "default", labels="shard=1")
        looked_at = set()
        monkeypatch.setattr(Selection, "matches_metadata", lambda _, obj: not looked_at.add(key_of(obj)[1]))
        await cluster.client.list(k.SECRETS, "default", labels="shard=2")
        assert looked_at == {"s2", "s102", "s202"}


async def test_watchers_by_label_end_up_with_what_a_search_finds_and_leave_nothing_behind():
    random = Random(5)
    async with running_cluster("") as cluster:
        registry = cluster.registry
        selections = [registry.select(k.SECRETS, where, labels) for where in ("", *NAMESPACES) for labels in SELECTORS]
        watches = [registry.watch(k.SECRETS, selection) for selection in selections]
        with ExitStack() as following:
            for watch in watches:
                following.enter_context(watch.following(cluster.revision))
            for _ in range(200):
                await change_one(cluster.client, random)
        assert not registry._label_listeners._selectors
        for selection, watch in zip(selections, watches, strict=True):
            seen = {}
            watch.end()
            for change, obj, _ in await watch.read():
                assert (seen.pop(key_of(obj), None) is None) == (change == "ADDED")
                if change != "DELETED":
                    seen[key_of(obj)] = obj
            assert sorted(seen.values(), key=key_of) == searched(registry, selection)
