"""How long `hushkube explore` takes, and whether it raises false alarms, on the correct example operators.

Usage: python -m benchmarks.explore [RUNS [CLIENT [BUSY]]]

CLIENT is `kopf` or `bare`. BUSY processes spin beside it. The scenario has three steps and 12 writes.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import yaml

from benchmarks.figures import spread
from hushkube.testing import explore

EXAMPLES = Path(__file__).parents[1] / "examples/explore"
SITE = {"apiVersion": "example.test/v1", "kind": "Site", "metadata": {"name": "blog"}, "spec": {"replicas": 3}}
STEPS = [{"apply": SITE}, {"patch": "site/blog", "with": {"spec": {"replicas": 1}}}, {"delete": "site/blog"}]


def spin() -> None:
    while True:
        pass


def main(runs: str = "3", client: str = "kopf", busy: str = "0") -> None:
    os.chdir(EXAMPLES)
    os.environ["PATH"] = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    scenario = {**yaml.safe_load(Path(f"{client}.yaml").read_text()), "steps": STEPS}
    for _ in range(int(busy)):
        multiprocessing.Process(target=spin, daemon=True).start()
    explorations = []
    for _ in range(int(runs)):
        explorations.append(explore(scenario))
        print(explorations[-1], f"The load was {os.getloadavg()[0]:.1f}.", flush=True)
    times = [exploration.seconds for exploration in explorations]
    alarms = sum(bool(exploration.findings) for exploration in explorations)
    plans = len({tuple(attempt.id for attempt in exploration.attempts) for exploration in explorations})
    print(f"{spread(times)} s")
    print(f"{alarms} of {runs} explorations raised an alarm. They had {plans} different lists of IDs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
