"""Pod addresses, host ports and the way out."""

import asyncio
import base64
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from hushkube.api.kinds import CONFIG_MAPS, VALIDATING_WEBHOOK_CONFIGURATIONS
from hushkube.api.status import ApiError
from hushkube.auth.pki import Pki
from hushkube.link.messages import Channel, Connect
from hushkube.node.network.addresses import HOST, Subnet
from hushkube.node.network.rootless.pasta import what_is_missing
from hushkube.node.sandbox.protocol import Blocked
from tests.rigs.network import (
    PYTHON,
    becomes,
    expose,
    greeting,
    host_network,
    inside,
    networked_node,
    say_host,
    serve,
    server,
)
from tests.rigs.nodes import container, main
from tests.rigs.ports import free_port
from tests.rigs.programs import program
from tests.rigs.waiting import eventually

WEBHOOK = """
import http.server, json, ssl
class Hook(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = {"message": f"seen at {self.connection.getsockname()[0]} as {self.headers['Host']}"}
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": False, "status": status}
        self.send_response(200)
        self.send_header("Content-Length", len(body := json.dumps(review).encode()))
        self.end_headers()
        self.wfile.write(body)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/keys/server.pem")
server = http.server.ThreadingHTTPServer(("", 80), Hook)
server.socket = tls.wrap_socket(server.socket, server_side=True)
print("started", flush=True)
server.serve_forever()
"""


def children(word):
    found = (task / "children" for task in Path("/proc/self/task").iterdir())
    pids = [int(pid) for path in found for pid in path.read_text().split()]
    return [pid for pid in pids if word in Path(f"/proc/{pid}/cmdline").read_bytes()]


async def test_replicas_share_a_port_and_reach_each_other_and_the_host_is_unchanged(tmp_path):
    before = host_network()
    async with networked_node(tmp_path) as pods:
        probed = server(readinessProbe={"tcpSocket": {"port": "tcp"}, "periodSeconds": 1})
        addresses = await asyncio.gather(*(serve(pods, name, probed, container(name="side")) for name in "abc"))
        assert len(set(addresses)) == 3
        assert await inside(pods, "a", f"[(tcp(ip), udp(ip)) for ip in {addresses}]") == [(x, x) for x in "abc"]
        assert await inside(pods, "b", "tcp('localhost'), addresses('b')", "side") == ("b", [addresses[1]])
        assert host_network() == before


@pytest.mark.parametrize("address", ["", "127.0.0.1"])
async def test_a_stream_reaches_the_pods_address_or_its_loopback(tmp_path, address):
    async with networked_node(tmp_path) as pods:
        await serve(pods, "a", server(address))
        assert (await pods.read("a", Connect(80), bytes([Channel.CLOSE, Channel.STDIN])))[0] == "a\n"


async def test_a_host_port_waits_until_it_is_free_and_goes_with_its_pod(tmp_path):
    port = free_port()
    async with networked_node(tmp_path) as pods:
        with socket.create_server(("127.0.0.1", port)):
            await pods.run("a", server(ports=[{"containerPort": 80, "hostPort": port}]))
            [event] = await eventually(lambda: pods.events("FailedCreatePodSandBox"))
            assert f"host port 127.0.0.1:{port}/TCP: Address already in use" in event["message"]
        assert await eventually(lambda: greeting(port)) == "a"
        assert await greeting(port, "127.0.0.2") is None
        await pods.delete("a")
        await pods.gone("a")
        assert await greeting(port) is None


async def test_a_host_network_pod_has_the_hosts_address_and_loopback(tmp_path):
    async with networked_node(tmp_path) as pods, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        await pods.run("a", hostNetwork=True)
        status = (await pods.until("a"))["status"]
        assert status["podIP"] == status["hostIP"]
        assert await inside(pods, "a", f"tcp(*{host.sockets[0].getsockname()})") == "host"
        assert await inside(pods, "a", "os.environ['KUBERNETES_SERVICE_HOST']") == "127.0.0.1"


async def test_old_and_new_pods_meet_after_the_agent_and_the_keeper_were_killed(tmp_path):
    async with networked_node(tmp_path, keep_pods=True) as pods:
        old = await serve(pods, "old")
        await pods.agent.cancel()
        [keeper] = children(b"hushkube.node.keeper")
        os.kill(keeper, signal.SIGKILL)
        pods.agent.start()
        new = await serve(pods, "new")
        assert (await inside(pods, "new", f"tcp('{old}')"), await inside(pods, "old", f"tcp('{new}')")) == (
            "old",
            "new",
        )
        pod = await pods.get("old")
        assert (pod["status"]["podIP"], main(pod)["restartCount"]) == (old, 0)


async def test_a_webhook_in_a_pod_is_called_at_the_pods_address(tmp_path):
    pki = Pki(tmp_path / "keys", time.time())
    pki.server_context(["web.default.svc"])
    config = {
        "service": {"namespace": "default", "name": "web"},
        "caBundle": base64.b64encode(pki.ca_pem.encode()).decode(),
    }
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
    hook = {"name": "a.b.test", "clientConfig": config, "rules": [rule], "sideEffects": "None"}
    async with networked_node(tmp_path) as pods:
        await expose(pods, ports=[{"port": 443, "targetPort": 80}])
        hooked = server(command=[*PYTHON, WEBHOOK], volumeMounts=[{"name": "keys", "mountPath": "/keys"}])
        address = await serve(pods, "a.b", hooked, volumes=[{"name": "keys", "hostPath": {"path": f"{tmp_path}/keys"}}])
        hooks = {"metadata": {"name": "a"}, "webhooks": [{**hook, "admissionReviewVersions": ["v1"]}]}
        await pods.client.create(VALIDATING_WEBHOOK_CONFIGURATIONS, hooks)
        for _ in range(2):
            with pytest.raises(ApiError, match=f"seen at {address} as web.default.svc"):
                await pods.client.create(CONFIG_MAPS, {"metadata": {"name": "a"}})


@pytest.mark.parametrize("which", ["the system's", "a recent one"])
async def test_pods_reach_out_together_through_pasta_which_is_restarted_and_ends_with_the_node(
    tmp_path, monkeypatch, caplog, which
):
    recent = Path(program("pasta")).parent
    if which == "a recent one":
        monkeypatch.setenv("PATH", f"{recent}{os.pathsep}{os.environ['PATH']}")
    if (lack := what_is_missing()) and not os.environ.get("CI"):
        pytest.skip(lack)
    async with networked_node(tmp_path) as pods, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        many = f"{{tcp('{HOST}', {host.sockets[0].getsockname()[1]}) for _ in range(30)}}"
        assert await asyncio.gather(inside(pods, "a", many), inside(pods, "b", many)) == [{"host"}] * 2
        [pasta] = children(b"--config-net")
        await asyncio.sleep(2.5)  # a recent pasta looks every second whether the process that it was given has ended
        assert list(children(b"--config-net")) == [pasta]
        os.kill(pasta, signal.SIGKILL)
        await becomes(pods, "a", many, {"host"})
        assert caplog.text.count("has ended and is started again") == 1
    assert not children(b"--config-net")


def test_an_exhausted_subnet_says_so_and_gives_out_what_is_released():
    subnet = Subnet("node")
    leased = {subnet.lease() for _ in range(1020)}
    assert len(leased - {subnet.gateway, subnet.forwarder}) == 1020
    with pytest.raises(Blocked, match=r"all pod addresses in 10\.\S+/22 are in use"):
        subnet.lease()
    subnet.release(freed := min(leased))
    assert subnet.lease() == freed
