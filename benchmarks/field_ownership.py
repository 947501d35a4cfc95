"""What `managedFields` costs on the status path: the same pod writes with and without it, in one run.

    python benchmarks/field_ownership.py [PODS]

Each replica is created and then gets two statuses, through the rules alone: no store, admission or HTTP.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import msgspec

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import PODS
from hushkube.api.objects import Object, timestamp
from hushkube.api.strategy import Writer

ROUNDS = 3
RULES = strategy_for(PODS)
NOW = timestamp(1_700_000_000)
METADATA = {
    "namespace": "shop",
    "labels": {"app": "web"},
    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}],
}
CONTAINER = {"name": "app", "image": "shop:1", "ports": [{"containerPort": 80}], "env": [{"name": "A", "value": "1"}]}
SPEC = {"containers": [CONTAINER], "nodeName": "n1"}
CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


def status(number: int, *, ready: bool) -> Object:
    """Freshly decoded, as it arrives from a node."""
    address = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
    container = {"name": "app", "image": "shop:1", "ready": ready, "state": {"running": {"startedAt": NOW}}}
    made = {
        "phase": "Running",
        "qosClass": "BestEffort",
        "startTime": NOW,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            {"type": kind, "status": str(ready or not kind.endswith("Ready")), "lastTransitionTime": NOW}
            for kind in CONDITIONS
        ],
        "containerStatuses": [container],
    }
    return msgspec.json.decode(msgspec.json.encode(made), type=dict)


def write(body: Object, old: Object | None, writer: Writer | None) -> Object:
    new = RULES.conform(body, old).obj
    subresource = "status" if old else ""
    new = RULES.prepare(RULES.track(new, old, writer) if writer else new, old, subresource)
    assert not RULES.validate(new, old, subresource)
    return new


def lives(count: int, *, tracked: bool) -> tuple[list[Object], dict[str, float]]:
    """The pods, and the microseconds of CPU time that each of their writes took."""
    maker, node = (Writer("controller", "", NOW), Writer("node", "status", NOW)) if tracked else (None, None)
    costs: dict[str, float] = {}

    def timed(step: str, work: Callable[[int], Object]) -> list[Object]:
        start = time.process_time()
        done = [work(number) for number in range(count)]
        costs[step] = (time.process_time() - start) / count * 1e6
        return done

    pods = timed("create", lambda n: write({"metadata": {**METADATA, "name": f"web-{n}"}, "spec": SPEC}, None, maker))
    for step, ready in (("first status", False), ("turns ready", True)):
        bodies = [{**pod, "status": status(number, ready=ready)} for number, pod in enumerate(pods)]
        pods = timed(step, lambda n, bodies=bodies, pods=pods: write(bodies[n], pods[n], node))
    return pods, costs


def bytes_per_pod(count: int, *, tracked: bool) -> float:
    tracemalloc.start()
    pods, _ = lives(count, tracked=tracked)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(pods)


def main(count: int) -> None:
    runs = [[lives(count, tracked=tracked)[1] for tracked in (False, True)] for _ in range(ROUNDS)]
    rows = {f"{step}, µs": [min(run[side][step] for run in runs) for side in (0, 1)] for step in runs[0][0]}
    rows["kept per pod, bytes"] = [bytes_per_pod(count, tracked=tracked) for tracked in (False, True)]
    print(f"{'':22}{'without':>9}{'with':>9}{'ratio':>7}")
    for name, (without, with_) in rows.items():
        print(f"{name:22}{without:9.0f}{with_:9.0f}{with_ / without:7.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
