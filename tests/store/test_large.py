"""What a collection does differently once it is large. None of it may change an answer."""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushkube.api.kinds import EVENTS, NODES, PODS
from hushkube.api.objects import has_condition, key_of, with_fields, with_metadata
from hushkube.base.errors import FatalError
from hushkube.base.metrics import Metrics
from hushkube.store import collection as collections
from hushkube.store import database, shelves
from hushkube.store.cache import open_store
from hushkube.store.collection import Collection, Event, Scope
from hushkube.store.decoding import SharingDecoder
from hushkube.store.listings import order
from hushkube.store.packing import pack, pack_scheduled, unpack
from hushkube.store.sqlite import open_sqlite
from tests.rigs.filling import fill
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until

REPLICAS = 60


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The pods of one owner, their events and their nodes, as a real server has them."""
    with Hushkube(tmp_path_factory.mktemp("large") / "data", "--hollow-nodes", 3) as cluster:
        api = cluster.api()
        until(lambda: [node["spec"].get("taints") for node in api.items("/api/v1/nodes")] == [None] * 3)
        fill(api, REPLICAS)

        def scheduled():
            return [each for each in api.items("/api/v1/events") if each["reason"] == "Scheduled"]

        until(lambda: len(scheduled()) == REPLICAS)
        found = {PODS: api.items("/api/v1/pods"), EVENTS: scheduled(), NODES: api.items("/api/v1/nodes")}
    assert all(has_condition(pod, "Ready") for pod in found[PODS])
    return {kind: [{"apiVersion": "v1", "kind": kind.name, **obj} for obj in found[kind]] for kind in found}


def weight(*roots):
    """The bytes of all that can be reached, counting what is shared once."""
    seen = {}
    waiting = list(roots)
    while waiting:
        part = waiting.pop()
        if id(part) not in seen:
            seen[id(part)] = sys.getsizeof(part)
            waiting += [*part, *part.values()] if isinstance(part, dict) else part if isinstance(part, list) else ()
    return sum(seen.values())


def texts(objects):
    return sorted(json.dumps(with_metadata(obj, resourceVersion=None)) for obj in objects)


async def save(path, objects_by_kind):
    async with open_sqlite(path) as log, open_store(log, Metrics()) as store:
        for kind, objects in objects_by_kind.items():
            await asyncio.gather(*(store.commit(kind, key_of(obj), None, obj) for obj in objects))
        await store.forget_changes()
        return {kind: list(store[kind].within()) for kind in objects_by_kind}


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_listing_is_what_a_sort_would_give_at_any_revision_and_never_changes(seed, packs, monkeypatch):
    monkeypatch.setattr(collections, "LARGE_FROM", 20)
    monkeypatch.setattr(shelves, "SHELF_OBJECTS", 4)
    chance = Random(seed)
    collection = Collection(0, by_node=False, packs=packs)
    states = [{}]
    answers = []
    for revision in range(1, 900):
        key = chance.choice(("a", "a-b", "b")), f"n{chance.randrange(20)}"
        old = states[-1].get(key)
        new = {"metadata": {"namespace": key[0], "name": key[1]}, "n": revision}
        is_emptying = 300 < revision < 600
        if is_emptying or (old and chance.random() < 0.4):
            new = None if old else new if chance.random() < 0.1 else None
        if old or new:
            collection.apply(Event(revision, key, old, new))
        states.append({each: obj for each, obj in (states[-1] | {key: new}).items() if obj})
        assert collection.get(*key) == new
        if chance.random() < 0.3:
            namespace = chance.choice(("", "", "a", "a-b", "absent"))
            at = max(revision - chance.choice((0, 0, 3, 40)), 0)
            wanted = sorted((obj for key, obj in states[at].items() if namespace in ("", key[0])), key=order)
            answers.append((collection.listing(Scope(namespace), at), wanted))
    assert collection.is_large
    for listing, wanted in answers:
        span = slice(chance.randrange(-3, 40), chance.randrange(-3, 70), chance.choice((None, None, 2)))
        assert list(listing) == [listing[place] for place in range(len(listing))] == wanted
        assert listing[span] == wanted[span]


WORDS = st.sampled_from(["", "a", "-", "a.b", "name", "\0", "\1", "\x10", "☃", '","lastTimestamp":"', "2026-01-01"])


@given(WORDS, WORDS, st.dictionaries(st.sampled_from(["a", "lastTimestamp", "resourceVersion", "message"]), WORDS))
def test_any_event_is_unpacked_as_it_was_packed(namespace, name, fields):
    event = {"metadata": {"name": f"{name}.1", "namespace": namespace}, "reason": "", **fields}
    assert json.dumps(unpack(pack(event))) == json.dumps(event)


def test_the_event_of_a_scheduled_pod_is_packed_into_less_than_a_third(stored):
    event = stored[EVENTS][0]
    assert len(pack(event)) < len(msgspec.json.encode(event)) / 3


def test_the_usual_event_of_a_scheduled_pod_takes_the_shortcut_and_no_other_does(stored):
    event = stored[EVENTS][0]
    time = event["metadata"]["managedFields"][0]["time"]
    event = with_fields(event, firstTimestamp=time, lastTimestamp=time)
    text = msgspec.json.encode(with_metadata(event, resourceVersion=None))
    assert unpack(pack_scheduled(text, 7)) == with_metadata(event, resourceVersion="7")
    for old, new in (
        (b"assigned default", b"assigned other"),
        (b'"uid":"', b'"uid":"\\'),
        (b':1,"', b':2,"'),
    ):
        assert old in text and pack_scheduled(text.replace(old, new), 7) is None


async def test_a_large_file_is_checked_while_it_is_read_and_left_alone_if_damaged(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "CHECKED_AT_ONCE_BYTES", 0)
    path = tmp_path / "db"
    await save(path, {PODS: stored[PODS]})
    await save(path, {NODES: stored[NODES]})
    data = path.read_bytes()
    miscounted = int.from_bytes(data[36:40]) + 1  # the header's count of free pages, which no read depends on
    path.write_bytes(spoiled := data[:36] + miscounted.to_bytes(4) + data[40:])
    with pytest.raises(FatalError, match="is damaged"):
        async with open_sqlite(path) as log, open_store(log, Metrics()):
            pytest.fail("it has started")
    assert path.read_bytes() == spoiled


async def test_a_large_file_from_a_backup_is_read_and_written(stored, tmp_path, monkeypatch):
    """Such a file has no write-ahead log yet, and cannot be given one while it is being read."""
    monkeypatch.setattr(database, "CHECKED_AT_ONCE_BYTES", 0)
    path = tmp_path / "db"
    database.create(path, [("/".join(("pods", *key_of(pod))), msgspec.json.encode(pod)) for pod in stored[PODS]])
    cached = await save(path, {PODS: [], NODES: stored[NODES]})
    assert texts(cached[PODS]) == texts(stored[PODS]) and texts(cached[NODES]) == texts(stored[NODES])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_what_is_written_to_a_large_collection_is_read_as_it_was(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(collections, "LARGE_FROM", 1)
    cached = await save(tmp_path / "db", stored)
    assert {kind: texts(objects) for kind, objects in cached.items()} == {kind: texts(stored[kind]) for kind in stored}
    pod = cached[PODS][-1]
    assert type(pod["spec"]) is dict and sys.getsizeof(pod["spec"]) < 0.8 * sys.getsizeof(stored[PODS][-1]["spec"])


async def test_a_restart_decodes_few_replicas_in_full_and_keeps_them_small(stored, tmp_path, monkeypatch):
    before = await save(tmp_path / "db", stored)
    in_full = []
    decode = SharingDecoder.decode
    monkeypatch.setattr(SharingDecoder, "decode", lambda self, data: (in_full.append(data), decode(self, data))[1])
    async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()) as store:
        for kind, objects in before.items():
            assert list(store[kind].listing(Scope(), store.revision)) == sorted(objects, key=order)
        pods = list(store[PODS].within())
        node = pods[0]["spec"]["nodeName"]
        assert texts(store[PODS].within(Scope(node=node))) == texts(p for p in pods if p["spec"]["nodeName"] == node)
    assert len(in_full) < REPLICAS / 4
    assert (weight(*pods) - weight(pods[0])) / REPLICAS < 3000


async def test_a_replica_that_differs_in_any_way_is_restored_as_it_was(stored, tmp_path):
    changes = [
        lambda pod: with_metadata(pod, labels={"other": "label"}),
        lambda pod: with_metadata(pod, managedFields=None),
        lambda pod: with_fields(pod, status=dict(reversed(pod["status"].items()))),
        lambda pod: with_fields(pod, status=with_fields(pod["status"], podIPs=[{"ip": "10.0.0.1"}, {"ip": "::1"}])),
        lambda pod: with_fields(pod, status=with_fields(pod["status"], hostIPs=None, observedGeneration=1.0)),
        lambda pod: with_fields(pod, status=with_fields(pod["status"], containerStatuses=[])),
        lambda pod: with_fields(pod, status={"phase": "Pending"}),
        lambda pod: with_fields(pod, spec=with_fields(pod["spec"], nodeName=None)),
    ]
    pods = list(stored[PODS])
    for number, change in enumerate(changes):
        pods[3 * number + 1] = change(pods[3 * number + 1])
    await save(tmp_path / "db", {PODS: pods})
    async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()) as store:
        assert texts(store[PODS].within()) == texts(pods)


@pytest.mark.parametrize("kind", [EVENTS, PODS], ids=lambda kind: kind.name)
@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: data.replace(b"default", b"d\xff")], ids="ab")
async def test_a_damaged_row_is_refused_at_the_start(stored, tmp_path, kind, spoil):
    await save(tmp_path / "db", {kind: stored[kind][:3]})
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        row, data = db.execute("SELECT id, value FROM log ORDER BY key DESC").fetchone()
        db.execute("UPDATE log SET value = ? WHERE id = ?", (spoil(data), row))
    with pytest.raises(FatalError, match="is damaged"):
        async with open_sqlite(tmp_path / "db") as log, open_store(log, Metrics()):
            pass
