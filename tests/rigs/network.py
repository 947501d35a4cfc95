"""Pods that serve and pods that ask, and Services between them."""

import asyncio
import fcntl
import os
import socket
import sys
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path

import dns.flags
import dns.message
import dns.rcode
import dns.rrset

from hushkube.api.kinds import ENDPOINT_SLICES, SERVICES
from hushkube.api.strategy import PatchType
from hushkube.base.tasks import task_group
from hushkube.link.messages import Exec
from hushkube.node.network.rootless.router import NetworkRefused
from hushkube.node.runtimes.process.sandbox import kill_runs
from hushkube.node.settings import Neighbours
from tests.rigs.cluster import running_cluster
from tests.rigs.nodes import Agent, Pods, logs, make_default_account, node_is_ready, running_node, uplink_of
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

PYTHON = [os.path.realpath(sys.executable), "-I", "-S", "-c"]  # a virtual environment may be under /tmp

SERVER = """
import socket, sys, threading
name, address = socket.gethostname().encode(), (sys.argv[1], 80)
def datagrams(handle):
    while True:
        handle.sendto(name, handle.recvfrom(100)[1])
def tell_source(listener):
    while True:
        connection, client = listener.accept()
        with connection:
            connection.sendall(client[0].encode())
def echo(connection):
    with connection:
        connection.sendall(name + b"\\n")
        while data := connection.recv(1 << 16):
            connection.sendall(data)
udp, tcp = socket.socket(type=socket.SOCK_DGRAM), socket.create_server(address)
udp.bind(address)
threading.Thread(target=datagrams, args=[udp]).start()
threading.Thread(target=tell_source, args=[socket.create_server((sys.argv[1], 90))]).start()
print("started", flush=True)
while True:
    threading.Thread(target=echo, args=[tcp.accept()[0]]).start()
"""
"""On port 80, TCP and UDP, it says its name. Over TCP it then echoes. On port 90 it says the client's address."""

_CLIENT = """
import os, socket
def tcp(host, port=80):
    with socket.create_connection((host, port), 5) as connection:
        return connection.makefile().readline().strip()
def udp(host, port=80):
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        handle.settimeout(5)
        handle.connect((host, port))
        handle.send(b"?")
        return handle.recv(100).decode()
def outcome(ask, *arguments):
    try:
        return ask(*arguments)
    except OSError as error:
        return type(error).__name__
def addresses(name):
    return sorted({entry[4][0] for entry in socket.getaddrinfo(name, 0, socket.AF_INET)})
try:
    print(repr(eval(__import__("sys").argv[1])))
except OSError as error:
    print(repr(type(error).__name__))
"""
PORTS = [{"name": "tcp", "containerPort": 80}, {"name": "udp", "containerPort": 80, "protocol": "UDP"}]
ELSEWHERE = {"outside.test.": "192.0.2.7"}
CONTROLLERS = "endpointslice,endpointslicemirroring"
GATED = {"readinessGates": [{"conditionType": "test/open"}]}
GET_OWNER = 0xB701
TRUNCATED = "long.test."


def server(address="", **fields):
    return {"name": "main", "image": "none", "command": [*PYTHON, SERVER, address], "ports": PORTS, **fields}


async def serve(pods, name, main=None, *more, **spec):
    """Start a pod with the label app=web, and return its address once it listens."""
    await pods.run(name, main or server(), *more, metadata={"labels": {"app": "web"}}, **spec)
    await pods.until(name)

    async def listens():
        return "started" in await logs(pods, name)

    await eventually(listens)
    return (await pods.get(name))["status"]["podIP"]


async def inside(pods, name, expression, container="main"):
    """The value of a Python expression in a pod, or the name of the OSError that it raises."""
    out, errors, _ = await pods.read(name, Exec(container, [*PYTHON, _CLIENT, expression]))
    assert not errors, errors
    return eval(out)


async def becomes(pods, name, expression, expected):
    async def look():
        found = await inside(pods, name, expression)
        assert found == expected, found
        return True

    await eventually(look)


