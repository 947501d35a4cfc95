"""What Services and policies cost. Run from the checkout: python -m benchmarks.network [OTHER_SRC]

With the `src` folder of another version, it compares start time and idle memory with that one's instead.
"""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import hushkube
from benchmarks.figures import spread
from benchmarks.node import PODS, cpu_seconds, family, memory_kb, pod_spec, ready_count
from tests.rigs.network import PYTHON
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until

SERVICES = "/api/v1/namespaces/default/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
ROUNDS = 5
START_ROUNDS = 11
LOAD_ROUNDS = 25
FLIPS = 20
CHANGES = 200
MANY_SERVICES = 5000
IDLE_PODS = 12
IDLE_SECONDS = 20

SERVER = """
import socket
server, space = socket.create_server(("", 80)), bytearray(1 << 20)
while True:
    with server.accept()[0] as connection:
        try:
            while size := connection.recv_into(space):
                if size == 1 and space[0]:
                    connection.send(b"!")
        except OSError:
            pass
"""
LOAD = """
import socket, struct, sys, time
def rate(step):
    begun, count = time.monotonic(), 0
    while (spent := time.monotonic() - begun) < 0.1:
        count += step()
    return count / spent
def ask(connection):
    connection.send(b"?")
    return len(connection.recv(1))
def connect_and_ask(host):
    with socket.create_connection((host, 80)) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
        return ask(connection)
def rates(host):
    with socket.create_connection((host, 80)) as connection:
        block = bytes(1 << 17)
        found = [rate(lambda: ask(connection)), rate(lambda: connection.send(block)) / 1e6]
    return [*found, rate(lambda: connect_and_ask(host))]
for round in range(int(sys.argv[1])):
    found = {host: rates(host) for host in sys.argv[2:][:: 1 if round % 2 else -1]}
    print(*(rate for host in sys.argv[2:] for rate in found[host]))
"""
LOADS = "round trips/s", "MB/s in one stream", "connections/s"
OBSERVER = """
import select, socket, sys, time
def connects():
    with socket.socket() as handle:
        handle.setblocking(False)
        handle.connect_ex((sys.argv[1], 80))
        return bool(select.select([], [handle], [], 0.001)[1]) and not handle.connect_ex((sys.argv[1], 80))
for wanted in sys.stdin:
    while connects() != (wanted == "True\\n"):
        time.sleep(0.001)
    print(flush=True)
"""


@contextmanager
def kept_connection(cluster):
    """A function that makes a request. A handshake for each would cost the server more than a write does."""

    def call(method, path, body=None):
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {api.credentials.token}", "Content-Type": media}
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        answer = response.read()
        assert response.status < 300, answer

    api = cluster.api()
    with closing(http.client.HTTPSConnection("127.0.0.1", cluster.port, context=api.tls)) as connection:
        yield call


def set_gate(call, status):
    call("PATCH", f"{PODS}/server/status", {"status": {"conditions": [{"type": "benchmark/open", "status": status}]}})


def node_names(api, count):
    until(lambda: ready_count(api, "/api/v1/nodes") == count, every=0.005)
    until(lambda: api.items("/api/v1/namespaces/default/serviceaccounts"), every=0.005)
    return [node["metadata"]["name"] for node in api.items("/api/v1/nodes")]


