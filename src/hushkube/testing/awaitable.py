"""The cluster of an `async with`, whose methods leave the test's event loop free."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from hushkube.testing.cluster import Cluster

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


class AsyncCluster:
    """A running Cluster whose methods are awaited. `AsyncCluster(cluster)` wraps one that a fixture gave."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.apply = _in_thread(cluster.apply)
        self.get = _in_thread(cluster.get)
        self.list = _in_thread(cluster.list)
        self.delete = _in_thread(cluster.delete)
        self.wait_for = _in_thread(cluster.wait_for)
        self.advance = _in_thread(cluster.advance)
        self.kill_node = _in_thread(cluster.kill_node)
        self.freeze_node = _in_thread(cluster.freeze_node)
        self.revive_node = _in_thread(cluster.revive_node)
        self.crash_container = _in_thread(cluster.crash_container)
        self.fail_probe = _in_thread(cluster.fail_probe)
        self.fail_requests = _in_thread(cluster.fail_requests)
        self.drop_watches = _in_thread(cluster.drop_watches)
        self.compact = _in_thread(cluster.compact)
        self.requests = _in_thread(cluster.requests)
        self.diagnosis = _in_thread(cluster.diagnosis)

    @property
    def kubeconfig(self) -> Path:
        return self._cluster.kubeconfig

    @asynccontextmanager
    async def expect_quiet(
        self, *, seconds: float = 1, client: str | None = None, ignore: Collection[str] = ()
    ) -> AsyncIterator[None]:
        spell = self._cluster.expect_quiet(seconds=seconds, client=client, ignore=ignore)
        await _in_thread(spell.__enter__)()
        yield
        await _in_thread(spell.__exit__)(None, None, None)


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
