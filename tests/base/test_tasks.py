import asyncio

import pytest

from hushkube.base.tasks import spawn, task_group


async def test_work_that_is_spawned_while_its_group_shuts_down_never_runs():
    ran = []
    spawned = []

    async def work():
        ran.append(True)

    async def spawn_when_cancelled(group):
        try:
            await asyncio.Future()
        finally:
            spawned.append(spawn(group, work()))

    async def fail():
        async with task_group() as group:
            group.create_task(spawn_when_cancelled(group))
            await asyncio.sleep(0)
            raise LookupError

    with pytest.raises(LookupError):
        await fail()
    await asyncio.wait(spawned)
    assert spawned[0].cancelled()
    assert not ran
