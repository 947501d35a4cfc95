"""Histories are bounded in bytes, and what they held is given back."""

import sqlite3
import sys
from contextlib import closing, nullcontext

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import Expired
from hushkube.api.values.regex import ALLOWANCES, compile_pattern
from hushkube.base.memo import TURNOVER_BYTES, by_identity, memos
from hushkube.base.metrics import Metrics
from hushkube.store.cache import open_store
from hushkube.store.collection import ENCODED_BYTES
from hushkube.store.database import Database, Row
from hushkube.store.log import encode_value
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import stated
from tests.rigs.waiting import eventually

MIB = 1 << 20
KEY = ("default", "big")
KEPT = stated(
    "Replaced versions of objects over 16 KiB that a watch or paged list is sure to resume across, in all resources"
)


def version(number):
    """It is stored in exactly one MiB."""
    empty = {"metadata": {"namespace": "default", "name": "big"}, "data": {"a": ""}}
    return {**empty, "data": {"a": str(number).ljust(MIB - len(encode_value(empty)))}}


async def put(store, new, kind=k.CONFIG_MAPS):
    return await store.commit(kind, KEY, store[kind].get(*KEY), new)


def on_disk(path):
    return sum(file.stat().st_size for file in path.parent.iterdir())


async def test_how_many_bytes_back_a_watch_can_begin():
    async with open_store(MemoryLog(), Metrics()) as store:
        revisions = [await put(store, version(n)) for n in range(2 * KEPT // MIB + 1)]
        assert len(store[k.CONFIG_MAPS].since(revisions[0])) == 2 * KEPT // MIB
        revisions.append(await put(store, version("last")))
        assert len(store[k.CONFIG_MAPS].since(revisions[-1 - KEPT // MIB])) == KEPT // MIB
        with pytest.raises(Expired):
            store[k.CONFIG_MAPS].since(revisions[-2 - KEPT // MIB])


async def test_all_resources_share_the_bound():
    async with open_store(MemoryLog(), Metrics()) as store:
        first = await put(store, version(0), k.SECRETS)
        await put(store, version(1), k.SECRETS)
        for number in range(2 * KEPT // MIB + 1):
            await put(store, version(number))
        with pytest.raises(Expired):
            store[k.SECRETS].since(first)


@pytest.mark.parametrize("over", [0, 1])
async def test_the_earlier_versions_of_a_deleted_object(over):
    most = stated("Earlier versions of one deleted object that a watch can resume across") // MIB
    async with open_store(MemoryLog(), Metrics()) as store:
        revisions = [await put(store, version(n)) for n in range(most + 1 + over)]
        await put(store, None)
        assert [event.new for event in store[k.CONFIG_MAPS].since(revisions[-1])] == [None]
        with pytest.raises(Expired) if over else nullcontext():
            store[k.CONFIG_MAPS].since(revisions[0])


async def test_nothing_holds_the_earlier_versions_of_a_deleted_object():
    async with open_store(MemoryLog(), Metrics()) as store:
        collection = store[k.CONFIG_MAPS]
        collection.listen(lambda event: collection.encode_once(event, "form", lambda: b"sent"))
        texts = [version(n)["data"]["a"] for n in range(8)]
        unheld = sys.getrefcount(texts[0])
        for number in range(8):
            await put(store, {**version(0), "data": {"a": texts[number]}})
        await put(store, None)
        await eventually(lambda: all(sys.getrefcount(texts[n]) == unheld for n in range(6)))


async def test_a_watch_that_is_too_many_bytes_behind_ends_where_it_can_resume():
    most = stated("Replaced versions of objects over 16 KiB in the events that a watcher has not read") // MIB
    async with running_cluster("") as cluster:
        registry = cluster.registry
        await put(registry.store, version(0))
        watch = registry.watch(k.CONFIG_MAPS, registry.select(k.CONFIG_MAPS))
        with watch.following(cluster.revision):
            for number in range(most + 1):
                await put(registry.store, version(number))
            seen = await watch.read()
        assert (len(seen), watch.ended, watch.position) == (most, True, cluster.revision - 1)


async def test_the_bytes_kept_for_watchers_are_bounded():
    async with open_store(MemoryLog(), Metrics()) as store:
        collection = store[k.CONFIG_MAPS]
        collection.listen(lambda event: collection.encode_once(event, "form", lambda: bytes(MIB)))
        for number in range(12):
            await put(store, version(number))
        assert sum(event.encoded is not None for event in collection.recent()) == ENCODED_BYTES // MIB


async def test_the_database_stays_small_and_shrinks_after_a_deletion(tmp_path):
    path = tmp_path / "log.db"
    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        for number in range(4 * KEPT // MIB):
            await put(store, version(number))
        assert 2 * KEPT < on_disk(path) < 3 * KEPT
        await put(store, None)
        await eventually(lambda: on_disk(path) < 4 * MIB, 60)


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_database_with_an_unbounded_history_is_cut_down_at_the_start(tmp_path, deleted):
    path = tmp_path / "log.db"
    count = 2 * KEPT // MIB + 4
    values = [encode_value(version(n)) for n in range(count)] + [None] * deleted
    with closing(Database(path)) as database:
        database.append([Row(n + 1, "configmaps/default/big", value, n) for n, value in enumerate(values)])
    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        if deleted:
            assert store[k.CONFIG_MAPS].get(*KEY) is None
            await eventually(lambda: on_disk(path) < 4 * MIB, 60)
        else:
            assert store[k.CONFIG_MAPS].get(*KEY)["data"] == version(count - 1)["data"]
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(value) FROM log").fetchone()[0] <= 2 * KEPT // MIB + 1


def test_memos_are_emptied_once_enough_large_objects_have_passed():
    remembered = by_identity(lambda value: [value])
    memos.clear()
    first = remembered(KEY)
    memos.note(TURNOVER_BYTES)
    assert remembered(KEY) is first
    memos.note(MIB)
    assert remembered(KEY) is not first


def test_the_memory_for_a_regular_expression(monkeypatch):
    assert ALLOWANCES[-1] == stated(
        "Memory for a compiled regular expression, enough for 1,000 repeats of a Unicode class"
    )
    assert compile_pattern(r"^\p{L}{1,253}$").search("é" * 253)
    monkeypatch.setattr("hushkube.api.values.regex.ALLOWANCES", ALLOWANCES[:1])
    with pytest.raises(ValueError, match="too large"):
        compile_pattern(r"^\p{L}{1,254}$")
