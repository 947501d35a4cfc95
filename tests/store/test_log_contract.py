"""What every log promises."""

import asyncio
from contextlib import aclosing, nullcontext

import pytest

from hushkube.api.status import TooLarge
from hushkube.base.clock import Clock
from hushkube.store.etcd.log import open_etcd
from hushkube.store.log import MAX_VALUE_BYTES, Compacted, Fence, Fenced, Stale
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite
from tests.rigs.etcd import behind_http1, running_etcd


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as started:
        yield started


@pytest.fixture(params=["memory", "sqlite", "etcd", "etcd-json"])
def opened(request, tmp_path):
    name = request.node.originalname
    match request.param:
        case "memory":
            yield nullcontext(MemoryLog())
        case "sqlite":
            yield open_sqlite(tmp_path / "log.db")
        case "etcd":
            yield open_etcd(request.getfixturevalue("etcd").settings(name), Clock())
        case "etcd-json":
            with behind_http1(request.getfixturevalue("etcd").settings(f"{name}-json")) as settings:
                yield open_etcd(settings, Clock())


async def changes(log, after):
    found = []
    head = await log.head()
    async with aclosing(log.follow(after)) as batches:
        while after < head:
            found += await anext(batches)
            after = found[-1].revision
    return found


async def state(log):
    revision, entries = await log.snapshot()
    latest = {change.key: change for change in [*entries, *await changes(log, revision)]}
    return {key: (change.revision, change.value) for key, change in latest.items() if change.value is not None}


async def test_an_empty_log_has_a_head_above_zero(opened):
    async with opened as log:
        assert await log.head() > 0 and await state(log) == {}


async def test_a_commit_needs_the_current_revision(opened):
    async with opened as log:
        first = await log.commit("a", 0, {"n": 1})
        second = await log.commit("a", first, {"n": 2})
        for expected in (0, first):
            with pytest.raises(Stale):
                await log.commit("a", expected, {"n": 3})
        assert second > first and await log.head() == second
        assert await state(log) == {"a": (second, {"n": 2})}


async def test_a_deleted_key_can_be_created_again(opened):
    async with opened as log:
        deleted = await log.commit("a", await log.commit("a", 0, {}), None)
        with pytest.raises(Stale):
            await log.commit("a", deleted, {})
        assert await log.commit("a", 0, {}) > deleted


async def test_of_simultaneous_commits_to_one_key_the_first_wins(opened):
    async with opened as log:
        outcomes = await asyncio.gather(*(log.commit("a", 0, {"n": n}) for n in range(5)), return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [int, Stale, Stale, Stale, Stale]
        assert (await state(log))["a"][1] == {"n": 0}


async def test_a_fence_stops_a_writer_that_has_lost_its_place(opened):
    async with opened as log:
        fence = Fence("leader", await log.commit("leader", 0, {"is": "me"}))
        await log.commit("a", 0, {}, fence)
        await log.commit("leader", fence.revision, {"is": "you"})
        with pytest.raises(Fenced):
            await log.commit("b", 0, {}, fence)
        assert (await state(log)).keys() == {"leader", "a"}


async def test_following_gives_the_past_and_the_future_once_and_in_order(opened):
    async with opened as log:
        start = await log.head()
        seen = []
        revisions = await asyncio.gather(*(log.commit(f"old-{n}", 0, {}) for n in range(50)))
        writing = asyncio.gather(*(log.commit(f"new-{n}", 0, {}) for n in range(50)))
        async with aclosing(log.follow(start)) as batches:
            while len(seen) < 100:
                seen += await anext(batches)
        assert [change.revision for change in seen] == sorted(revisions + await writing)


async def test_compaction_forgets_history_and_keeps_the_state(opened):
    async with opened as log:
        start = await log.head()
        revision = 0
        await log.commit("gone", await log.commit("gone", 0, {}), None)
        for n in range(10):
            revision = await log.commit("a", revision, {"n": n})
        await log.compact(revision - 2)
        with pytest.raises(Compacted):
            await changes(log, start)
        assert [change.value for change in await changes(log, revision - 2)] == [{"n": 8}, {"n": 9}]
        assert await state(log) == {"a": (revision, {"n": 9})}


async def test_an_oversized_value_is_refused(opened):
    async with opened as log:
        with pytest.raises(TooLarge):
            await log.commit("a", 0, {"x": "x" * MAX_VALUE_BYTES})
        assert await state(log) == {}
