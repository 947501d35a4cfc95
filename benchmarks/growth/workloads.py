"""The controllers that own or count pods, by the number of owners and by the pods of one."""

from benchmarks.growth.scene import case
from hushkube.api import kinds as k
from hushkube.api.objects import dig, has_condition, key_of
from tests.rigs.bodies import named
from tests.rigs.workloads import HOSTNAME, image_of, is_serving, job, template, workload

BRIEF = {"run-time": "0s"}


async def start(scene, kind, pods, *bodies):
    made = await scene.create(kind, *bodies)
    await scene.until_ready(pods)
    return made


async def roll(scene, kind, pods):
    await scene.patch(kind, "web", {"spec": {"template": template(image="shop:2")}})
    await scene.until_count(k.PODS, pods, lambda pod: is_serving(pod) and image_of(pod) == "shop:2")


async def remove(scene, kind, owners):
    await scene.delete(kind, *owners, propagationPolicy="Background")
    await scene.until_count(k.PODS, 0)


def one_pod_each(size):
    return [workload(1, name=f"w{n}") for n in range(size)]


@case("deployment/owners", "deployment", "replicaset", size=50, hollow=True)
async def deployments(scene, size):
    """N Deployments of one pod come and go."""
    await remove(scene, k.DEPLOYMENTS, await start(scene, k.DEPLOYMENTS, size, *one_pod_each(size)))


@case("deployment/rollout", "deployment", size=50, hollow=True)
async def rollout(scene, size):
    """A Deployment of N pods is rolled out."""
    await start(scene, k.DEPLOYMENTS, size, workload(size))
    await roll(scene, k.DEPLOYMENTS, size)


