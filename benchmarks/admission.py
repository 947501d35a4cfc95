"""What a policy that matches every pod, and Pod Security, add to the CPU time of creating a pod.

Usage: python -m benchmarks.admission

The pods go straight to the registry of a cluster in memory. That is the cheapest way to create one, with no HTTP, TLS
or disk, and so the one in which admission weighs most.
"""

import asyncio
import gc
import statistics
import time

from benchmarks.figures import spread
from hushkube.api import kinds as k
from hushkube.base.env import Env
from hushkube.cluster import Keys, PlaneSettings, control_plane
from hushkube.registry.local import local_client
from hushkube.store.memory import MemoryLog
from tests.rigs.cluster import signing_key
from tests.rigs.policies import BINDINGS, POLICIES, binding, policy, rule

PODS = 300
ROUNDS = 15
IMAGES = "object.spec.containers.all(each, each.image.startsWith('shop/'))"
TYPICAL = policy(
    "a",
    IMAGES,
    "has(object.metadata.labels) && 'app' in object.metadata.labels",
    "variables.contexts.all(each, each.?runAsNonRoot.orValue(false))",
    on=rule("pods"),
    matchConditions=[{"name": "users", "expression": "!('system:nodes' in request.userInfo.groups)"}],
    variables=[{"name": "contexts", "expression": "object.spec.containers.map(each, each.securityContext)"}],
)
RESTRICTED = {"metadata": {"name": "default", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
CASES = {
    "nothing": [],
    "a policy with one validation": [(POLICIES, policy("a", IMAGES, on=rule("pods"))), (BINDINGS, binding("a"))],
    "a policy with a condition, a variable and three validations": [(POLICIES, TYPICAL), (BINDINGS, binding("a"))],
    "the restricted standard": [(k.NAMESPACES, RESTRICTED)],
}


def pod(name: str) -> dict:
    context = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    context["seccompProfile"] = {"type": "RuntimeDefault"}
    container = {"name": "app", "image": "shop/web:1", "securityContext": context}
    return {"metadata": {"name": name, "labels": {"app": "web"}}, "spec": {"containers": [container]}}


async def seconds_for_a_pod(objects: list) -> float:
    settings = PlaneSettings(controllers=frozenset())
    async with control_plane(MemoryLog(), Keys("token", signing_key), settings, Env()) as plane:
        with local_client(plane.registry, "benchmark") as client:
            for kind, obj in objects:
                await (client.update if kind == k.NAMESPACES else client.create)(kind, obj)
            await client.create(k.PODS, pod("first"))
            gc.collect()
            began = time.process_time()
            for number in range(PODS):
                await client.create(k.PODS, pod(f"web-{number}"))
            return (time.process_time() - began) / PODS


async def main() -> None:
    gc.disable()
    rounds = [{name: await seconds_for_a_pod(objects) for name, objects in CASES.items()} for _ in range(ROUNDS)]
    for name in CASES:
        ratios = [each[name] / each["nothing"] for each in rounds]
        micros = 1e6 * statistics.median(each[name] for each in rounds)
        print(f"{name}: {micros:.0f} µs, {spread(ratios)}")


if __name__ == "__main__":
    asyncio.run(main())
