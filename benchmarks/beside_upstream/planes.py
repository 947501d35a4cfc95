"""A control plane under measurement. Its nodes and the load generator are not part of it."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.node import cpu_seconds, memory_kb
from tests.rigs.process import Hushkube, Reachable
from tests.rigs.upstream import running_upstream

TAIL_SECONDS = 1
"""What a plane does for so long after a load of writes is charged to it, so that work which is put off is not free."""


@dataclass
class Plane:
    """A running control plane, and the figures that loads have taken of it."""

    cluster: Reachable
    pids: list[int]
    ready_at: float = field(default_factory=time.monotonic)
    figures: dict[str, float] = field(default_factory=dict)

    def spent(self) -> float:
        """CPU time in milliseconds."""
        return cpu_seconds(self.pids) * 1000

    def rss_mib(self) -> float:
        return sum(memory_kb(pid, "Rss") for pid in self.pids) / 1024

    @asynccontextmanager
    async def charged(self, figure: str, count: int, tail: float = TAIL_SECONDS) -> AsyncIterator[None]:
        """Notes what each of the `count` things that the block does has cost."""
        before = self.spent()
        yield
        await asyncio.sleep(tail)
        self.figures[f"CPU for {figure}, ms"] = (self.spent() - before) / count


Launch = Callable[[Path], Iterator[Plane]]


def upstream(folder: Path) -> Iterator[Plane]:
    with running_upstream(folder) as cluster:
        yield Plane(cluster, [process.popen.pid for process in cluster.processes], cluster.ready_at)


def hushkube(folder: Path) -> Iterator[Plane]:
    with Hushkube(folder) as cluster:
        yield Plane(cluster, [cluster.popen.pid])


@contextmanager
def launched(launch: Launch) -> Iterator[Plane]:
    with tempfile.TemporaryDirectory() as folder, contextmanager(launch)(Path(folder, "plane")) as plane:
        yield plane
