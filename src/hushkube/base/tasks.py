"""Tasks that live as long as a block."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A TaskGroup that raises a lone error as it is, so that callers can catch it as usual."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


@asynccontextmanager
async def background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run coroutines beside a block and cancel them when it ends. If one fails, the block fails with its error."""
    async with task_group() as group:
        tasks = [group.create_task(coroutine) for coroutine in work]
        yield
        for task in tasks:
            task.cancel()


def spawn(group: asyncio.TaskGroup, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """For a callback that may run while its group is cancelling all its tasks. The new one is then cancelled too."""
    try:
        return group.create_task(work)
    except RuntimeError:
        work.close()
    cancelled = asyncio.create_task(asyncio.sleep(0))
    cancelled.cancel()
    return cancelled


async def race(*work: Coroutine[Any, Any, object]) -> None:
    """Run coroutines until the first one ends."""
    ended = asyncio.Event()

    async def run(coroutine: Coroutine[Any, Any, object]) -> None:
        await coroutine
        ended.set()

    try:
        async with background(*map(run, work)):
            await ended.wait()
    finally:
        for coroutine in work:
            coroutine.close()  # in case its task was cancelled before it began


class TaskSet:
    """Tasks of a group that are started one by one and cancelled together."""

    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = spawn(self._group, work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def done(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
