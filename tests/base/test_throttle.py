import asyncio
import math

import pytest

from hushkube.base.throttle import TURN_SECONDS, Throttle
from tests.rigs.virtual_time import make_env

pytestmark = pytest.mark.virtual_time


async def order_of(throttle, users):
    passed = []

    async def take_turn(user):
        await throttle.wait(user)
        passed.append(user)

    await asyncio.gather(*map(take_turn, users))
    return "".join(passed)


async def test_a_user_who_comes_after_a_flood_waits_for_one_of_its_requests_and_not_for_all():
    assert await order_of(Throttle(2, make_env().clock), "a" * 8 + "bbc") == "aa" + "abc" + "ab" + "aaaa"


async def test_only_so_many_pass_in_one_turn_of_the_loop():
    throttle = Throttle(3, make_env().clock)
    loop = asyncio.get_running_loop()
    turns = [0]
    passed = []

    def count_turns():
        turns[0] += 1
        if len(passed) < 10:
            loop.call_soon(count_turns)

    async def take_turn():
        await throttle.wait("a")
        passed.append(turns[0])

    count_turns()
    await asyncio.gather(*(take_turn() for _ in range(10)))
    assert [passed.count(turn) for turn in sorted(set(passed))] == [3, 3, 3, 1]


async def test_callers_who_leave_take_no_turn_and_hold_nobody_up():
    throttle = Throttle(1, make_env().clock)
    tasks = [asyncio.create_task(throttle.wait("a")) for _ in range(6)]
    await asyncio.sleep(0)
    for task in tasks[1:5]:
        task.cancel()
    await asyncio.wait_for(tasks[5], 5)
    assert await order_of(throttle, "ab") == "ab"


async def test_costly_requests_of_one_user_let_another_in_after_each():
    throttle = Throttle(16, make_env().clock)
    loop = asyncio.get_running_loop()
    passed = []

    async def costly():
        await throttle.wait("a")
        passed.append("a")
        loop.stall(2 * TURN_SECONDS)

    async def cheap():
        for _ in range(3):
            await throttle.wait("b")
            passed.append("b")
            await asyncio.sleep(0)

    await asyncio.gather(*(costly() for _ in range(10)), cheap())
    assert passed.count("a") == 10 and passed[:7].count("b") == 3


async def test_without_a_time_limit_a_burst_passes_in_order_and_the_longest_turn_is_noted():
    throttle = Throttle(4, make_env().clock, turn_seconds=math.inf)
    passed = []

    async def costly(number):
        await throttle.wait()
        passed.append(number)
        asyncio.get_running_loop().stall(1)

    await asyncio.gather(*map(costly, range(10)))
    assert passed == list(range(10))
    assert throttle.longest_turn == pytest.approx(4)