def deploy(api, call):
    """The server's own address, and its Service. The pod `near` is on its node, and `far` on another."""
    first, second = node_names(api, 2)
    idle = "import time; time.sleep(9999)"
    for name, node, program in (("server", first, SERVER), ("near", first, idle), ("far", second, idle)):
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none", "command": [*PYTHON, program]}]}
        spec["readinessGates"] = [{"conditionType": "benchmark/open"}] if name == "server" else []
        api.create(PODS, {"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
    spec = {"selector": {"app": "server"}, "ports": [{"port": 80}]}
    service = api.create(SERVICES, {"metadata": {"name": "server"}, "spec": {**spec, "type": "NodePort"}})
    set_gate(call, "True")
    until(lambda: ready_count(api, PODS) == 3 and answers(service))
    return api.get(f"{PODS}/server")["status"]["podIP"], service


def answers(service):
    try:
        with socket.create_connection(("127.0.0.1", service["spec"]["ports"][0]["nodePort"])) as connection:
            connection.send(b"?")
            return connection.recv(1)
    except ConnectionError:
        return False


def compare_loads(cluster, client, direct, service):
    argv = [*PYTHON, LOAD, LOAD_ROUNDS, direct, service["spec"]["clusterIP"]]
    rounds = [[*map(float, line.split())] for line in cluster.kubectl("exec", client, "--", *argv).stdout.splitlines()]
    for index, load in enumerate(LOADS):
        shares = [each[index + len(LOADS)] / each[index] for each in rounds]
        print(f"{client}, {load}: direct {spread([each[index] for each in rounds])}, Service {spread(shares)} of it")


def delays(cluster, set_open, address):
    """In ms, from the start of a request until a pod of the other node finds the address open or closed."""
    argv = cluster.command("kubectl", "exec", "-i", "far", "--", *PYTHON, OBSERVER, address)
    found = []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as observer:
        for status in ["True", *["False", "True"] * (FLIPS // 2)]:
            time.sleep(0.1)
            begun = time.perf_counter()
            print(status, file=observer.stdin, flush=True)
            if found:  # the first only waits for the observer to start
                set_open(status)
            observer.stdout.readline()
            found.append((time.perf_counter() - begun) * 1000)
    return found[1:]


def set_policy(call, status):
    """The cluster's only one, so each time the nodes also begin or cease to watch pods."""
    if status == "True":
        call("DELETE", f"{POLICIES}/closed")
    else:
        call("POST", POLICIES, {"metadata": {"name": "closed"}, "spec": {"podSelector": {}}})


def add_services(call, numbers, address):
    for name in (f"idle-{number}" for number in numbers):
        call("POST", SERVICES, {"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}})
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
        part = {"addressType": "IPv4", "endpoints": [{"addresses": [address]}], "ports": [{"name": "", "port": 80}]}
        call("POST", SLICES, {"metadata": metadata, **part})


def change_costs(cluster, call, address):
    """The CPU ms of the server and its nodes, with the kernel's work for them, for one endpoint that comes or goes."""
    costs = []
    for _ in range(ROUNDS):
        time.sleep(0.5)
        before = cpu_seconds([cluster.popen.pid])
        for number in range(CHANGES):
            endpoints = [{"addresses": [address], "conditions": {"ready": bool(number % 2)}}]
            call("PATCH", f"{SLICES}/idle-0", {"endpoints": endpoints})
        costs.append((cpu_seconds([cluster.popen.pid]) - before) / CHANGES * 1000)
    return costs


def restart_seconds(cluster, service):
    cluster.kill()
    begun = time.perf_counter()
    cluster.start()
    until(lambda: answers(service), every=0.005)
    return time.perf_counter() - begun


def idle_percent(cluster):
    time.sleep(3)
    pids = family(cluster.popen.pid)
    before = cpu_seconds(pids)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(pids) - before) / IDLE_SECONDS * 100


def measure_services(folder):
    with Hushkube(folder / "up", "--nodes", 2, runtime="process") as cluster:
        with kept_connection(cluster) as call:
            direct, service = deploy(cluster.api(), call)
            gate_delays = delays(cluster, partial(set_gate, call), service["spec"]["clusterIP"])
            print("readiness to its effect, ms:", spread(gate_delays))
            print("a policy to its effect, ms:", spread(delays(cluster, partial(set_policy, call), direct)))
        for client in ("near", "far"):
            compare_loads(cluster, client, direct, service)
        print(
            "start after SIGKILL to an answer, s:", spread([restart_seconds(cluster, service) for _ in range(ROUNDS)])
        )
        with kept_connection(cluster) as call:
            for numbers in (range(10), range(10, MANY_SERVICES)):
                add_services(call, numbers, direct)
                costs = change_costs(cluster, call, direct)
                print(f"an endpoint's change among {numbers.stop} Services, CPU ms:", spread(costs))
        print(f"idle with {MANY_SERVICES} Services: {idle_percent(cluster):.3f}% of a core")


def start_and_memory(folder, source):
    """The seconds and CPU seconds until three nodes are Ready, and their PSS in MiB without pods and with some."""

    def mib():
        time.sleep(1)
        return sum(memory_kb(pid, "Pss") for pid in family(cluster.popen.pid)) / 1024

    cluster = Hushkube(folder, "--nodes", 3, runtime="process")
    cluster.argv[:0] = ["env", f"PYTHONPATH={source}"]
    begun = time.perf_counter()
    with cluster:
        api = cluster.api()
        nodes = node_names(api, 3)
        figures = [time.perf_counter() - begun, cpu_seconds([cluster.popen.pid]), mib()]
        for index in range(IDLE_PODS):
            api.create(
                PODS, {"metadata": {"name": f"idle-{index}"}, "spec": pod_spec(nodes[index % 3], "sleep", "999")}
            )
        until(lambda: ready_count(api, PODS) == IDLE_PODS)
        return [*figures, mib()]


def compare_with(folder, other):
    sources = Path(hushkube.__file__).parents[1], other
    rounds = [
        [start_and_memory(folder / f"{number}-{index}", source) for index, source in enumerate(sources)]
        for number in range(START_ROUNDS)
    ]
    for index, name in enumerate(("start, s", "start, CPU s", "no pods, MiB", f"{IDLE_PODS} pods, MiB")):
        ours, theirs = ([pair[side][index] for pair in rounds] for side in range(2))
        ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
        print(f"{name}: this {spread(ours)}, other {spread(theirs)}, ratio {spread(ratios)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if sys.argv[1:]:
            compare_with(Path(name), sys.argv[1])
        else:
            measure_services(Path(name))
