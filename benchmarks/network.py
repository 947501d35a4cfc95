"""What pod addresses, Services and DNS cost. Run from the checkout: python -m benchmarks.network

With `nft` and `nsenter` installed, it also measures a kernel rule in place of the relay.
"""

import fcntl
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.node import PODS, cpu_seconds, family, idle_cost, latencies, ready_count
from hushkube.node.keeper.requests import NODE_NETWORK
from tests.rigs.network import PYTHON
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import until

SERVICES = "/api/v1/namespaces/default/services"
ROUNDS = 5
FLIPS = 20
IDLE_SERVICES = 1000
IDLE_SECONDS = 20
RULE_ADDRESS = "10.96.255.254"
GET_OWNER = 0xB701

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
import socket, sys, time
def rate(step):
    begun, count = time.monotonic(), 0
    while (spent := time.monotonic() - begun) < 0.7:
        count += step()
    return count / spent
def ask(connection):
    connection.send(b"?")
    return len(connection.recv(1))
def connect_and_ask():
    with socket.create_connection((sys.argv[1], 80)) as connection:
        return ask(connection)
with socket.create_connection((sys.argv[1], 80)) as connection:
    block = bytes(1 << 17)
    rates = [rate(lambda: ask(connection)), rate(lambda: connection.send(block)) / 1e6]
print(*rates, rate(connect_and_ask))
"""
LOADS = "round trips/s", "MB/s in one stream", "connections/s"
OBSERVER = """
import socket, sys, time
def works():
    tests = lambda: socket.create_connection((sys.argv[1], 80)).close(), lambda: socket.gethostbyname(sys.argv[2])
    for test in tests:
        try:
            yield test() or True
        except OSError:
            yield False
for wanted in sys.stdin:
    while any(bool(found) != (wanted == "True\\n") for found in works()):
        time.sleep(0.001)
    print(flush=True)
"""


def set_gate(api, status):
    patch = {"status": {"conditions": [{"type": "benchmark/open", "status": status}]}}
    api.call("PATCH", f"{PODS}/server/status", patch, {"Content-Type": "application/strategic-merge-patch+json"})


def deploy(api):
    """The server's own address, and its Service."""
    for name, program in (("server", SERVER), ("client", "import time; time.sleep(9999)")):
        spec = {"containers": [{"name": "main", "image": "none", "command": [*PYTHON, program]}]}
        spec["readinessGates"] = [{"conditionType": "benchmark/open"}] if name == "server" else []
        api.create(PODS, {"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
    spec = {"selector": {"app": "server"}, "ports": [{"port": 80}]}
    api.create(SERVICES, {"metadata": {"name": "headless"}, "spec": {**spec, "clusterIP": "None"}})
    service = api.create(SERVICES, {"metadata": {"name": "server"}, "spec": {**spec, "type": "NodePort"}})
    set_gate(api, "True")
    until(lambda: ready_count(api, PODS) == 2 and answers(service))
    return api.get(f"{PODS}/server")["status"]["podIP"], service


def answers(service):
    try:
        with socket.create_connection(("127.0.0.1", service["spec"]["ports"][0]["nodePort"])) as connection:
            connection.send(b"?")
            return connection.recv(1)
    except ConnectionError:
        return False


def add_kernel_rule(cluster, target):
    run = json.loads(next(cluster.folder.glob("node/pods/*/runs/*/run.json")).read_text())
    network = os.open(f"/proc/{run['shim']['pid']}/fd/{NODE_NETWORK}", os.O_RDONLY)
    owner = fcntl.ioctl(network, GET_OWNER)
    rules = f"""table ip benchmark {{
        chain arriving {{ type nat hook prerouting priority -100; ip daddr {RULE_ADDRESS} dnat to {target}; }}
        chain leaving {{ type nat hook postrouting priority 100; ct status dnat masquerade; }}
    }}"""
    enter = ["nsenter", "--preserve-credentials", f"--user=/dev/fd/{owner}", f"--net=/dev/fd/{network}"]
    subprocess.run([*enter, "nft", "-f", "-"], input=rules, text=True, pass_fds=(owner, network), check=True)
    os.close(network)
    os.close(owner)


def compare_loads(cluster, direct, service):
    ways = {"direct": direct, "relay": service["spec"]["clusterIP"]}
    if shutil.which("nft") and shutil.which("nsenter"):
        add_kernel_rule(cluster, direct)
        ways["kernel rule"] = RULE_ADDRESS
    rounds = [
        {way: cluster.kubectl("exec", "client", "--", *PYTHON, LOAD, host).stdout.split() for way, host in ways.items()}
        for _ in range(ROUNDS)
    ]
    for index, load in enumerate(LOADS):
        rates = {way: statistics.median(float(each[way][index]) for each in rounds) for way in ways}
        print(f"{load}:", ", ".join(f"{way} {rate:.0f} ({rate / rates['direct']:.2f})" for way, rate in rates.items()))


def readiness_delays(cluster, api, service):
    """In ms, from opening or closing a readiness gate until both the cluster IP and a headless name show it."""
    watched = service["spec"]["clusterIP"], "headless.default.svc.cluster.local."
    argv = cluster.command("kubectl", "exec", "-i", "client", "--", *PYTHON, OBSERVER, *watched)
    delays = []
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as observer:
        for status in ["True", *["False", "True"] * (FLIPS // 2)]:
            time.sleep(0.1)
            begun = time.perf_counter()
            print(status, file=observer.stdin, flush=True)
            set_gate(api, status)
            observer.stdout.readline()
            delays.append((time.perf_counter() - begun) * 1000)
    return delays[1:]  # the first only waits for the observer to start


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
    with Hushkube(folder / "up", runtime="process") as cluster:
        api = cluster.api()
        node = until(lambda: api.items("/api/v1/namespaces/default/serviceaccounts") and api.items("/api/v1/nodes"))
        print(f"pod start: median {latencies(api, node[0]['metadata']['name'], folder)[0]:.0f} ms")
        direct, service = deploy(api)
        delays = readiness_delays(cluster, api, service)
        print(f"readiness to routing and DNS: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms")
        compare_loads(cluster, direct, service)
        restarts = [restart_seconds(cluster, service) for _ in range(ROUNDS)]
        print(
            f"start after SIGKILL to an answer: median {statistics.median(restarts):.2f} s, worst {max(restarts):.2f} s"
        )
        print(f"idle with 3 Services: {idle_percent(cluster):.3f}% of a core")
        api = cluster.api()
        spec = {"selector": {"app": "server"}, "ports": [{"port": 80}]}
        for index in range(IDLE_SERVICES):
            api.create(SERVICES, {"metadata": {"name": f"idle-{index}"}, "spec": spec})
        print(f"idle with {IDLE_SERVICES} more: {idle_percent(cluster):.3f}% of a core")


def measure_agent(folder):
    flags = "--name", "node", "--data-dir", folder / "node"
    with Hushkube(folder / "plane") as cluster, agent(cluster, "node", *flags, log=folder / "node.log") as node:
        until(lambda: ready_count(cluster.api(), "/api/v1/nodes"))
        print(f"an idle agent and its helpers: {idle_cost(cluster.api(), 'node', node.popen.pid)[0]:.0f} MiB PSS")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure_services(Path(name))
        measure_agent(Path(name))