async def expose(pods, name="web", port=80, **spec):
    ports = [
        {"name": each["name"], "port": port, "targetPort": each["name"], "protocol": each["name"].upper()}
        for each in PORTS
    ]
    spec = {"selector": {"app": "web"}, "ports": ports, **spec}
    return await pods.client.create(SERVICES, {"metadata": {"namespace": "default", "name": name}, "spec": spec})


async def set_gate(pods, name, status):
    await pods.patch(name, {"status": {"conditions": [{"type": "test/open", "status": status}]}}, "status")


async def lead_to(pods, name, *endpoints, port=80):
    """Give a Service these endpoints. Each is an address, or an entry of an EndpointSlice."""
    entries = [{"addresses": [each]} if isinstance(each, str) else each for each in endpoints]
    ports = [{"name": each["name"], "port": port, "protocol": each["name"].upper()} for each in PORTS]
    metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    body = {"kind": "EndpointSlice", "apiVersion": "discovery.k8s.io/v1", "metadata": metadata}
    body |= {"addressType": "IPv4", "endpoints": entries, "ports": ports}
    await pods.client.patch(ENDPOINT_SLICES, "default", name, body, how=PatchType.APPLY)


async def say_host(reader, writer):
    writer.write(b"host\n")
    writer.close()


async def greeting(port, host="127.0.0.1"):
    """What a server says to the host, or None if it refuses."""
    try:
        reader, writer = await asyncio.open_connection(host, port)
        with closing(writer):
            return (await reader.readline()).decode().strip()
    except ConnectionError:
        return None


class _Resolver(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, client):
        response = dns.message.make_response(dns.message.from_wire(data))
        name = response.question[0].name.to_text()
        if name == TRUNCATED:
            response.flags |= dns.flags.TC
        elif name not in ELSEWHERE:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif response.question[0].rdtype.name == "A":
            response.answer.append(dns.rrset.from_text(name, 60, "IN", "A", ELSEWHERE[name]))
        self.transport.sendto(response.to_wire(), client)


@asynccontextmanager
async def own_resolver():
    """The address of a name server on loopback that knows ELSEWHERE."""
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(_Resolver, ("127.0.0.1", free_port()))
    with closing(transport):
        yield transport.get_extra_info("sockname")


@asynccontextmanager
async def networked_node(folder, **settings):
    async with (
        own_resolver() as resolver,
        running_node(folder, "process", controllers=CONTROLLERS, resolvers=(resolver,), **settings) as pods,
    ):
        yield pods


@asynccontextmanager
async def neighbouring_nodes(folder, count=2, **settings):
    """The `Pods` of each of the local nodes of one server, with its `agent`."""
    neighbours = Neighbours([f"node{number}" for number in range(count)])
    async with running_cluster(CONTROLLERS) as cluster, task_group() as tasks:
        await make_default_account(cluster)
        nodes = [Pods(cluster, name) for name in neighbours.names]
        for pods in nodes:
            own = {"name": pods.node, "neighbours": neighbours, "resolvers": (("127.0.0.1", 1),), **settings}
            pods.agent = Agent(tasks, uplink_of(cluster), folder / pods.node, **own)
            pods.agent.start()
            await eventually(partial(node_is_ready, cluster, pods.node), 60)
        try:
            yield nodes
        finally:
            for pods in nodes:
                await pods.agent.cancel()
            for pods in nodes if settings.get("keep_pods") else ():
                for pod_folder in pods.agent.folder.glob("node/pods/*"):
                    kill_runs(pod_folder)


def host_network():
    return socket.if_nameindex(), Path("/proc/net/route").read_text()


@contextmanager
def entering(namespace):
    """What goes before a command that is to run in a node's network namespace, whose descriptor is closed after."""
    owner = fcntl.ioctl(namespace, GET_OWNER)
    here = f"/proc/{os.getpid()}/fd"
    try:
        yield ["nsenter", "--preserve-credentials", f"--user={here}/{owner}", f"--net={here}/{namespace}"]
    finally:
        os.close(owner)
        os.close(namespace)


def in_namespace_of(pods):
    return entering(os.dup(network_of(pods).namespace.namespace))


async def refuse_netfilter(router):
    """In place of `Router.netfilter`, for a kernel without nftables."""
    raise NetworkRefused("Protocol not supported")


def network_of(pods):
    return pods.agent.node_agent.runtime.network
