"""Several real servers on one etcd, and the faults that they must outlast."""

import itertools
import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException

from tests.rigs.cables import Cable
from tests.rigs.etcd import running_etcd
from tests.rigs.nodes import is_ready
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until

MAPS = "/api/v1/namespaces/default/configmaps"
PODS = "/api/v1/namespaces/default/pods"
SETS = "/apis/apps/v1/namespaces/default/replicasets"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
BROKEN = (OSError, HTTPException)
FAULTS = ("leader_killed", "etcd_leader_killed", "leader_partitioned")
RARER_FAULTS = ("leader_cut_from_nodes", "leader_deaf", "leader_flapping", "leader_stalled", "all_restarted")


def start_together(stack, servers):
    for server in servers:
        stack.callback(server.stop)
    _start_all(servers)
    return servers


def _start_all(servers):
    with ThreadPoolExecutor(len(servers)) as threads:
        list(threads.map(Hushkube.start, servers))


@contextmanager
def _cut(cables, *, requests=True):
    for cable in cables:
        cable.cut(requests=requests)
    try:
        yield
    finally:
        for cable in cables:
            cable.mend()


def metric(server, name):
    """The sum of a metric's series."""
    text = server.api().request("GET", "/metrics").data.decode()
    return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def leader_of(servers):
    def sole():
        leading = [each for each in servers if each.popen.poll() is None and metric(each, "hushkube_leading")]
        return len(leading) == 1 and leading[0]

    return until(sole, 60)


def replica_set(name, replicas):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


class Site:
    """Three servers on a three-member etcd. Each has a cable to each member, and one on which nodes reach it."""

    def __init__(self, stack, folder, nodes):
        self.etcd = stack.enter_context(running_etcd(folder / "etcd", 3))
        self.servers = []
        self.cables = {}
        for number in range(3):
            inner = [stack.enter_context(Cable(member.port)) for member in self.etcd.members]
            turned = (inner * 2)[number : number + 3]
            server = Hushkube(folder / f"server-{number}", "--store", f"etcd://{','.join(c.endpoint for c in turned)}")
            self.servers.append(server)
            self.cables[server] = [stack.enter_context(Cable(server.port)), *inner]
        start_together(stack, self.servers)
        urls = [f"https://{self.cables[server][0].endpoint}" for server in self.servers]
        for number in range(3 if nodes else 0):
            flags = "--nodes", nodes, "--prefix", f"rack{number}", "--server", ",".join((urls * 2)[number : number + 3])
            stack.enter_context(agent(self.servers[0], "hollow", *flags, log=folder / f"rack-{number}.log"))
        self.healthy = list(self.servers)
        """Those that no fault is on."""
        until(lambda: sum(map(is_ready, self.api().items("/api/v1/nodes"))) == 3 * nodes, 60)

    def api(self):
        return self.healthy[0].api()

    @contextmanager
    def leader_killed(self):
        self.healthy.remove(leader := leader_of(self.servers))
        leader.kill()
        yield
        leader.start()
        self.healthy.append(leader)

    @contextmanager
    def etcd_leader_killed(self):
        (member := self.etcd.leader()).kill()
        yield
        member.start()

    @contextmanager
    def leader_partitioned(self):
        """From etcd and from the nodes."""
        self.healthy.remove(leader := leader_of(self.servers))
        with _cut(self.cables[leader]):
            yield
            assert leader.api().request("GET", "/readyz").code == leader.api().request("GET", PODS).code == 503
        self._rejoin(leader)

    @contextmanager
    def leader_cut_from_nodes(self):
        """It keeps etcd, and so goes on judging them."""
        self.healthy.remove(leader := leader_of(self.servers))
        with _cut(self.cables[leader][:1]):
            yield
        self.healthy.append(leader)

    @contextmanager
    def leader_deaf(self):
        """What it sends to etcd arrives, and no answer does."""
        self.healthy.remove(leader := leader_of(self.servers))
        with _cut(self.cables[leader][1:], requests=False):
            yield
        self._rejoin(leader)

    @contextmanager
    def leader_flapping(self):
        """It loses etcd for spells around the length at which it gives up, and at which the others give up on it."""
        self.healthy.remove(leader := leader_of(self.servers))
        for seconds in (1, 3, 4.5, 6, 8):
            with _cut(self.cables[leader][1:]):
                time.sleep(seconds)
            time.sleep(0.5)
        self._rejoin(leader)
        yield

    @contextmanager
    def leader_stalled(self):
        self.healthy.remove(leader := leader_of(self.servers))
        leader.send(signal.SIGSTOP)
        yield
        leader.send(signal.SIGCONT)
        self._rejoin(leader)

    @contextmanager
    def all_restarted(self):
        for server in self.servers:
            server.kill()
        _start_all(self.servers)
        yield

    def _rejoin(self, server):
        until(lambda: server.api().request("GET", PODS).code == 200, 60)
        self.healthy.append(server)

    def controllers_resume(self, name):
        """Wait until a new ReplicaSet has had its pod made and bound."""
        until(lambda: self.api().request("POST", SETS, replica_set(name, 1)).code in (201, 409), 60)
        until(lambda: self.api().items(PODS, labelSelector=f"app={name}")[0]["spec"]["nodeName"], 60)

    def nodes_move(self):
        """Wait until each node's Lease names a healthy server as the holder of its link."""

        def moved():
            ports = {str(server.port) for server in self.healthy}
            api = self.api()
            named = {each["metadata"]["name"]: each["metadata"].get("annotations", {}) for each in api.items(LEASES)}
            marks = [each["metadata"]["annotations"] for each in api.items(LEASES.replace("system", "node-lease"))]
            return all(
                mark["link.hushkube.io/state"] == "attached"
                and named[mark["link.hushkube.io/server"]]["hushkube.io/port"] in ports
                for mark in marks
            )

        until(moved, 60, 0.2)


