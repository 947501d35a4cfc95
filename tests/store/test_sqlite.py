import asyncio
import sqlite3
from contextlib import closing

import pytest

from hushkube.api.kinds import CONFIG_MAPS
from hushkube.api.status import InternalError
from hushkube.base.errors import FatalError
from hushkube.base.metrics import Metrics
from hushkube.store.cache import open_store
from hushkube.store.database import FORMAT, Database
from hushkube.store.log import Stale
from hushkube.store.sqlite import open_sqlite


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


async def test_revisions_are_not_reused_after_everything_is_deleted_and_compacted(path):
    async with open_sqlite(path) as log:
        last = await log.commit("a", await log.commit("a", 0, {}), None)
        await log.compact(last)
    assert sql(path, "SELECT * FROM log") == []
    async with open_sqlite(path) as log:
        assert await log.commit("a", 0, {}) > last


async def test_simultaneous_commits_share_one_transaction(path, monkeypatch):
    sizes = []
    append = Database.append
    monkeypatch.setattr(Database, "append", lambda self, rows: (sizes.append(len(rows)), append(self, rows)))
    async with open_sqlite(path) as log:
        await asyncio.gather(*(log.commit(str(n), 0, {}) for n in range(500)))
    assert sizes == [500]


async def test_the_stored_offset_moves_every_revision(path):
    async with open_sqlite(path) as log:
        before = await log.commit("a", 0, {"n": 1})
    sql(path, "UPDATE state SET revision_offset = revision_offset + 1000")
    async with open_sqlite(path) as log:
        assert await log.commit("a", before + 1000, {"n": 2}) == before + 1001


async def test_a_failed_transaction_fails_its_writes_and_the_log_goes_on(path):
    async with open_sqlite(path) as log:
        sql(path, "CREATE TRIGGER refuse BEFORE INSERT ON log BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
        head = await log.head()
        with pytest.raises(InternalError, match="disk is full"):
            await log.commit("a", 0, {})
        sql(path, "DROP TRIGGER refuse")
        assert await log.commit("a", 0, {}) == head + 1


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: b"not a database" * 500, lambda data: data[:5000]])
async def test_a_damaged_file_is_refused_and_left_alone(path, spoil):
    async with open_sqlite(path) as log:
        await log.commit("a", 0, {"x": "x" * 20_000})
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    with pytest.raises(FatalError, match="is damaged"):
        async with open_sqlite(path):
            pass
    assert path.read_bytes() == spoiled


async def test_a_newer_format_is_refused(path):
    async with open_sqlite(path):
        pass
    sql(path, f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(FatalError, match="newer hushkube"):
        async with open_sqlite(path):
            pass


async def test_the_file_and_its_write_ahead_log_level_off_under_updates(path):
    async def update(name, number):
        new = {"metadata": {"name": name, "namespace": "default"}, "data": {"text": str(number).ljust(1000)}}
        await store.commit(CONFIG_MAPS, ("default", name), store[CONFIG_MAPS].get("default", name), new)

    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        sizes = []
        for number in range(150):
            await asyncio.gather(*(update(f"m{n}", number) for n in range(200)))
            sizes.append(sum(file.stat().st_size for file in path.parent.iterdir()))
    assert sizes[-1] < 1.1 * sizes[50]


async def test_under_a_cache_the_log_refuses_stale_commits_without_reading_all_keys(path, monkeypatch):
    monkeypatch.delattr(Database, "index")
    key = ("default", "a")
    new = {"metadata": {"name": "a", "namespace": "default"}}
    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        await store.commit(CONFIG_MAPS, key, None, new)
    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        with pytest.raises(Stale):
            await store.commit(CONFIG_MAPS, key, None, new)
        old = store[CONFIG_MAPS].get(*key)
        rivals = [store.commit(CONFIG_MAPS, key, old, {**new, "data": {"n": str(n)}}) for n in range(3)]
        outcomes = await asyncio.gather(*rivals, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [int, Stale, Stale]
        await store.commit(CONFIG_MAPS, key, store[CONFIG_MAPS].get(*key), None)
        await store.commit(CONFIG_MAPS, key, None, new)


@pytest.mark.parametrize("place", ["sqlite.check_conditions", "database.Database.append", "log.Feed.publish"])
async def test_a_fault_that_is_not_the_databases_stops_the_log(path, monkeypatch, place):
    monkeypatch.setattr(f"hushkube.store.{place}", lambda *_: 1 / 0)
    with pytest.raises((ZeroDivisionError, ExceptionGroup)) as raised:
        async with open_sqlite(path) as log:
            await log.commit("a", 0, {})
    assert "ZeroDivisionError" in repr(raised.value)
