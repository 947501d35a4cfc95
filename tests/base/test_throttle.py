import asyncio

import pytest

from hushkube.base.throttle import TURN_SECONDS, Throttle
from tests.rigs.virtual_time import make_env

pytestmark = pytest.mark.virtual_time


async def order_of(rota, users):
    passed = []

    async def take_turn(user):
        await rota.wait(user)
        passed.append(user)

    await asyncio.gather(*map(take_turn, users))
    return "".join(passed)


async def test_a_user_who_comes_after_a_flood_waits_for_one_of_its_requests_and_not_for_all():
    assert await order_of(Throttle(2, make_env().clock), "a" * 8 + "bbc") == "aa" + "abc" + "ab" + "aaaa"


async def test_only_so_many_pass_in_one_turn_of_the_loop():
    rota = Throttle(3, make_env().clock)
    loop = asyncio.get_running_loop()
    turns = [0]
    passed = []

    def count_turns():
        turns[0] += 1
        if len(passed) < 10:
            loop.call_soon(count_turns)

    async def take_turn():
        await rota.wait("a")
        passed.append(turns[0])

    count_turns()
    await asyncio.gather(*(take_turn() for _ in range(10)))
    assert [passed.count(turn) for turn in sorted(set(passed))] == [3, 3, 3, 1]


async def test_callers_who_leave_take_no_turn_and_hold_nobody_up():
    rota = Throttle(1, make_env().clock)
    tasks = [asyncio.create_task(rota.wait("a")) for _ in range(6)]
    await asyncio.sleep(0)
    for task in tasks[1:5]:
        task.cancel()
    await asyncio.wait_for(tasks[5], 5)
    assert await order_of(rota, "ab") == "ab"


async def test_costly_requests_of_one_user_let_another_in_after_each():
    rota = Throttle(16, make_env().clock)
    loop = asyncio.get_running_loop()
    passed = []

    async def costly():
        await rota.wait("a")
        passed.append("a")
        loop.stall(2 * TURN_SECONDS)

    async def cheap():
        for _ in range(3):
            await rota.wait("b")
            passed.append("b")
            await asyncio.sleep(0)

    await asyncio.gather(*(costly() for _ in range(10)), cheap())
    assert passed.count("a") == 10 and passed[:7].count("b") == 3
