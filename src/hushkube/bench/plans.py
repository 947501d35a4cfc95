"""What to run, and the named cases."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from hushkube.bench.results import Objective

DENSITY_OBJECTIVES = {"start_p99_ms": Objective(5000), "call_p99_ms": Objective(1000)}


class BenchPlan(NamedTuple):
    """Which scenario to run, and at what size."""

    scenario: Literal["density", "idle", "failover", "scale"]
    nodes: int
    pods: int
    objectives: Mapping[str, Objective]
    runtimes: tuple[str, ...] = ("hollow",)
    link_per_node: bool = False
    idle_seconds: float = 0
    timed_pods: int = 100
    rate: float = 20
    """Timed pods a second."""
    toleration: int = 0
    image: str = "busybox"
    small_rounds: int = 3
    """How often the scenario `scale` fills a small cluster, to compare with."""


class Preset(NamedTuple):
    """A named plan, for `bench preset`."""

    meaning: str
    plan: BenchPlan


PRESETS = {
    "steady-pods": Preset(
        "23 nodes and 1,001 pods, with nothing changing",
        BenchPlan(
            "idle",
            23,
            1001,
            {"idle_cpu_percent": Objective(0.5), "idle_writes": Objective(0)},
            link_per_node=True,
            idle_seconds=30,
        ),
    ),
    "idle-nodes": Preset(
        "500 idle nodes with a link each",
        BenchPlan(
            "idle",
            500,
            0,
            {"idle_cpu_percent": Objective(2), "refused_requests": Objective(0)},
            link_per_node=True,
            idle_seconds=30,
        ),
    ),
    "teardown": Preset(
        "silence after a density run",
        BenchPlan("density", 100, 3000, {**DENSITY_OBJECTIVES, "afterwards_traffic": Objective(0)}),
    ),
    "delete-controller": Preset(
        "deleting a controller of 100 pods, on hollow and on real nodes",
        BenchPlan("density", 2, 100, {"teardown_s": Objective(2)}, runtimes=("hollow", "process"), timed_pods=10),
    ),
    "start-latency": Preset(
        "scheduled to Running at 100 pods a second",
        BenchPlan(
            "density", 100, 1000, {**DENSITY_OBJECTIVES, "running_p99_ms": Objective(100)}, timed_pods=1000, rate=100
        ),
    ),
    "envelope": Preset(
        "5,000 nodes and 150,000 pods",
        BenchPlan(
            "density",
            5000,
            150_000,
            {
                "fill_pods_per_s": Objective(500, at_least=True),
                "rss_mib": Objective(2048),
                "idle_cpu_percent": Objective(1),
                "start_p99_ms": Objective(100),
                "longest_turn_ms": Objective(100),
            },
            idle_seconds=20,
        ),
    ),
    "million": Preset(
        "50,000 nodes and 1,000,000 pods, and a restart",
        BenchPlan(
            "scale",
            50_000,
            1_000_000,
            {
                "peak_rss_mib": Objective(4096),
                "fleet_rss_mib": Objective(4096),
                "cpu_ratio": Objective(1.3),
                "idle_cpu_percent": Objective(1),
                "idle_writes": Objective(0),
                "longest_turn_ms": Objective(100),
            },
            idle_seconds=20,
        ),
    ),
}
