import asyncio

import pytest

from hushkube.api.kinds import PODS
from hushkube.api.objects import key_of
from hushkube.api.status import Expired
from hushkube.base.metrics import Metrics
from hushkube.store.cache import KEPT_REVISIONS, open_store
from hushkube.store.collection import WINDOW, Scope
from hushkube.store.key_locks import KeyLocks
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite
from tests.rigs.bodies import names, pod


async def put(store, obj):
    return await store.commit(PODS, key_of(obj), store[PODS].get(*key_of(obj)), obj)


async def test_a_listener_hears_only_its_scope():
    async with open_store(MemoryLog(), Metrics()) as store:
        heard = {scope: [] for scope in (Scope(), Scope("one"), Scope("one", "a"), Scope(name="a"), Scope(node="n"))}
        for scope, keys in heard.items():
            store[PODS].listen(lambda event, keys=keys: keys.append("/".join(event.key)), scope)
        for obj in (pod("a", "one"), pod("b", "one", nodeName="n"), pod("a", "two")):
            await put(store, obj)
    assert list(heard.values()) == [
        ["one/a", "one/b", "two/a"],
        ["one/a", "one/b"],
        ["one/a"],
        ["one/a", "two/a"],
        ["one/b"],
    ]


async def test_a_listing_can_be_rewound_within_the_window_and_no_further():
    async with open_store(MemoryLog(), Metrics()) as store:
        await put(store, pod("b"))
        then = await put(store, pod("a"))
        await store.commit(PODS, ("default", "b"), store[PODS].get("default", "b"), None)
        await put(store, pod("c"))
        assert names(store[PODS].listing(Scope(), then)) == ["a", "b"]
        await asyncio.gather(*(put(store, pod(f"p{n}")) for n in range(WINDOW)))
        with pytest.raises(Expired):
            store[PODS].listing(Scope(), then)


async def test_after_a_restart_replicas_share_their_spec_and_recent_changes_can_be_resumed(tmp_path):
    def replica(number):
        obj = pod(f"p{number}", container={"args": ["as long as a defaulted spec"] * 8}, nodeName=f"n{number}")
        obj["metadata"]["ownerReferences"] = [{"uid": "owner", "controller": True}]
        return obj

    async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()) as store:
        revisions = await asyncio.gather(*(put(store, replica(n)) for n in range(3 * KEPT_REVISIONS)))
        await put(store, replica("last"))
    async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()) as store:
        copies = {id(found["spec"]["containers"]) for found in store[PODS].within()}
        assert len(copies) == 2  # of the snapshot, and of the changes since
        assert len(store[PODS].since(revisions[-10])) == 10
        with pytest.raises(Expired):
            store[PODS].since(revisions[0])


@pytest.mark.logs_errors
async def test_a_failing_listener_keeps_no_change_from_the_others():
    async with open_store(MemoryLog(), Metrics()) as store:
        heard = []
        store[PODS].listen(lambda event: 1 / 0)
        store[PODS].listen(heard.append)
        await put(store, pod("a"))
        assert len(heard) == 1 and store[PODS].get("default", "a")


@pytest.mark.virtual_time
async def test_turns_are_taken_in_order_and_a_cancelled_waiter_is_skipped():
    locks = KeyLocks()
    order = []

    async def work(name):
        async with locks.take("key"):
            await asyncio.sleep(1)
            order.append(name)

    tasks = [asyncio.create_task(work(name)) for name in "abcd"]
    await asyncio.sleep(0.5)
    tasks[1].cancel()
    await asyncio.wait(tasks)
    await work("e")
    assert order == list("acde")


async def test_a_cancelled_commit_is_expected_until_it_has_happened(tmp_path):
    async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()) as store:
        key = ("default", "a")
        new = {"metadata": {"namespace": "default", "name": "a"}}
        committing = asyncio.ensure_future(store.commit(PODS, key, None, new))
        await asyncio.sleep(0)
        committing.cancel()
        while store[PODS].get(*key) is None:
            assert store.expected(PODS, key) is new
            await asyncio.sleep(0)
        assert committing.cancelled() and not store.is_writing
