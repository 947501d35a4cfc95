"""The Tables of the built-in kinds, with upstream's columns."""

from typing import Any

from hushkube.api.builtin.printers import cluster, core, pods, workloads
from hushkube.api.kinds import Kind
from hushkube.api.printers.table import NAME_AND_TIME, TABLES, Table

__all__ = ["cluster", "core", "pods", "table_of", "workloads"]


def table_of(kind: Kind[Any]) -> Table:
    return TABLES.get(kind, NAME_AND_TIME)
