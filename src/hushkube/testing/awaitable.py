"""The cluster of an `async with`, whose methods leave the test's event loop free."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import ParamSpec, Self, TypeVar

from hushkube.testing.cluster import Cluster
from hushkube.testing.operators import Operator

P = ParamSpec("P")
R = TypeVar("R")


def _in_thread(method: Callable[P, R]) -> Callable[P, Awaitable[R]]:
    """Each call has its own thread: in a pool, a few waits would hold up the call that they are waiting for."""

    @wraps(method)
    async def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        import asyncio  # most tests are not async, and this is slow to load
        from concurrent.futures import Future

        outcome: Future[R] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(method(*arguments, **keywords))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(outcome)

    return call


def _block_in_thread(method: Callable[P, AbstractContextManager[R]]) -> Callable[P, AbstractAsyncContextManager[R]]:
    @asynccontextmanager
    async def block(*arguments: P.args, **keywords: P.kwargs) -> AsyncIterator[R]:
        stack = ExitStack()
        entered = await _in_thread(lambda: stack.enter_context(method(*arguments, **keywords)))()
        try:
            yield entered
        except BaseException as error:
            await _in_thread(stack.__exit__)(type(error), error, error.__traceback__)
            raise
        await _in_thread(stack.close)()

    return block


class AsyncOperator:
    """An Operator whose methods are awaited."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self.user = operator.user
        self.kubeconfig = operator.kubeconfig
        self.start = _in_thread(operator.start)
        self.stop = _in_thread(operator.stop)
        self.kill = _in_thread(operator.kill)
        self.restart = _in_thread(operator.restart)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def output(self) -> str:
        return self._operator.output

    @property
    def exit_code(self) -> int | None:
        return self._operator.exit_code

    @property
    def is_busy(self) -> bool:
        return self._operator.is_busy


def _giving_async(run: Callable[P, Operator]) -> Callable[P, AsyncOperator]:
    return lambda *arguments, **keywords: AsyncOperator(run(*arguments, **keywords))


class AsyncCluster:
    """A running Cluster whose methods are awaited. `AsyncCluster(cluster)` wraps one that a fixture gave."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.apply = _in_thread(cluster.apply)
        self.patch = _in_thread(cluster.patch)
        self.patch_status = _in_thread(cluster.patch_status)
        self.get = _in_thread(cluster.get)
        self.list = _in_thread(cluster.list)
        self.delete = _in_thread(cluster.delete)
        self.wait_for = _in_thread(cluster.wait_for)
        self.events = _in_thread(cluster.events)
        self.logs = _in_thread(cluster.logs)
        self.add_nodes = _in_thread(cluster.add_nodes)
        self.remove_nodes = _in_thread(cluster.remove_nodes)
        self.now = _in_thread(cluster.now)
        self.advance = _in_thread(cluster.advance)
        self.kill_node = _in_thread(cluster.kill_node)
        self.freeze_node = _in_thread(cluster.freeze_node)
        self.revive_node = _in_thread(cluster.revive_node)
        self.crash_container = _in_thread(cluster.crash_container)
        self.fail_probe = _in_thread(cluster.fail_probe)
        self.fail_requests = _in_thread(cluster.fail_requests)
        self.drop_watches = _in_thread(cluster.drop_watches)
        self.compact = _in_thread(cluster.compact)
        self.hold_watches = _block_in_thread(cluster.hold_watches)
        self.stale_reads = _block_in_thread(cluster.stale_reads)
        self.run_operator = _in_thread(_giving_async(cluster.run_operator))
        self.kubeconfig_for = _in_thread(cluster.kubeconfig_for)
        self.local_webhooks = _in_thread(cluster.local_webhooks)
        self.record = _block_in_thread(cluster.record)
        self.snapshot = _in_thread(cluster.snapshot)
        self.expect_quiet = _block_in_thread(cluster.expect_quiet)
        self.requests = _in_thread(cluster.requests)
        self.diagnosis = _in_thread(cluster.diagnosis)

    @property
    def kubeconfig(self) -> Path:
        return self._cluster.kubeconfig


async def start(cluster: Cluster) -> AsyncCluster:
    import asyncio

    starting = asyncio.ensure_future(_in_thread(cluster.__enter__)())
    try:
        return AsyncCluster(await asyncio.shield(starting))
    except asyncio.CancelledError:  # the thread cannot be stopped, so its cluster must be
        await asyncio.wait([starting])
        await stop(cluster, None)
        raise


async def stop(cluster: Cluster, error: BaseException | None) -> None:
    await _in_thread(cluster.__exit__)(None, error, None)
