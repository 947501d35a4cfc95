import asyncio

from hushkube.client import informer as informers
from hushkube.client.informer import Informer


class Source:
    def __init__(self, count):
        self.named = {}
        self.informer = Informer({"": self.named})
        for number in range(count):
            self.put(f"o{number}", 0)

    def put(self, name, value):
        old = self.named.pop(name, None)
        new = None if value is None else {"metadata": {"name": name}, "value": value}
        if new is not None:
            self.named[name] = new
        self.informer.changed(old, new)

    async def change_while(self, work):
        task = asyncio.ensure_future(work)
        await asyncio.sleep(0)
        for name, value in (("o0", 1), ("o9", 1), ("o8", None), ("new", 0), ("o8", 2), ("o1", None)):
            assert not task.done()
            self.put(name, value)
            await asyncio.sleep(0)
        await task
        self.put("last", 2)


async def test_a_handler_that_is_subscribed_in_turns_hears_the_same_as_one_subscribed_at_once(monkeypatch):
    monkeypatch.setattr(informers, "REPLAYED_PER_TURN", 2)
    source = Source(10)
    at_once, in_turns = [], []
    source.informer.subscribe(lambda *change: at_once.append(change))
    await source.change_while(source.informer.subscribe_in_turns(lambda *change: in_turns.append(change)))
    assert in_turns == at_once and len(at_once) == 17


async def test_an_index_that_is_made_in_turns_misses_no_change(monkeypatch):
    def by_value(obj):
        calls.append(obj)
        return [obj["value"]]

    monkeypatch.setattr(informers, "REPLAYED_PER_TURN", 2)
    calls = []
    source = Source(10)
    await source.change_while(source.informer.index_in_turns(by_value))
    calls.clear()
    index = source.informer.index(by_value)
    assert not calls
    found = {value: sorted(obj["metadata"]["name"] for obj in index[value]) for value in index}
    assert found == {0: ["new", "o2", "o3", "o4", "o5", "o6", "o7"], 1: ["o0", "o9"], 2: ["last", "o8"]}
