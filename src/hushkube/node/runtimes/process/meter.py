"""Measures containers by their processes, which needs no cgroup."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.node.linux.process_table import ProcessTable
from hushkube.node.runtimes.folders import run_folder
from hushkube.node.runtimes.meter import FolderMeter
from hushkube.node.runtimes.process.runs import RunRecord
from hushkube.node.sandbox.meter import ContainerUsage
from hushkube.node.sandbox.protocol import Run

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class ProcessMeter(FolderMeter):
    """The `Meter` of the process runtime."""

    async def containers(self, runs: Sequence[tuple[Pod, Run]]) -> Sequence[ContainerUsage | None]:
        folders = [run_folder(self._pods / pod["metadata"]["uid"], run) for pod, run in runs]
        return await asyncio.to_thread(_measure, folders) if folders else []


def _measure(folders: Sequence[Path]) -> list[ContainerUsage | None]:
    table = ProcessTable()
    return [_usage_of(RunRecord.load(folder), table) for folder in folders]


def _usage_of(record: RunRecord | None, table: ProcessTable) -> ContainerUsage | None:
    if record is None or record.insider.ends_within(0):
        return None
    members = table.container(record.insider.pid, confined=record.confined)
    cpu_time = sum(map(table.cpu_time, members))
    return ContainerUsage(sum(map(table.memory, members)), cpu_time, processes=len(members))
