"""hushkube's stand-ins for envtest beside upstream's etcd and kube-apiserver, in runs that alternate.

Usage: python -m benchmarks.envtest [FOLDER COMMAND...]

Alone, it measures the time from launch to healthy, with envtest's calls for `--help` and its polls every 100 ms.
With a command, such as a suite that `go test -c` has built, it runs that in FOLDER and measures all CPU time: the
suite's own, and that of the programs which it starts.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.figures import spread
from hushkube.envtest.assets import write_assets
from tests.rigs.envtest import ControlPlane, upstream_assets

LAUNCHES = 7
SUITE_RUNS = 3


def seconds_to_healthy(assets: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(assets, Path(folder))
        began = time.monotonic()
        with plane:
            return time.monotonic() - began


def cpu_seconds_of_suite(folder: str, command: list[str], assets: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    variables = {**os.environ, "KUBEBUILDER_ASSETS": str(assets)}
    subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return spent() - before


def compare(what: str, measure: Callable[[Path], float], runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_assets(Path(folder))
        pairs = [(measure(upstream_assets()), measure(Path(folder))) for _ in range(runs)]
    theirs, ours = map(statistics.median, zip(*pairs, strict=True))
    ratios = [own / other for other, own in pairs]
    print(f"{what}: upstream {theirs:.2f} s, hushkube {ours:.2f} s")
    print(f"ratio: {spread(ratios)}")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        compare("CPU time", partial(cpu_seconds_of_suite, sys.argv[1], sys.argv[2:]), SUITE_RUNS)
    else:
        compare("from launch to healthy", seconds_to_healthy, LAUNCHES)
