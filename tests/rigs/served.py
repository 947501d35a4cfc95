"""A control plane in the test's own loop, behind its real listener, and clients that misbehave to the byte."""

import asyncio
import json
import socket
import ssl
import time
from contextlib import ExitStack, asynccontextmanager, suppress

from hushkube.api.kinds import CLUSTER_ROLE_BINDINGS
from hushkube.auth.pki import Pki
from hushkube.server.app import App
from hushkube.server.listener import bind, serving
from tests.rigs.cluster import ADMIN_TOKEN, running_cluster

SMALL_BUFFER = 1 << 16
"""For the kernel, at both ends, so that a client which does not read is soon felt."""


class Peer:
    """One connection."""

    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer
        self.headers = {}

    def send(self, method, path, body=b"", user="", withheld=0, **headers):
        """As the admin, or as `user`. The last `withheld` bytes of the body are announced and not sent."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Host": "test", "Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Length": len(data)}
        usual |= {"Impersonate-User": user, "Impersonate-Group": "testers"} if user else {}
        fields = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.writer.write(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data[: len(data) - withheld])
        return self

    async def code(self):
        """Reads the head of the answer, and no more."""
        first, *fields = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        self.headers = dict(field.split(": ", 1) for field in fields)
        return int(first.split()[1])

    async def body(self):
        if "Content-Length" in self.headers:
            return await self.reader.readexactly(int(self.headers["Content-Length"]))
        chunks = []
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            chunks.append((await self.reader.readexactly(size + 2))[:-2])
        await self.reader.readexactly(2)
        return b"".join(chunks)

    async def is_closed(self):
        with suppress(TimeoutError):
            async with asyncio.timeout(0.05):
                with suppress(ConnectionError):
                    await self.reader.read()
                return True
        return False

    def close(self):
        self.writer.transport.abort()


class Served:
    def __init__(self, cluster, address, ca_pem, peers):
        self.cluster = cluster
        self.address = address
        self._peers = peers
        self.tls = ssl.create_default_context(cadata=ca_pem)

    async def connect(self, *, tls=True):
        handle = socket.socket()
        handle.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_BUFFER)
        handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        handle.connect(self.address)
        secured = {"ssl": self.tls, "server_hostname": self.address[0]} if tls else {}
        peer = Peer(*await asyncio.open_connection(sock=handle, **secured))
        if not tls:
            peer.writer.write(b"\x16\x03")  # the beginning of a handshake
        self._peers.callback(peer.close)
        return peer

    async def send(self, *request, **more):
        return (await self.connect()).send(*request, **more)

    async def code(self, *request, **more):
        return await (await self.send(*request, **more)).code()


@asynccontextmanager
async def served_cluster(folder, **app):
    """The group `testers` may do anything, but is not `system:masters`."""
    pki = Pki(folder / "pki", time.time())
    rbac = "rbac.authorization.k8s.io"
    async with running_cluster("") as cluster:
        role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"apiGroup": rbac, "kind": "Group", "name": "testers"}]
        await cluster.client.create(
            CLUSTER_ROLE_BINDINGS, {"metadata": {"name": "testers"}, "roleRef": role, "subjects": subjects}
        )
        with bind("127.0.0.1", 0) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SMALL_BUFFER)
            handler = App(cluster.registry, cluster.plane.hub, **app)
            async with serving(handler, listener, pki.server_context(["127.0.0.1"])):
                with ExitStack() as peers:
                    yield Served(cluster, listener.getsockname(), pki.ca_pem, peers)