@case("deployment/rollout-by-one", "deployment", "replicaset", size=50, hollow=True)
async def rollout_by_one(scene, size):
    """The same, one pod at a time."""
    await start(
        scene, k.DEPLOYMENTS, size, workload(size, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
    )
    await roll(scene, k.DEPLOYMENTS, size)


@case("replicaset/adoption", "replicaset", "garbagecollector", size=50, hollow=True)
async def adoption(scene, size):
    """A ReplicaSet orphans its N pods, and another adopts them."""
    await scene.delete(
        k.REPLICA_SETS, *await start(scene, k.REPLICA_SETS, size, workload(size)), propagationPolicy="Orphan"
    )
    await scene.until_count(k.REPLICA_SETS, 0)
    await scene.create(k.REPLICA_SETS, workload(size))
    await scene.until_count(k.PODS, size, lambda pod: "ownerReferences" in pod["metadata"])


@case("replicationcontroller/pods", "replicationcontroller", size=50, hollow=True)
async def replication_controller(scene, size):
    """A ReplicationController of N pods comes and goes."""
    body = {**named("web"), "spec": {"replicas": size, "template": template()}}
    await remove(scene, k.REPLICATION_CONTROLLERS, await start(scene, k.REPLICATION_CONTROLLERS, size, body))


@case("statefulset/owners", "statefulset", size=50, hollow=True)
async def stateful_sets(scene, size):
    """N StatefulSets of one pod come and go."""
    await remove(scene, k.STATEFUL_SETS, await start(scene, k.STATEFUL_SETS, size, *one_pod_each(size)))


@case("statefulset/in-order", "statefulset", hollow=True)
async def in_order(scene, size):
    """A StatefulSet starts N pods in order, replaces them, and stops them."""
    await start(scene, k.STATEFUL_SETS, size, workload(size))
    await roll(scene, k.STATEFUL_SETS, size)
    await scene.patch(k.STATEFUL_SETS, "web", {"spec": {"replicas": 0}})
    await scene.until_count(k.PODS, 0)


@case("daemonset/nodes", "daemonset", "nodelifecycle")
async def daemon_set(scene, size):
    """N nodes join a cluster that has a DaemonSet."""
    await scene.create(k.DAEMON_SETS, workload())
    await scene.add_nodes(size)
    await scene.until_bound(size)


@case("daemonset/owners", "daemonset", size=50)
async def daemon_sets(scene, size):
    """N DaemonSets have a pod each, on one of 10 nodes."""
    await scene.add_nodes(10)
    pods = (template(f"w{n}", nodeSelector={HOSTNAME: f"n{n % 10}"}) for n in range(size))
    await scene.create(k.DAEMON_SETS, *(workload(pods=each, name=f"w{n}") for n, each in enumerate(pods)))
    await scene.until_bound(size)


async def _complete(scene, body):
    await scene.create(k.JOBS, body)
    await scene.until(lambda: has_condition(scene.get(k.JOBS, "work"), "Complete"))


@case("job/parallel", "job", size=50, hollow=True)
async def parallel_job(scene, size):
    """A Job runs N pods at once."""
    await _complete(scene, job(hollow=BRIEF, completions=size, parallelism=size))


@case("job/indexed-by-one", "job", size=50, hollow=True)
async def indexed_job(scene, size):
    """An indexed Job runs N pods, one after the other."""
    await _complete(scene, job(hollow=BRIEF, completions=size, completionMode="Indexed"))


@case("job/owners", "job", "ttl-after-finished", size=50, hollow=True)
async def expiring_jobs(scene, size):
    """N Jobs finish and expire."""
    await scene.create(k.JOBS, *(job(f"w{n}", BRIEF, ttlSecondsAfterFinished=1) for n in range(size)))
    await scene.until_count(k.JOBS, 0)


@case("cronjob/owners", "cronjob", size=50, hollow=True)
async def cron_jobs(scene, size):
    """N CronJobs run once."""
    spec = {"schedule": "5 * * * *", "jobTemplate": {"spec": job(hollow=BRIEF)["spec"]}}
    await scene.create(k.CRON_JOBS, *({**named(f"w{n}"), "spec": spec} for n in range(size)))
    await scene.until_count(k.CRON_JOBS, size, lambda each: dig(each, "status", "lastSuccessfulTime"))


def autoscaler(name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return {**named(name), "spec": {"scaleTargetRef": target, "maxReplicas": 1}}


@case("horizontalpodautoscaling/owners", "horizontalpodautoscaling", size=50, hollow=True)
async def autoscalers(scene, size):
    """N Deployments of one namespace have an autoscaler each, until all have measured their pods."""
    bodies = (workload(1, template(f"w{n}", cpu="10m"), f"w{n}") for n in range(size))
    await start(scene, k.DEPLOYMENTS, size, *bodies)
    await scene.create(k.HORIZONTAL_POD_AUTOSCALERS, *(autoscaler(f"w{n}") for n in range(size)))
    await scene.until_count(k.HORIZONTAL_POD_AUTOSCALERS, size, lambda each: has_condition(each, "ScalingActive"))


def budget(name, **spec):
    return {**named(name), "spec": {"selector": {"matchLabels": {"app": name}}, **spec}}


async def _evict_all(scene):
    for pod in scene.all(k.PODS):
        await scene.client.post(k.PODS, *key_of(pod), "eviction", named(key_of(pod)[1]))
        await scene.rest()


@case("disruption/budgets", "disruption", size=50, hollow=True)
async def budgets(scene, size):
    """N Deployments of one namespace have a budget each, and each one's pod is evicted."""
    await scene.create(k.POD_DISRUPTION_BUDGETS, *(budget(f"w{n}", maxUnavailable=1) for n in range(size)))
    await start(scene, k.DEPLOYMENTS, size, *one_pod_each(size))
    await _evict_all(scene)


@case("disruption/pods", "disruption", size=50, hollow=True)
async def one_budget(scene, size):
    """The N pods of one budget are evicted."""
    await scene.create(k.POD_DISRUPTION_BUDGETS, budget("web", maxUnavailable="100%"))
    await start(scene, k.DEPLOYMENTS, size, workload(size))
    await _evict_all(scene)


@case("replicaset/own-configuration", "replicaset", size=50, hollow=True)
async def own_configuration(scene, size):
    """N pods have a ServiceAccount, a ConfigMap and a Secret each, which then change."""
    for n in range(size):
        name = f"w{n}"
        for kind in (k.SERVICE_ACCOUNTS, k.CONFIG_MAPS, k.SECRETS):
            await scene.create(kind, named(name))
        volumes = [{"name": "a", "configMap": {"name": name}}, {"name": "b", "secret": {"secretName": name}}]
        await scene.create(k.REPLICA_SETS, workload(1, template(name, serviceAccountName=name, volumes=volumes), name))
    await scene.until_ready(size)
    for n in range(size):
        await scene.patch(k.CONFIG_MAPS, f"w{n}", {"data": {"mode": "fast"}})


@case("daemonset/rollout", "daemonset", size=50)
async def daemon_rollout(scene, size):
    """A DaemonSet on N nodes is rolled out, one node at a time."""
    ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    bound = []
    scene.registry.store[k.PODS].listen(
        lambda event: event.new and "nodeName" in event.new["spec"] and bound.append(event.new)
    )

    async def start_all():
        while bound:
            if not has_condition(pod := bound.pop(), "Ready") and scene.get(k.PODS, key_of(pod)[1]):
                await scene.patch(k.PODS, key_of(pod)[1], ready, "status")

    await scene.add_nodes(size)
    await scene.create(k.DAEMON_SETS, workload(pods=template(terminationGracePeriodSeconds=0)))
    await start_all()
    await scene.patch(k.DAEMON_SETS, "web", {"spec": {"template": template(image="shop:2")}})
    await start_all()
    await scene.until_count(k.PODS, size, lambda pod: is_serving(pod) and image_of(pod) == "shop:2")


@case("job/failures", "job", size=50, hollow=True)
async def failing_job(scene, size):
    """Each of a Job's N indexes fails, ten at a time."""
    indexes = {"completions": size, "completionMode": "Indexed", "backoffLimitPerIndex": 0}
    await scene.create(k.JOBS, job(hollow={**BRIEF, "exit-code": 1}, parallelism=10, **indexes))
    await scene.until(lambda: has_condition(scene.get(k.JOBS, "work"), "Failed"))
