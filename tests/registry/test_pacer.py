import asyncio

from hushkube.base.env import Env
from hushkube.registry.pacer import WRITES_PER_TURN, Pacer


async def test_a_burst_is_spread_over_turns_in_order_and_a_cancelled_caller_holds_up_nobody():
    pacer = Pacer(Env())
    passed = []
    seen = []

    async def write(number):
        await pacer.wait()
        passed.append(number)

    tasks = [asyncio.create_task(write(number)) for number in range(5 * WRITES_PER_TURN)]
    for turn in range(10):
        await asyncio.sleep(0)
        seen.append(len(passed))
        if turn == 0:
            tasks[-2].cancel()
    assert passed == [number for number in range(len(tasks)) if number != len(tasks) - 2]
    assert max(later - earlier for earlier, later in zip([0, *seen], seen, strict=False)) == WRITES_PER_TURN
