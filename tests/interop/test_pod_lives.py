"""The same pods, side by side on upstream's kubelet and on our runtimes, end alike and run things in the same order."""

import socketserver
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.interop.pod_lives import LIVES
from tests.rigs import joining as j
from tests.rigs.images import image_file
from tests.rigs.kubelet import IMAGE, running_kubelet
from tests.rigs.lan import HUB, own_lan
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until

pytestmark = pytest.mark.timeout(600)

CORE = "/api/v1/namespaces/default"
PATIENCE = 300
RUNTIMES = ("process", "containerd", "hollow")
ANSWERS = {
    "200": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
    "500": b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n",
    "short": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
    "hints": b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 304 Not Modified\r\n\r\n",
}


class Subject:
    """One life's pod on one node."""

    def __init__(self, api, node, life, folder, web_port):
        self.api = api
        self.node = node
        self.web_port = web_port
        self.name = f"{node}-{list(LIVES).index(life)}"
        self.folder = folder / self.name
        self.folder.mkdir()
        (self.folder / "notes").touch()
        (self.folder / "notes").chmod(0o666)
        self.found = None
        self.events = []
        self._steps = LIVES[life].steps(self)
        self._awaited = next(self._steps)

    @property
    def notes(self):
        return (self.folder / "notes").read_text(errors="replace").splitlines()

    @property
    def is_done(self):
        return self._awaited is None

    def advance(self, pods, events):
        self.found = pods[self.name]
        self.events = [event for event in events if event["involvedObject"]["name"] == self.name]
        with suppress(LookupError):
            if not self.is_done and self._awaited(self.found):
                self._awaited = next(self._steps, None)

    def create(self, container, volumes=(), **fields):
        volumes = [{"name": "shared", "hostPath": {"path": str(self.folder)}}, *volumes]
        usual = {"nodeName": self.node, "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 999}
        metadata = {"name": self.name, "finalizers": ["example.com/keep"]}
        spec = {"containers": [container], "volumes": volumes, **usual, **fields}
        self.api.create(f"{CORE}/pods", {"metadata": metadata, "spec": spec})

    def delete(self):
        self.api.call("DELETE", f"{CORE}/pods/{self.name}")

    def resize(self, resources):
        patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
        strategic = {"Content-Type": "application/strategic-merge-patch+json"}
        self.api.call("PATCH", f"{CORE}/pods/{self.name}/resize", patch, strategic)

    def config_map(self, suffix="settings", **data):
        return self._source("configmaps", suffix, data)

    def secret(self, **data):
        return self._source("secrets", "secret", data)

    def http_get(self, path, **fields):
        return {"httpGet": {"host": HUB, "port": self.web_port, "path": f"/{self.name}{path}", **fields}}

    def was_warned(self, reason, beginning="", times=1):
        told = [each for each in self.events if each["reason"] == reason and each["message"].startswith(beginning)]
        return sum(each.get("count", 1) for each in told) >= times

    def _source(self, plural, suffix, data):
        reference = {"name": f"{self.name}-{suffix}"}
        self.api.create(f"{CORE}/{plural}", {"metadata": reference, "data": data})
        return reference


def state_of(state):
    """Without its times, its ID, and the messages that a runtime words."""
    return {
        kind: [
            details.get("reason"),
            details.get("exitCode"),
            details.get("reason") == "Error" and details.get("message"),
        ]
        for kind, details in state.items()
    }


def outcome_of(subject):
    status = subject.found["status"]
    outcome = {"phase": status["phase"], "reason": status.get("reason"), "done": subject.is_done}
    outcome |= {each["type"]: [each["status"], each.get("reason")] for each in status.get("conditions", ())}
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        facts = {name: each.get(name) for name in ("ready", "started", "restartCount", "allocatedResources")}
        facts |= {"state": state_of(each["state"]), "resources": each.get("resources") or None}
        outcome |= {f"{each['name']}.{name}": fact for name, fact in facts.items()}
    return outcome


def has_settled(life, subjects):
    """The states that lives end in stay, so what agrees now agrees for good."""
    real = subjects["kubelet"]
    same_notes = all(each.notes == LIVES[life].notes for each in subjects.values() if each.node != "hollow")
    return real.is_done and same_notes and all(outcome_of(each) == outcome_of(real) for each in subjects.values())


@contextmanager
def web_server(folder):
    """Answers /POD/NAME from ANSWERS, and anything else in plain text too. A hook's request goes to its pod's notes."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            request = self.request.recv(1 << 16).decode("latin-1")
            if not request.startswith("GET "):
                self.request.sendall(ANSWERS["500"])
                return
            first, *lines = request.strip().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            _, pod, name = first.split()[1].split("/")
            if "lifecycle" in headers["User-Agent"]:
                with (folder / pod / "notes").open("a") as notes:
                    print(f"GET /{name}", headers["User-Agent"], headers.get("Authorization"), file=notes)
            self.request.sendall(ANSWERS[name])

    with socketserver.ThreadingTCPServer((HUB, 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def cluster_of_all_nodes(folder):
    with own_lan(), Hushkube(folder / "data", "--store", "memory") as cluster, ExitStack() as stack:
        for runtime in RUNTIMES:
            flags = ["--name", runtime, "--runtime", runtime, "--data-dir", folder / runtime, "--address", HUB]
            if runtime == "containerd":
                flags += ["--import-image", image_file(folder, IMAGE)]
            stack.enter_context(agent(cluster, "node", *flags, log=folder / f"{runtime}.log"))
        ca_file = cluster.folder / "pki/ca.crt"
        stack.enter_context(running_kubelet(folder / "kubelet", "kubelet", ca_file, "--kubeconfig", cluster.kubeconfig))
        api = cluster.api()
        until(lambda: all(j.is_ready(api, node) for node in ("kubelet", *RUNTIMES)), 120, 0.3)
        until(lambda: api.get(f"{CORE}/serviceaccounts/default"))
        yield api


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    """For each life and node, its outcome and its notes."""
    folder = tmp_path_factory.mktemp("lives")
    with cluster_of_all_nodes(folder) as api, web_server(folder) as port:
        waiting = {
            life: {node: Subject(api, node, life, folder, port) for node in ("kubelet", *LIVES[life].runtimes)}
            for life in LIVES
        }
        endings = {}
        deadline = time.monotonic() + PATIENCE
        while waiting and time.monotonic() < deadline:
            time.sleep(0.5)
            pods = {pod["metadata"]["name"]: pod for pod in api.items(f"{CORE}/pods")}
            warnings = api.items(f"{CORE}/events", fieldSelector="type=Warning")
            for life, subjects in list(waiting.items()):
                for subject in subjects.values():
                    subject.advance(pods, warnings)
                endings[life] = {node: (outcome_of(each), each.notes) for node, each in subjects.items()}
                if has_settled(life, subjects):
                    del waiting[life]
    return endings


@pytest.mark.parametrize("life", LIVES)
def test_the_kubelet_runs_what_the_table_says(endings, life):
    outcome, notes = endings[life]["kubelet"]
    assert outcome["done"], outcome
    assert notes == LIVES[life].notes


@pytest.mark.parametrize(("life", "runtime"), [(life, runtime) for life in LIVES for runtime in LIVES[life].runtimes])
def test_our_runtime_does_as_the_kubelet(endings, life, runtime):
    outcome, notes = endings[life][runtime]
    real_outcome, real_notes = endings[life]["kubelet"]
    assert outcome == real_outcome
    assert runtime == "hollow" or notes == real_notes
