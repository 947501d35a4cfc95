"""The same Services under hushkube's rules and then, in the same namespace, under those of upstream's kube-proxy."""

import ast
import os
import socket
import subprocess
from pathlib import Path

import pytest

from hushkube.node.keeper.requests import NODE_NETWORK
from hushkube.node.linux.namespaces import socket_in
from hushkube.node.network.addresses import POD_RANGE
from hushkube.node.network.nftables.messages import NETFILTER
from hushkube.node.network.nftables.table import Table
from hushkube.node.runtimes.process.runs import records_in
from tests.rigs.network import PORTS, PYTHON, entering, server
from tests.rigs.nodes import is_ready
from tests.rigs.process import Hushkube, Process
from tests.rigs.programs import program
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
SERVICES = "/api/v1/namespaces/default/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
DRAINING = {"ready": False, "serving": True, "terminating": True}
STOPPED = {"ready": False, "serving": False, "terminating": True}
UNREADY = {"ready": False, "serving": False}
LOCAL = {"internalTrafficPolicy": "Local"}
# The client and "near" are on the first node, and "far" is on the second.
CASES = {
    "plain": ({}, {"near": {}, "far": {}}),
    "unready": ({}, {"near": UNREADY, "far": {}}),
    "empty": ({}, {}),
    "itself": ({}, {"client": {}}),
    "draining-beside-ready": ({}, {"near": DRAINING, "far": {}}),
    "draining-alone": ({}, {"near": STOPPED, "far": DRAINING}),
    "stopped": ({}, {"near": STOPPED}),
    "local": (LOCAL, {"near": {}, "far": {}}),
    "local-draining": (LOCAL, {"near": DRAINING, "far": {}}),
    "local-none": (LOCAL, {"far": {}}),
    "node-port": ({"type": "NodePort", **LOCAL}, {"near": {}, "far": {}}),
    "node-port-local": ({"type": "NodePort", "externalTrafficPolicy": "Local"}, {"near": {}, "far": {}}),
    "affine": ({"sessionAffinity": "ClientIP"}, {"near": {}, "far": {}}),
}
ASK = """
import itertools, socket, sys
source_ports = itertools.count(int(sys.argv[2]))
def ask(kind, place):
    with socket.socket(type=kind) as handle:
        handle.settimeout(2)
        if kind == socket.SOCK_DGRAM and int(sys.argv[2]):
            handle.bind(("", next(source_ports)))
        handle.connect(place)
        if kind == socket.SOCK_DGRAM:
            handle.send(b"?")
        return handle.recv(99).decode().strip()
def answers(kind, *place):
    try:
        return sorted({ask(kind, place) for _ in range(40)})
    except ConnectionRefusedError:
        return "refused" if kind == socket.SOCK_STREAM else "nothing"
    except TimeoutError:
        return "nothing"
print({name: answers(*place) for name, place in eval(sys.argv[1]).items()})
"""


