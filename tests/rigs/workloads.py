"""Workloads to give the controllers, and a namespace in which to watch what they make of them."""

import asyncio
from contextlib import asynccontextmanager

from hushkube.api import kinds
from hushkube.api.kinds import NAMESPACES, NODES, PODS
from hushkube.api.objects import find_condition, has_condition, is_deleting, is_finished, timestamp
from hushkube.api.strategy import PatchType
from tests.rigs.cluster import running_cluster

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def template(app="web", image="shop:1", *, cpu=None, container=(), hollow=(), **spec):
    """`hollow` steers the pods on hollow nodes, as in `{"exit-code": 1}`."""
    resources = {"resources": {"requests": {"cpu": cpu}}} if cpu else {}
    metadata = {"labels": {"app": app}}
    if hollow:
        metadata["annotations"] = {f"hollow.hushkube.io/{name}": str(value) for name, value in hollow.items()}
    containers = [{"name": "app", "image": image, **resources, **dict(container)}]
    return {"metadata": metadata, "spec": {"containers": containers, **spec}}


def pod(name, app="web", **fields):
    body = template(app, **fields)
    return {**body, "metadata": {**body["metadata"], "name": name}}


def workload(replicas=None, pods=None, name="web", **spec):
    pods = pods or template(name)
    spec |= {"selector": {"matchLabels": pods["metadata"]["labels"]}, "template": pods}
    return {"metadata": {"name": name}, "spec": spec if replicas is None else {**spec, "replicas": replicas}}


def job(name="work", hollow=(), restart="Never", **spec):
    return {
        "metadata": {"name": name},
        "spec": {"template": template(name, hollow=hollow, restartPolicy=restart), **spec},
    }


def claim(name, size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return {"metadata": {"name": name}, "spec": spec}


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def node(name, cpu="4", labels=(), pods="110", **spec):
    room = {"cpu": cpu, "memory": "8Gi", "pods": pods}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": name, "labels": {HOSTNAME: name, **dict(labels)}}, "spec": spec, "status": status}


def pod_rule(side, app="web", key=HOSTNAME, **term):
    return {side: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **term}]}}


def spread(key=ZONE, when="DoNotSchedule", **more):
    selector = {"matchLabels": {"app": "web"}}
    return [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": selector, **more}]


def names(objects):
    return sorted(obj["metadata"]["name"] for obj in objects)


def owners(obj):
    return [(each["kind"], each["name"]) for each in obj["metadata"].get("ownerReferences", ())]


def said(obj, kind):
    """A condition's status and reason."""
    condition = find_condition(obj, kind)
    return condition and (condition["status"], condition.get("reason"))


def is_active(pod):
    return not is_deleting(pod) and not is_finished(pod)


def is_serving(pod):
    return is_active(pod) and has_condition(pod, "Ready")


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


class Shop:
    """One namespace, for tests on virtual time. Each write returns when all that follows at once has happened."""

    def __init__(self, cluster, namespace="shop"):
        self.cluster = cluster
        self.client = cluster.client
        self.namespace = namespace

    async def wait(self, seconds=0.1):
        await asyncio.sleep(seconds)

    def all(self, kind):
        return list(self._stored(kind).values())

    def get(self, kind, name):
        return self._stored(kind).get(name)

    def status(self, kind, name):
        return self.get(kind, name)["status"]

    def events(self, reason=None):
        stored = self.cluster.registry.store[kinds.EVENTS].objects
        return [event for named in stored.values() for event in named.values() if reason in (None, event["reason"])]

    def placement(self):
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in self.all(PODS)}

    async def create(self, kind, body):
        where = {"namespace": self.namespace} if kind.namespaced else {}
        made = await self.client.create(kind, {**body, "metadata": {**body["metadata"], **where}})
        await self.wait()
        return made

    async def patch(self, kind, name, patch, subresource="", how=PatchType.MERGE):
        await self.client.patch(kind, self.namespace, name, patch, how=how, subresource=subresource)
        await self.wait()

    async def set(self, kind, name, **spec):
        await self.patch(kind, name, {"spec": spec})

    async def delete(self, kind, name, **options):
        await self.client.delete(kind, self.namespace, name, options)
        await self.wait()

    async def add_nodes(self, *nodes):
        for each in nodes:
            await self.create(NODES, each)

    async def report(self, name, phase="Running", ready=None, **status):
        """Write a pod's status, as its node would."""
        ready = phase == "Running" if ready is None else ready
        condition = {
            "type": "Ready",
            "status": str(ready),
            "lastTransitionTime": timestamp(self.cluster.env.clock.now()),
        }
        patch = {"status": {"phase": phase, "conditions": [condition], **status}}
        await self.patch(PODS, name, patch, "status", PatchType.STRATEGIC)

    async def start_pods(self):
        for name in names(each for each in self.all(PODS) if is_active(each) and not is_serving(each)):
            await self.report(name)

    def watch(self, kind, measure):
        """A list that grows by `measure(objects)` at each change, until the control plane restarts."""
        seen = []
        self.cluster.registry.store[kind].listen(lambda _: seen.append(measure(self.all(kind))))
        return seen

    def arrivals(self, kind):
        """A list that grows by each new object."""
        seen = []
        self.cluster.registry.store[kind].listen(lambda event: event.old or seen.append(event.new))
        return seen

    async def is_silent(self, seconds=600):
        before = self.cluster.revision
        await self.wait(seconds)
        return self.cluster.revision == before

    def _stored(self, kind):
        return self.cluster.registry.store[kind].objects.get(self.namespace if kind.namespaced else "", {})


@asynccontextmanager
async def running_shop(controllers="*", hollow_nodes=0, **settings):
    """Nodes that a test adds itself need no heartbeats, unless it sets `node_grace_seconds`."""
    async with running_cluster(controllers, hollow_nodes, **{"node_grace_seconds": 1e9, **settings}) as cluster:
        shop = Shop(cluster)
        await shop.create(NAMESPACES, {"metadata": {"name": shop.namespace}})
        await shop.wait(1)
        yield shop
