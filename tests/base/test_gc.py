import subprocess
import sys

SCRIPT = """
import asyncio, gc, weakref
from hushkube.base.gc import Sweeper, collect_briefly

class Ring:
    pass

async def main():
    collect_briefly()
    sweeper, full = Sweeper(), []
    gc.callbacks.append(lambda phase, info: info["generation"] == 2 and full.append(phase))
    ring = Ring()
    ring.itself, alive = ring, weakref.ref(ring)
    kept = [{"n": [n]} for n in range(300_000)]
    del ring
    print(len(full), alive() is None)
    sweeper.sweep_if_grown()
    print(alive() is None, len(kept))

asyncio.run(main())
"""


def test_a_growing_heap_is_never_walked_and_a_sweep_frees_its_cycles():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == [
        "0",
        "False",
        "True",
        "300000",
    ]


FILLING = """
import gc
from hushkube.base import gc as ours
from hushkube.store.collection import Collection, Event

ours.QUICK_BLOCKS = 0
gc.disable()
sweeps = []
gc.callbacks.append(lambda phase, info: phase == "start" and sweeps.append(info))
sweeper, collection = ours.Sweeper(), Collection(0, by_node=False)
for n in range(20_000):
    collection.apply(Event(n, ("", str(n)), None, {"metadata": {"name": str(n)}}))
sweeper.sweep_unless_explained()
print(len(sweeps))
unexplained = [[n] for n in range(200_000)]
sweeper.sweep_unless_explained()
print(len(sweeps))
"""


def test_a_large_heap_is_swept_only_for_growth_that_stored_objects_do_not_explain():
    assert subprocess.check_output([sys.executable, "-c", FILLING], text=True).split() == ["0", "1"]


REPLACING = """
import asyncio, gc
from hushkube.base.gc import collect_briefly
from hushkube.store.collection import Collection, Event

async def main():
    collect_briefly()
    collection = Collection(0, by_node=False)
    for revision in range(60_000):
        key = "", str(revision % 30_000)
        collection.apply(Event(revision, key, collection.get(*key), {"metadata": {"name": key[1]}, "list": []}))
    print(len(gc.get_objects()))

asyncio.run(main())
"""


def test_replaced_objects_do_not_pile_up_for_one_long_collection():
    assert int(subprocess.check_output([sys.executable, "-c", REPLACING])) < 10_000
