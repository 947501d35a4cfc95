"""Every ratio of the README: the same loads on upstream and on hushkube, in rounds that alternate.

Run from the checkout: python -m benchmarks.beside_upstream [CASE...] [--rounds N]
The case `node` needs root. A ratio is the median of the rounds' own ratios, and each figure has its range.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.beside_upstream import loads, real_node
from benchmarks.beside_upstream.client import Client, connected
from benchmarks.beside_upstream.nodes import fake_nodes, hollow_nodes
from benchmarks.beside_upstream.planes import Launch, Plane, hushkube, launched, upstream
from benchmarks.figures import spread

SETTLE_SECONDS = 3

Load = Callable[[Plane, Client], Awaitable[None]]
Pairs = Iterator[tuple[str, float, float]]
"""The name of a figure, upstream's value and hushkube's."""


def measure(launch: Launch, load: Load) -> dict[str, float]:
    async def run(plane: Plane) -> None:
        async with connected(plane.cluster.kubeconfig) as client:
            await asyncio.sleep(SETTLE_SECONDS)
            await load(plane, client)

    with launched(launch) as plane:
        uvloop.run(run(plane))
        return plane.figures


def start() -> Pairs:
    """Upstream is ready when its API server is, which is before its controllers and its scheduler are."""

    def figures(launch: Launch) -> tuple[float, float]:
        began = time.monotonic()
        with launched(launch) as plane:
            time.sleep(SETTLE_SECONDS)
            return plane.ready_at - began, plane.rss_mib()

    yield from zip(("First start, s", "RSS when empty, MiB"), figures(upstream), figures(hushkube), strict=True)


def requests() -> Pairs:
    theirs = measure(upstream, loads.requests)
    ours = measure(hushkube, loads.requests)
    return ((name, theirs[name], ours[name]) for name in theirs)


def with_nodes(load: Callable[..., Awaitable[None]]) -> Pairs:
    theirs = measure(upstream, partial(load, nodes=fake_nodes))
    for sort, nodes in (("same nodes", fake_nodes), ("hollow nodes", hollow_nodes)):
        ours = measure(hushkube, partial(load, nodes=nodes))
        yield from ((f"{name}; {sort}", theirs[name], ours[name]) for name in theirs)


def node() -> Pairs:
    with tempfile.TemporaryDirectory() as folder:
        yield from ((name, theirs, ours) for name, ours, theirs in real_node.node_figures(Path(folder)))


CASES: dict[str, Callable[[], Pairs]] = {
    "start": start,
    "requests": requests,
    "pods": partial(with_nodes, loads.churn),
    "idle": partial(with_nodes, loads.idle),
    "node": node,
}


def report(case: str, rounds: int) -> None:
    pairs: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for done in range(rounds):
        print(f"{case}: round {done + 1} of {rounds}", file=sys.stderr)
        for name, theirs, ours in CASES[case]():
            pairs[name].append((theirs, ours))
    for name, values in pairs.items():
        columns = *zip(*values, strict=True), [ours / theirs for theirs, ours in values]
        print(f"| {name} | {' | '.join(map(spread, columns))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not set(options.cases) <= CASES.keys():
        parser.error(f"the cases are {', '.join(CASES)}")
    print("| Measure | Upstream | hushkube | Ratio |\n| --- | --- | --- | --- |", flush=True)
    for case in options.cases or CASES:
        report(case, options.rounds)


if __name__ == "__main__":
    main()
