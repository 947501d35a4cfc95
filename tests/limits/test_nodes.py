import asyncio
import json
import socket
from contextlib import ExitStack, asynccontextmanager, closing

from hushkube.base.clock import Clock
from hushkube.node.network import sockets
from hushkube.node.network.proxy import relay
from hushkube.node.network.proxy.backends import Backends
from tests.rigs.bodies import names, pod
from tests.rigs.limits import lowered, stated
from tests.rigs.nodes import running_node
from tests.rigs.waiting import eventually


async def test_a_static_pods_file(tmp_path, caplog):
    (tmp_path / "data/manifests").mkdir(parents=True)
    for name, over in (("fits", 0), ("large", 1)):
        text = json.dumps({"apiVersion": "v1", "kind": "Pod", **pod(name)})
        (tmp_path / f"data/manifests/{name}.json").write_text(text.ljust(stated("A static pod's file") + over))
    async with running_node(tmp_path, "hollow") as pods:
        assert [name.partition("-")[0] for name in names(await eventually(pods.all))] == ["fits"]
        assert "large.json" in caplog.text


@asynccontextmanager
async def relayed_udp():
    """Gives a function that sends from a client of some number, and returns the port that the backend saw, if any."""

    async def dial(address, kind):
        handle = socket.socket(type=kind)
        handle.connect(address)
        handle.setblocking(False)
        return handle

    def opened():
        handle = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        handle.bind(("127.0.0.1", 0))
        handle.setblocking(False)
        return handle

    async def send(number):
        clients[number].sendto(b"x", front.getsockname())
        for _ in range(50):
            await asyncio.sleep(0)
        try:
            return backend.recvfrom(10)[1][1]
        except BlockingIOError:
            return None

    with ExitStack() as stack:
        front, backend, *clients = (opened() for _ in range(8))
        async with asyncio.TaskGroup() as tasks:
            traffic = sockets.Traffic(tasks, Clock())
            with closing(relay.relay(front, Backends(Clock(), [backend.getsockname()]), traffic, dial)):
                yield send


async def test_what_is_under_way_on_a_node(monkeypatch):
    most = lowered(monkeypatch, sockets, "MAX_TASKS", "Connections, UDP flows and DNS questions under way", 3)
    async with relayed_udp() as send:
        assert [await send(n) is not None for n in range(most + 1)] == [True] * most + [False]


async def test_the_oldest_udp_flow_is_forgotten(monkeypatch):
    most = lowered(monkeypatch, relay, "MAX_FLOWS", "UDP flows at one address", 3)
    async with relayed_udp() as send:
        ports = [await send(n) for n in range(most)]
        assert await send(0) == ports[0]
        await send(most)
        assert await send(1) == ports[1] and await send(0) not in (ports[0], None)


async def test_the_client_quiet_for_longest_loses_its_affinity():
    most = stated("Clients with affinity to one Service port")
    for others, is_kept in ((most - 1, True), (most, False)):
        backends = Backends(Clock(), [("10.0.0.1", port) for port in range(1, 2 * most)])
        backends.affinity = 3600
        first = next(backends.candidates("first"))
        for number in range(others):
            next(backends.candidates(str(number)))
        assert (next(backends.candidates("first")) == first) == is_kept