def deploy(cluster):
    """The first node's name, and the socket type, address and port of all that the client is to try."""
    api = cluster.api()
    until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
    first, second = sorted(node["metadata"]["name"] for node in until(lambda: both(api.items("/api/v1/nodes"))))
    for name, node in (("client", first), ("near", first), ("far", second)):
        api.create(PODS, {"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [server()]}})
    until(lambda: all(map(is_ready, api.items(PODS))))
    pods = {pod["metadata"]["name"]: pod for pod in api.items(PODS)}
    ports = [{"name": each["name"], "port": 80, "protocol": each["name"].upper()} for each in PORTS]
    ports.append({"name": "source", "port": 90, "protocol": "TCP"})
    places = {}
    for name, (spec, members) in CASES.items():
        spec = api.create(SERVICES, {"metadata": {"name": name}, "spec": {"ports": ports, **spec}})["spec"]
        endpoints = [
            {
                "addresses": [pods[pod]["status"]["podIP"]],
                "nodeName": pods[pod]["spec"]["nodeName"],
                "conditions": state,
            }
            for pod, state in members.items()
        ]
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
        api.create(SLICES, {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": ports})
        for port in spec["ports"]:
            kind = 2 if port["protocol"] == "UDP" else 1
            if port["name"] != "source" or name in ("plain", "local", "draining-alone"):
                places[name, port["name"]] = kind, spec["clusterIP"], port["port"]
            if port.get("nodePort") and port["name"] != "source":
                places[name, f"{port['name']} at node"] = kind, pods["client"]["status"]["hostIP"], port["nodePort"]
    return first, pods["client"], places


def both(nodes):
    return len(nodes) == 2 and nodes


def observe(cluster, places, first_udp_port=0):
    seen = ast.literal_eval(cluster.kubectl("exec", "client", "--", *PYTHON, ASK, repr(places), first_udp_port).stdout)
    return {key: len(found) if key[0] == "affine" and isinstance(found, list) else found for key, found in seen.items()}


@pytest.mark.skipif(os.geteuid() != 0, reason="kube-proxy needs root")
def test_a_pod_gets_the_same_answers_as_from_kube_proxy(tmp_path):
    with Hushkube(tmp_path / "data", "--nodes", 2, runtime="process") as cluster:
        node, client, places = deploy(cluster)
        last = {key: place for key, place in places.items() if key[0] == "affine"}
        until(lambda: set(observe(cluster, last).values()) == {1})
        ours = observe(cluster, places)
        [record] = records_in(next(cluster.folder.glob("node/pods/*")))
        namespace = os.open(f"/proc/{record.shim.pid}/fd/{NODE_NETWORK}", os.O_RDONLY)
        with entering(namespace) as enter, socket_in(namespace, socket.SOCK_RAW, socket.AF_NETLINK, NETFILTER) as rules:
            for table in ("services", "outbound"):
                Table(rules, table).delete()
            theirs = with_kube_proxy(cluster, enter, node, client["status"]["hostIP"], places)
    assert ours["plain", "tcp"] == ["far", "near"]
    assert ours["plain", "source"] == [client["status"]["podIP"]]
    # Where a policy of Local leaves no endpoint, kube-proxy lets the client wait.
    assert (ours.pop(("local-none", "tcp")), theirs.pop(("local-none", "tcp"))) == ("refused", "nothing")
    assert ours == theirs


def with_kube_proxy(cluster, enter, node, address, places):
    def run(name, *words):
        return subprocess.run([*enter, program(name), *words], check=True, capture_output=True, text=True).stdout

    # It reaches the server at its cluster IP, which it must therefore leave to the node.
    cluster.kubectl("label", "service", "kubernetes", "service.kubernetes.io/service-proxy-name=node")
    run("ip", "address", "add", f"{address}/32", "dev", "lo")
    flags = {
        "kubeconfig": cluster.kubeconfig,
        "master": "https://10.96.0.1",
        "proxy-mode": "nftables",
        "hostname-override": node,
        "cluster-cidr": POD_RANGE,
        "nodeport-addresses": f"{address}/32",
        "conntrack-max-per-core": 0,
        "conntrack-tcp-timeout-established": "0s",
        "conntrack-tcp-timeout-close-wait": "0s",
        "oom-score-adj": 0,
    }
    path = f"PATH={Path(program('nft')).parent}:{os.defpath}"
    argv = [*enter, "env", path, program("kube-proxy"), *(f"--{name}={value}" for name, value in flags.items())]
    with Process(argv, cluster.folder.with_name("kube-proxy.log")) as proxy:
        until(lambda: proxy.popen.poll() is not None or "table ip kube-proxy" in run("nft", "list tables"))
        assert proxy.popen.poll() is None, proxy.output
        until(lambda: "affine" in run("nft", "list map ip kube-proxy service-ips"))
        # A datagram from a port that was used before would follow the flow that hushkube's rules had made for it.
        found = observe(cluster, places, first_udp_port=20_000)
        assert "services-" not in run("nft", "list tables")
        return found
