"""Node agents inside the test's own loop, and pods to run on them."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from hushkube.api.kinds import EVENTS, NODES, PODS, SERVICE_ACCOUNTS
from hushkube.api.objects import has_condition, is_finished
from hushkube.api.status import AlreadyExists, ApiError, NotFound
from hushkube.api.strategy import PatchType
from hushkube.base.tasks import task_group
from hushkube.link.messages import Channel, Exec, Logs
from hushkube.node.launch import NodeSettings, Uplink, run_node
from tests.rigs.cluster import ROOT_CA, running_cluster
from tests.rigs.waiting import eventually
from tests.rigs.wire import Wire

NODE = "node"
SERVER = "https://127.0.0.1:6443"
PATIENCE = 45.0
"""Real containers start slowly on a busy machine."""
POLITE = "trap 'exit 0' TERM; echo started; while :; do sleep 0.05; done"


def container(script=POLITE, name="main", **fields):
    return {"name": name, "image": "none", "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", script], **fields}


def hollow(**script):
    """The annotations that steer a hollow pod. `exit_code__init=1` is for the container named init."""
    keys = {name: name.replace("__", ".").replace("_", "-") for name in script}
    return {f"hollow.hushkube.io/{keys[name]}": str(value) for name, value in script.items()}


def is_ready(obj):
    return has_condition(obj, "Ready")


def main(pod):
    return pod["status"]["containerStatuses"][0]


def outcome(pod):
    return pod["status"]["phase"], main(pod)["state"]["terminated"]["exitCode"]


def waiting_reason(pod):
    return main(pod)["state"]["waiting"]["reason"]


def uplink_of(cluster, dialer=None):
    return Uplink(cluster.new_client("kubelet"), dialer or cluster.dialer, cluster.env, SERVER, ROOT_CA)


class Agent:
    """An agent that can be stopped, killed and started again."""

    def __init__(self, tasks, uplink, folder, **settings):
        self._tasks = tasks
        self.uplink = uplink
        self.folder = folder
        self._settings = settings
        self._task = None

    def start(self, **settings):
        self._stop = asyncio.Event()
        settings = NodeSettings(**{"name": NODE, "data_dir": self.folder, **self._settings, **settings})
        self._task = self._tasks.create_task(run_node(settings, self.uplink, self._stop, self._started))

    def _started(self, node_agent):
        self.node_agent = node_agent

    async def stop(self):
        self._stop.set()
        await self._task

    async def cancel(self):
        """With `keep_pods`, this is what SIGKILL does. Without, it is a second Ctrl-C."""
        self._task.cancel()
        await asyncio.wait([self._task])


class Pods:
    """The pods of the default namespace, bound to one node."""

    def __init__(self, cluster, node=NODE):
        self.cluster = cluster
        self.client = cluster.client
        self.node = node

    async def run(self, name, *containers, annotations=None, metadata=None, **spec):
        metadata = {"namespace": "default", "name": name, "annotations": annotations or {}, **(metadata or {})}
        spec = {"nodeName": self.node, "containers": list(containers or [container()]), **spec}
        return await self.client.create(PODS, {"metadata": metadata, "spec": spec})

    async def finish(self, name, *containers, **fields):
        await self.run(name, *containers, restartPolicy="Never", **fields)
        return await self.until(name, is_finished)

    async def bind(self, name):
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": self.node}}
        await self.client.post(PODS, "default", name, "binding", binding)

    async def get(self, name):
        return await self.client.get(PODS, "default", name)

    async def all(self):
        return await self.client.list(PODS)

    async def until(self, name, test=is_ready, within=PATIENCE):
        async def look():
            pod = await self.get(name)
            with suppress(LookupError):
                if test(pod):
                    return pod
            raise AssertionError(pod["status"])

        return await eventually(look, within)

    async def delete(self, name, grace=None):
        await self.client.delete(PODS, "default", name, {} if grace is None else {"gracePeriodSeconds": grace})

    async def gone(self, name, within=PATIENCE):
        async def look():
            try:
                await self.get(name)
            except NotFound:
                return True

        await eventually(look, within)

    async def patch(self, name, patch, subresource=""):
        return await self.client.patch(PODS, "default", name, patch, how=PatchType.STRATEGIC, subresource=subresource)

    async def annotate(self, name, **script):
        await self.patch(name, {"metadata": {"annotations": hollow(**script)}})

    async def events(self, reason):
        return [event for event in await self.client.list(EVENTS) if event["reason"] == reason]

    async def history(self):
        """A list that grows by each later version of each pod."""
        seen = []
        informer = await self.cluster.new_client("history").informer(PODS)
        informer.subscribe(lambda old, new: seen.append(new) if new else None)
        return seen

    @asynccontextmanager
    async def stream(self, name, request):
        async with self.cluster.plane.hub.open_stream(await self.get(name), request) as stream:
            yield stream

    async def read(self, name, request, *frames):
        """What comes on stdout and stderr, and the final Status."""
        async with self.stream(name, request) as stream:
            for frame in frames:
                await stream.send(frame)
            return await read_to_end(stream)


async def read_to_end(stream):
    got = {Channel.STDOUT: b"", Channel.STDERR: b""}
    while (frame := await stream.receive())[0] != Channel.STATUS:
        got[frame[0]] += frame[1:]
    return got[Channel.STDOUT].decode(), got[Channel.STDERR].decode(), msgspec.json.decode(frame[1:])


async def make_default_account(cluster):
    with suppress(AlreadyExists):
        await cluster.client.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": "default", "name": "default"}})


async def node_is_ready(cluster, name=NODE):
    with suppress(ApiError):
        return is_ready(await cluster.client.get(NODES, "", name))


@asynccontextmanager
async def running_node(folder, runtime="hollow", *, controllers="", cluster_settings=None, **settings):
    """A cluster with one node. The Pods have its `agent`, and the `wire` to the server."""
    async with running_cluster(controllers, **(cluster_settings or {})) as cluster, task_group() as tasks:
        await make_default_account(cluster)
        wire = Wire(cluster.dialer, cluster.env)
        agent = Agent(tasks, uplink_of(cluster, wire), folder / "data", runtime=runtime, **settings)
        agent.start()
        await eventually(lambda: node_is_ready(cluster), 60)
        pods = Pods(cluster)
        pods.agent = agent
        pods.wire = wire
        try:
            yield pods
        finally:
            await agent.cancel()
            if settings.get("keep_pods") and runtime == "process":
                with suppress(RuntimeError):  # the test has failed, and its task group is closing
                    agent.start(keep_pods=False)
                    await agent.stop()


async def logs(pods, name, container="main", **options):
    out, _, status = await pods.read(name, Logs(container, **options))
    assert status["status"] == "Success", status
    return out


async def started(pods, name):
    """The pod, once its script has said that its signal handlers are in place."""
    await pods.until(name, lambda pod: "running" in main(pod)["state"])

    async def has_said_so():
        return "started" in await logs(pods, name)

    await eventually(has_said_so)
    return await pods.get(name)


async def shell(pods, name, script):
    """What a script prints when it is run in the pod's main container."""
    out, errors, status = await pods.read(name, Exec("main", ["sh", "-c", script]))
    assert status["status"] == "Success", errors
    return out


def processes(marker):
    """The IDs of the processes that have `marker` in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if marker.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def shared_folder(folder):
    """The fields of a container and of its pod that show a folder of the host at /shared."""
    folder.mkdir(exist_ok=True)
    volumes = [{"name": "shared", "hostPath": {"path": str(folder)}}]
    return {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}, {"volumes": volumes}
