"""The instructions that the server runs for a get, a create, a patch and a pod's start, as callgrind counts them.

Run from the checkout, with valgrind installed: python -m benchmarks.instructions [--save]

Counts hardly depend on what else the machine does, so a regression shows here that the noise of times would hide. They
are compared with those in instructions.json, and the status is 3 if one has grown. Counts differ between builds of
Python, so on another machine first run this with --save on the commit to compare with.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import uvloop

from benchmarks.beside_upstream import loads
from benchmarks.beside_upstream.client import connected
from benchmarks.beside_upstream.nodes import hollow_nodes
from benchmarks.beside_upstream.planes import Plane, launched
from tests.rigs.process import Hushkube

SAVED = Path(__file__).with_suffix(".json")
TOLERANCE = 1.05
REQUESTS = 400
NODES = 10
PODS = 400


class CountedPlane(Plane):
    """A server under callgrind, whose figures are thousands of instructions. The kernel's are not counted."""

    is_warm = False

    @asynccontextmanager
    async def charged(self, figure: str, count: int, tail: float = 0) -> AsyncIterator[None]:
        if not self.is_warm:
            yield
            return
        self._tell("instrumentation on")
        yield
        self._tell("dump")
        self._tell("instrumentation off")
        (dump,) = self.cluster.folder.parent.glob("counts.*")
        (total,) = re.findall(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)
        dump.unlink()
        self.figures[figure] = round(int(total) / count / 1000)

    def _tell(self, command: str) -> None:
        subprocess.run(["vgdb", f"--pid={self.pids[0]}", *command.split()], check=True, capture_output=True)


def under_callgrind(folder: Path) -> Iterator[Plane]:
    cluster = Hushkube(folder, "--beat", "300s", "--silence", "900s")
    output = f"--callgrind-out-file={folder.parent / 'counts'}"
    cluster.argv[:0] = "valgrind", "--tool=callgrind", "--instr-atstart=no", output
    with cluster:
        yield CountedPlane(cluster, [cluster.popen.pid])


async def count(plane: CountedPlane) -> None:
    """Each load is run twice, so that no import and no handshake is counted."""
    async with connected(plane.cluster.kubeconfig) as client:
        for plane.is_warm in (False, True):
            await loads.single_requests(plane, client, REQUESTS)
            await client.fetch("DELETE", loads.PODS)
            await loads.churn(plane, client, hollow_nodes, NODES, PODS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="keep these counts as the ones to compare with")
    options = parser.parse_args()
    os.environ["PYTHONHASHSEED"] = "0"
    with launched(under_callgrind) as plane:
        uvloop.run(count(plane))
    counts = {name: value for name, value in plane.figures.items() if not name.startswith("RSS")}
    if options.save:
        SAVED.write_text(json.dumps(counts, indent=2) + "\n")
    saved = json.loads(SAVED.read_text())
    for name, thousands in counts.items():
        print(f"{name}: {thousands:,} thousand instructions, {thousands / saved[name]:.2f} of the saved count")
    return 3 if any(counts[name] > TOLERANCE * saved[name] for name in counts) else 0


if __name__ == "__main__":
    sys.exit(main())
