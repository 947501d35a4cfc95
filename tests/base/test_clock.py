import asyncio

import pytest

from hushkube.base.tasks import background, race
from tests.rigs.virtual_time import make_env

pytestmark = pytest.mark.virtual_time


async def test_timers_fire_in_order_and_cancelled_ones_never():
    clock = make_env().clock
    fired = []
    timers = [clock.call_later(500 - n, lambda n=n: fired.append(n)) for n in range(300)]
    for timer in timers[3:]:
        timer.cancel()
    await clock.sleep(1000)
    assert fired == [2, 1, 0]


async def test_advancing_fires_timers_but_leaves_real_time_alone():
    clock = make_env().clock
    fired = []
    before = clock.now()
    clock.call_later(60, lambda: fired.append("advanced"))
    clock.real.call_later(60, lambda: fired.append("real"))
    clock.advance(61)
    assert (fired, clock.now() - before, clock.real.now() - before) == (["advanced"], 61, 0)


async def test_a_timeout_follows_the_clock():
    clock = make_env().clock
    asyncio.get_running_loop().call_later(1, clock.advance, 3600)
    with pytest.raises(TimeoutError):
        async with clock.timeout(3000):
            await asyncio.sleep(2)


async def test_a_failed_background_task_fails_its_block_with_its_own_error():
    async def fail():
        raise KeyError("lost")

    with pytest.raises(KeyError):
        async with background(fail()):
            await asyncio.sleep(1)


async def test_a_race_ends_with_its_first_runner():
    loop = asyncio.get_running_loop()
    await race(asyncio.sleep(100), asyncio.sleep(3))
    assert loop.time() == pytest.approx(3)
