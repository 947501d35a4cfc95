"""The built-in Ingress in the test's own loop, in front of backends that listen on the host."""

import asyncio
from contextlib import asynccontextmanager, closing

from hushkube.api.kinds import EVENTS, INGRESS_CLASSES, INGRESSES, SERVICES
from hushkube.cluster import running_ingress
from hushkube.node.ingress.annotations import PREFIX
from hushkube.node.ingress.settings import IngressSettings
from hushkube.node.network.addresses import HOST
from tests.rigs.bodies import named
from tests.rigs.network import lead_to, network_of, networked_node
from tests.rigs.served import Peer
from tests.rigs.waiting import eventually


def backend(name="web", **port):
    return {"service": {"name": name, "port": port or {"number": 80}}}


def rule(host, *paths):
    """Each path is its type, its text and its Service's name."""
    listed = [{"pathType": kind, "path": path, "backend": backend(name)} for kind, path, name in paths]
    return {**({"host": host} if host else {}), "http": {"paths": listed}}


def ingress(name="web", annotations=None, **spec):
    return {**named(name, annotations=annotations), "spec": spec or {"defaultBackend": backend()}}


def nginx(**annotations):
    return {PREFIX + name.replace("_", "-"): text for name, text in annotations.items()}


async def ports_of(client, name="web"):
    async def shown():
        [entry] = (await client.get(INGRESSES, "default", name))["status"]["loadBalancer"]["ingress"]
        return [port["port"] for port in entry["ports"]]

    return await eventually(shown)


async def messages(client, reason):
    return [event["message"] for event in await client.list(EVENTS) if event["reason"] == reason]


@asynccontextmanager
async def ingress_on(cluster, networks=(), ports=(0, 0)):
    async with running_ingress(cluster.plane, IngressSettings(networks, ports=ports)):
        await eventually(lambda: cluster.client.get(INGRESS_CLASSES, "", "hushkube"))
        yield


class Front:
    """An Ingress whose default backend is the Service `web`."""

    def __init__(self, pods, ports):
        self.pods = pods
        self.client = pods.client
        self.port, self.tls_port = ports
        self.url = f"http://127.0.0.1:{self.port}"

    async def lead_to(self, port, *endpoints):
        await lead_to(self.pods, "web", *(endpoints or [HOST]), port=port)

    @asynccontextmanager
    async def peer(self, data=b"", port=None):
        peer = Peer(*await asyncio.open_connection("127.0.0.1", port or self.port))
        peer.writer.write(data)
        with closing(peer):
            yield peer

    async def ask(self, data=b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"):
        async with self.peer(data) as peer:
            return await peer.code(), (await peer.body()).decode()


@asynccontextmanager
async def running_front(folder):
    async with networked_node(folder) as pods, ingress_on(pods.cluster, [network_of(pods)]):
        await pods.client.create(SERVICES, {**named("web"), "spec": {"ports": [{"name": "tcp", "port": 80}]}})
        await pods.client.create(INGRESSES, ingress())
        yield Front(pods, await ports_of(pods.client))
