"""Whether ten times the size costs at most about ten times the CPU, for every kind and every controller."""

from benchmarks.growth import cluster, definitions, kinds, placement, services, storage, workloads  # noqa: F401
from benchmarks.growth.scene import CASES

__all__ = ["CASES"]
