"""A rolling update of 100 replicas on hollow nodes, beside upstream. Run `python -m benchmarks.rollout`.

Upstream's rate limits are lifted. Each cluster runs alone, with its durable store and 10 hollow nodes. The time is
from the change of template until a watch shows the Deployment complete.
"""

import statistics
import tempfile
import time
from pathlib import Path

from hushkube.api.kinds import DEPLOYMENTS, NODES, PODS
from tests.rigs.process import Hushkube, agent
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until
from tests.rigs.workloads import template, workload

REPLICAS = 100
HOLLOW_NODES = 10
TURNS = 5


def await_complete(api, written):
    since = {"resourceVersion": written["metadata"]["resourceVersion"]}
    with api.watch(DEPLOYMENTS.path("default"), **since) as events:
        for event in events:
            status = event["object"]["status"]
            counts = [status.get(name) for name in ("replicas", "updatedReplicas", "availableReplicas")]
            if status.get("observedGeneration") == written["metadata"]["generation"] and counts == [REPLICAS] * 3:
                return
    raise AssertionError("the watch ended before the rollout")


def median_rollout(cluster):
    api = cluster.api()
    times = []
    with agent(cluster, "hollow", "--nodes", HOLLOW_NODES, log=cluster.folder.with_suffix(".hollow")):
        until(lambda: [node["spec"].get("taints") for node in api.items(NODES.path())] == [None] * HOLLOW_NODES, 60)
        await_complete(api, api.create(DEPLOYMENTS.path("default"), workload(REPLICAS)))
        for turn in range(TURNS):
            until(lambda: len(api.items(PODS.path("default"))) == REPLICAS, 60, 1)
            start = time.monotonic()
            change = {"spec": {"template": template(image=f"shop:{turn + 2}")}}
            await_complete(api, api.call("PATCH", DEPLOYMENTS.path("default", "web"), change))
            times.append(time.monotonic() - start)
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        with running_upstream(Path(folder, "upstream")) as cluster:
            theirs = median_rollout(cluster)
        with Hushkube(Path(folder, "hushkube")) as cluster:
            ours = median_rollout(cluster)
    print(f"upstream {theirs:.2f} s   hushkube {ours:.2f} s   {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
