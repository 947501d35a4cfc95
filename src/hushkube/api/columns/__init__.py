"""The Tables of the built-in kinds, with upstream's columns."""

from typing import Any

from hushkube.api.columns import cluster, core, pods, workloads
from hushkube.api.columns.table import NAME_AND_TIME, TABLES, Table
from hushkube.api.kinds import Kind

__all__ = ["cluster", "core", "pods", "table_of", "workloads"]


def table_of(kind: Kind[Any]) -> Table:
    return TABLES.get(kind, NAME_AND_TIME)
