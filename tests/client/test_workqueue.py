import asyncio
from itertools import pairwise

import pytest

from hushkube.api.status import Forbidden
from hushkube.base.tasks import background
from hushkube.client.workqueue import WorkQueue
from tests.rigs.virtual_time import make_env

pytestmark = pytest.mark.virtual_time


async def test_a_key_is_queued_once_and_again_if_added_while_it_is_handled():
    queue = WorkQueue("q", make_env())
    log = []

    async def handle(key):
        log.append(f"+{key}")
        await asyncio.sleep(1)
        log.append(f"-{key}")

    async with background(queue.run(handle, workers=2)):
        for key in "aaabc":
            queue.add(key)
        await asyncio.sleep(0.5)
        queue.add("a")
        queue.add("a")
        await asyncio.sleep(10)
    assert log[:2] == ["+a", "+b"] and log[2].startswith("-") and queue.idle
    assert [entry for entry in log if entry[1] == "a"] == ["+a", "-a", "+a", "-a"]


async def test_a_failing_key_backs_off_and_holds_up_no_other():
    queue = WorkQueue("q", make_env())
    tries = {"bad": [], "good": []}
    failures = []
    loop = asyncio.get_running_loop()

    async def handle(key):
        tries[key].append(loop.time())
        if key == "bad":
            raise Forbidden("no")

    async with background(queue.run(handle, workers=1, on_failure=lambda key, error: failures.append(key))):
        queue.add("bad")
        queue.add("good")
        await asyncio.sleep(60)
    pauses = [later - earlier for earlier, later in pairwise(tries["bad"])]
    assert tries["good"] == [0] and pauses == sorted(pauses) and 10 < len(pauses) < 16 and set(failures) == {"bad"}


async def test_of_several_delays_the_earliest_counts():
    queue = WorkQueue("q", make_env())
    times = []

    async def handle(_):
        times.append(round(asyncio.get_running_loop().time()))

    async with background(queue.run(handle)):
        for delay in (20, 5, 10):
            queue.add_after("a", delay)
        await asyncio.sleep(60)
    assert times == [5]
