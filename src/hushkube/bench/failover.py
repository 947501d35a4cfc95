"""From a node's death to its pods Running elsewhere."""

import time

from hushkube.api.kinds import NODES
from hushkube.api.objects import Object, has_condition
from hushkube.api.wellknown import UNREACHABLE_TAINT
from hushkube.base.errors import FatalError
from hushkube.bench.results import Plot
from hushkube.bench.stage import Stage

DOOMED = "doomed"
"""The fleet of one node that is killed."""


async def failover(stage: Stage) -> None:
    plan = stage.plan
    run = stage.run
    tracker = stage.tracker
    node = f"{DOOMED}-0"
    assert stage.rig is not None
    toleration = {"key": UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute"}
    await stage.fill(tolerations=[toleration | {"tolerationSeconds": plan.toleration}])
    victims = [pod for pod in tracker.pods.values() if pod.node == node]
    if not victims:
        raise FatalError("no pod was placed on the node that is to die: ask for more --pods")

    def on_node(old: Object | None, new: Object | None) -> None:
        if new is not None and has_condition(new, "Ready", "Unknown"):
            run.figures.setdefault("unknown_s", time.monotonic() - died)

    (await stage.client.informer(NODES, fields=f"metadata.name={node}")).subscribe(on_node)
    died = time.monotonic()
    stage.rig.kill(DOOMED)
    await stage.pause("Toleration", plan.toleration)
    await stage.wait("Pods replaced", lambda: len(tracker.started) - plan.pods, len(victims))
    if sum(pod.node == node for pod in tracker.pods.values()) != len(victims):
        raise FatalError("a replacement was placed on the dead node")
    run.note("evicted_s", max(pod.deleted or died for pod in victims) - died)
    run.note("replaced_s", tracker.started[-1] - died)
    run.note("moved_pods", len(victims))
    climb = [(moment - died, count) for count, moment in enumerate(tracker.started[plan.pods :], 1)]
    run.plots.append(Plot("Pods replaced", "seconds", "pods", [(0, 0), (climb[0][0], 0), *climb]))