class Load:
    """Writers on every server, a ReplicaSet that only grows, and a watch on pods that resumes wherever it can."""

    def __init__(self, site, pause):
        self.acknowledged = set()
        self.pod_events = []
        self.replicas = 0
        self._site = site
        self._pause = pause
        self._ending = threading.Event()
        self._numbers = itertools.count()
        self._watched = False
        self._seen = 0

    @contextmanager
    def running(self):
        api = self._site.api()
        api.create(SETS, replica_set("growing", 0))
        self._seen = int(api.get(PODS)["metadata"]["resourceVersion"])
        with ThreadPoolExecutor(5) as threads:
            watch = threads.submit(self._watch)
            writers = [threads.submit(self._grow), *(threads.submit(self._write, each) for each in self._site.servers)]
            try:
                yield self
                self._ending.set()
                for writer in writers:
                    writer.result()
                self._settle()
            finally:
                self._ending.set()
                self._watched = True
                watch.result()

    def lost_writes(self):
        stored = [{each["metadata"]["name"] for each in server.api().items(MAPS)} for server in self._site.servers]
        return self.acknowledged - set.intersection(*stored)

    def surplus_pods(self):
        """How many more pods the growing set has ever had than it asked for in the end."""
        return len({pod["metadata"]["uid"] for pod in self.pod_events if _is_growing(pod)}) - self.replicas

    def pods_gone_unready(self):
        ready = set()
        lapsed = set()
        for pod in self.pod_events:
            name = pod["metadata"]["name"]
            if is_ready(pod):
                ready.add(name)
            elif name in ready:
                lapsed.add(name)
        return lapsed

    def _settle(self):
        api = self._site.api()
        self.replicas = api.get(f"{SETS}/growing")["spec"]["replicas"]
        until(lambda: api.get(f"{SETS}/growing")["status"]["readyReplicas"] == self.replicas, 60)
        newest = max(int(pod["metadata"]["resourceVersion"]) for pod in api.items(PODS))
        until(lambda: self._seen >= newest, 60)

    def _write(self, server):
        api = server.api()
        while not self._ending.wait(self._pause):
            name = f"write-{next(self._numbers)}"
            with suppress(*BROKEN):
                code = api.request("POST", MAPS, {"metadata": {"name": name}}).code
                assert code in (201, 503), code
                if code == 201:
                    self.acknowledged.add(name)

    def _grow(self):
        for replicas in itertools.count(2, 2):
            if self._ending.wait(2 * self._pause):
                return
            with suppress(*BROKEN):
                self._site.api().request("PATCH", f"{SETS}/growing", {"spec": {"replicas": replicas}})

    def _watch(self):
        while not self._watched:
            options = {"watch": "true", "resourceVersion": self._seen, "timeoutSeconds": 1}
            with suppress(*BROKEN), self._site.api().open("GET", PODS, **options) as response:
                for event in map(json.loads, response if response.status == 200 else ()):
                    if event["type"] == "ERROR":
                        assert event["object"]["code"] == 503, event
                        break
                    self.pod_events.append(event["object"])
                    self._seen = int(event["object"]["metadata"]["resourceVersion"])
            time.sleep(0.02)


def _is_growing(pod):
    return pod["metadata"]["labels"]["app"] == "growing"


def outlast_faults(folder, nodes, pause, faults=FAULTS):
    """Returns the load, what it lost, and for each fault the seconds until controllers worked and nodes had moved."""
    with ExitStack() as stack:
        site = Site(stack, folder, nodes)
        seconds = {}
        with Load(site, pause).running() as load:
            until(lambda: sum(map(is_ready, load.pod_events)) >= 3 * nodes, 60)
            for fault in faults:
                with getattr(site, fault)():
                    began = time.monotonic()
                    site.controllers_resume(fault.replace("_", "-"))
                    resumed = time.monotonic()
                    site.nodes_move()
                    seconds[fault] = resumed - began, time.monotonic() - began
        return load, load.lost_writes(), seconds
