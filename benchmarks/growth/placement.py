"""The scheduler, and the controllers that look after nodes and devices."""

from benchmarks.growth.scene import case
from hushkube.api import kinds as k
from hushkube.api.objects import is_deleting, key_of
from tests.rigs import devices
from tests.rigs.bodies import named
from tests.rigs.workloads import HOSTNAME, node, pod, pod_rule, spread, template, workload


async def _place(scene, size, **fields):
    nodes = await scene.add_nodes(size)
    await scene.create(k.REPLICA_SETS, workload(size, template(**fields)))
    await scene.until_bound(size)
    return nodes


@case("scheduler/spread", "scheduler")
async def spreading(scene, size):
    """N replicas spread over the zones and names of N nodes."""
    await _place(scene, size, topologySpreadConstraints=spread() + spread(HOSTNAME))


@case("scheduler/anti-affinity", "scheduler")
async def anti_affinity(scene, size):
    """N replicas avoid each other on N nodes."""
    await _place(scene, size, affinity=pod_rule("podAntiAffinity"))


@case("scheduler/pending", "scheduler")
async def pending(scene, size):
    """N replicas wait, and each of N new nodes has room for one."""
    await scene.create(k.REPLICA_SETS, workload(size, template(cpu="40")))
    await scene.add_nodes(size)
    await scene.until_bound(size)


@case("scheduler/unschedulable-bystanders", "scheduler")
async def bystanders(scene, size):
    """N pods of different shapes fit none of 10 nodes, while N others are placed."""
    await scene.add_nodes(10)
    await scene.create(k.PODS, *(pod(f"large{n}", cpu=str(100 + n)) for n in range(size)))
    await scene.create(k.PODS, *(pod(f"p{n}") for n in range(size)))
    await scene.until_bound(size)


@case("scheduler/preemption", "scheduler", size=200)
async def preemption(scene, size):
    """On each of N nodes, a pod takes the place of another. N is above the 100 nodes that one attempt compares."""
    await scene.add_nodes(size)
    await scene.create(k.PRIORITY_CLASSES, {**named("high", ""), "value": 10})
    await scene.create(k.PODS, *(pod(f"low{n}", cpu="40", terminationGracePeriodSeconds=0) for n in range(size)))
    await scene.create(k.PODS, *(pod(f"p{n}", cpu="40", priorityClassName="high") for n in range(size)))
    await scene.until_count(k.PODS, size, lambda each: "nodeName" in each["spec"] and each["spec"]["priority"])


@case("resource-claim/pods", "resource-claim", "scheduler", size=50)
async def resource_claims(scene, size):
    """N pods each get a device by a template, on N/2 nodes, and are deleted."""
    nodes = await scene.add_nodes(size // 2)
    await scene.create(k.DEVICE_CLASSES, devices.device_class())
    await scene.create(k.RESOURCE_SLICES, *(devices.resource_slice(key_of(each)[1], devices.gpus(3)) for each in nodes))
    await scene.create(k.RESOURCE_CLAIM_TEMPLATES, devices.claim_template("gpu"))
    pods = await scene.create(k.PODS, *(pod(f"p{n}", resourceClaims=devices.from_template()) for n in range(size)))
    await scene.until_bound(size)
    await scene.delete(k.PODS, *pods, gracePeriodSeconds=0)
    await scene.until_count(k.RESOURCE_CLAIMS, 0)


async def _one_pod_on_each(scene, size):
    nodes = await scene.add_nodes(size)
    await scene.create(k.PODS, *(pod(f"p{n}", nodeName=f"n{n}") for n in range(size)))
    return nodes


@case("nodelifecycle/silent-nodes", "nodelifecycle", node_grace_seconds=50)
async def silent_nodes(scene, size):
    """N nodes with a pod each fall silent."""
    await _one_pod_on_each(scene, size)
    await scene.until_count(k.NODES, size, lambda each: each["spec"].get("taints"))


@case("taint-eviction/nodes", "taint-eviction")
async def tainted_nodes(scene, size):
    """N nodes with a pod each are tainted."""
    for each in await _one_pod_on_each(scene, size):
        await scene.patch(k.NODES, key_of(each)[1], {"spec": {"taints": [{"key": "away", "effect": "NoExecute"}]}})
    await scene.until_count(k.PODS, size, is_deleting)


@case("podgc/deleted-nodes", "podgc")
async def deleted_nodes(scene, size):
    """N nodes with a pod each are deleted."""
    await scene.delete(k.NODES, *await _one_pod_on_each(scene, size))
    await scene.until_count(k.PODS, 0)


@case("podgc/finished-pods", "podgc", finished_pod_threshold=1)
async def finished_pods(scene, size):
    """N pods finish, where only one finished pod is kept."""
    await scene.create(k.NODES, node("n0"))
    for each in await scene.create(k.PODS, *(pod(f"p{n}", nodeName="n0") for n in range(size))):
        await scene.patch(k.PODS, key_of(each)[1], {"status": {"phase": "Succeeded"}}, "status")
    await scene.until_count(k.PODS, 1)


@case("scheduler/affinity-owners", "scheduler", size=50)
async def affinity_owners(scene, size):
    """On 10 nodes, each of N ReplicaSets keeps its own two pods apart."""
    await scene.add_nodes(10)
    pods = (template(f"w{n}", affinity=pod_rule("podAntiAffinity", f"w{n}")) for n in range(size))
    await scene.create(k.REPLICA_SETS, *(workload(2, each, f"w{n}") for n, each in enumerate(pods)))
    await scene.until_bound(2 * size)
