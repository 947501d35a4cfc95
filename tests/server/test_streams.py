"""Logs, exec, attach, cp, port-forward and proxy, from real clients to a real process on a node of its own."""

import asyncio
import http.client
import os
import re
import subprocess
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest

from tests.rigs.bodies import named, pod
from tests.rigs.limits import stated
from tests.rigs.ports import free_port
from tests.rigs.process import agent
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
SERVER = """
import gzip, http.server, sys
class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = f"{self.path} {self.headers['Authorization']} ".encode()
        body += self.rfile.read(int(self.headers['Content-Length']))
        self.send_response(202)
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    def do_PUT(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        self.send_response(200)
        self.send_header('Content-Type', self.headers['As'])
        if self.headers['Accept-Encoding'] == 'gzip':
            body = gzip.compress(body)
            self.send_header('Content-Encoding', 'gzip')
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    def do_HEAD(self):
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\nContent-Length: 3\\r\\n\\r\\n<p>')
    def do_GET(self):
        self.send_response(302)
        self.send_header('Location', self.headers['To'].replace('SELF', self.headers['Host']))
        self.end_headers()
server = http.server.ThreadingHTTPServer(('', int(sys.argv[1])), Echo)
print('listening', flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def port(cluster, tmp_path_factory):
    """The port of the pod `web`, which answers a POST with its path, credentials and body, and redirects a GET."""
    folder = tmp_path_factory.mktemp("node")
    api = cluster.api()
    port = free_port()
    with agent(cluster, "node", "--name", "n1", "--data-dir", folder / "data", log=folder / "log"):
        container = {"command": ["python3", "-c", SERVER, str(port)], "ports": [{"containerPort": port}]}
        api.create(PODS, pod("web", labels={"app": "web"}, container=container, nodeName="n1"))
        until(lambda: b"listening" in api.request("GET", f"{PODS}/web/log").data)
        yield port


@pytest.fixture(params=["true", "false"], ids=["websocket", "spdy"])
def kubectl(request, cluster, port, monkeypatch):
    for name in ("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"):
        monkeypatch.setenv(name, request.param)
    return cluster.kubectl


@asynccontextmanager
async def websocket(api, path, *protocols):
    headers = {"Authorization": f"Bearer {api.credentials.token}"}
    async with (
        aiohttp.ClientSession(headers=headers) as session,
        session.ws_connect(api.credentials.server + path, protocols=protocols, ssl=api.tls) as socket,
    ):
        yield socket


def test_exec_carries_input_both_outputs_and_the_exit_code(kubectl):
    done = kubectl(
        "exec", "-i", "web", "--", "sh", "-c", "wc -c; echo bad >&2; exit 3", stdin="x" * 3_000_000, check=False
    )
    assert (done.stdout.strip(), done.stderr.splitlines()[0], done.returncode) == ("3000000", "bad", 3)


def test_cp_copies_a_file_in_and_out(kubectl, tmp_path):
    (tmp_path / "in").write_bytes(data := os.urandom(2_000_000))
    kubectl("cp", tmp_path / "in", "web:/tmp/copy")
    kubectl("cp", "web:/tmp/copy", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data


def test_attach_reaches_the_containers_own_input(kubectl, api):
    container = {"command": ["sh", "-c", "read word; echo got $word"], "stdin": True}
    body = pod("", container=container, nodeName="n1", restartPolicy="Never") | {"metadata": {"generateName": "a-"}}
    name = api.create(PODS, body)["metadata"]["name"]
    until(lambda: api.get(f"{PODS}/{name}")["status"]["phase"] == "Running")
    assert "got it" in kubectl("attach", "-i", name, stdin="it\n").stdout


def test_port_forward_carries_several_connections(kubectl, cluster, port):
    with subprocess.Popen(
        cluster.command("kubectl", "port-forward", "web", f":{port}"), stdout=subprocess.PIPE, text=True
    ) as forwarder:
        try:
            local = int(re.search(r":(\d+) ->", forwarder.stdout.readline())[1])
            for body in (b"small", os.urandom(3_000_000), b"again"):
                with closing(http.client.HTTPConnection("127.0.0.1", local, timeout=20)) as connection:
                    connection.request("POST", "/x", body)
                    assert connection.getresponse().read() == b"/x None " + body
        finally:
            forwarder.kill()


async def test_exec_over_version_4_as_the_python_clients_do(api, port):
    async with websocket(
        api, f"{PODS}/web/exec?command=echo&command=hi&stdout=True&tty=False", "v4.channel.k8s.io"
    ) as socket:
        frames = [message.data async for message in socket]
    assert b"".join(frame[1:] for frame in frames if frame[0] == 1) == b"hi\n" and b'"Success"' in frames[-1]


@pytest.mark.parametrize("protocols", [("v4.channel.k8s.io",), ()])
async def test_port_forward_over_channels_as_the_python_clients_do(api, port, protocols):
    closed = free_port()
    async with (
        websocket(api, f"{PODS}/web/portforward?ports={port},{closed}", *protocols) as socket,
        asyncio.timeout(20),
    ):
        await socket.send_bytes(b"\0POST /x HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi")
        frames = [message.data async for message in socket]
    assert frames[:4] == [
        bytes([n]) + number.to_bytes(2, "little") for n, number in enumerate((port, port, closed, closed))
    ]
    assert b"".join(frame[1:] for frame in frames[4:] if frame[0] == 0).endswith(b"/x None hi")
    assert any(frame[0] == 3 and b"error forwarding port" in frame for frame in frames[4:])


async def test_the_ports_of_one_forward_over_channels(api, port):
    most = stated("Ports in one forward over plain WebSocket channels")
    path = f"{PODS}/web/portforward?ports=" + ",".join([str(port)] * most)
    async with websocket(api, path) as socket:
        assert (await socket.receive_bytes())[0] == 0
    with pytest.raises(aiohttp.WSServerHandshakeError, match="400"):
        async with websocket(api, f"{path},{port}"):
            pass


def test_a_proxy_reaches_a_pod_or_a_service_without_the_clients_credentials(api, port):
    services = PODS.replace("pods", "services")
    api.create(
        services,
        {
            **named("web"),
            "spec": {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80, "targetPort": port}]},
        },
    )
    until(lambda: api.get(PODS.replace("pods", "endpoints") + "/web")["subsets"])
    for target in (f"{PODS}/web", f"{PODS}/web:{port}", f"{services}/web:http", f"{services}/http:web:80"):
        reply = api.request("POST", f"{target}/proxy/a%20b/?q=1", b"body")
        assert (reply.code, reply.data) == (202, b"/a%20b/?q=1 None body")
    assert api.request("GET", f"{PODS}/web:{free_port()}/proxy/").code >= 500


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_the_links_of_a_page_stay_in_the_proxy(api, port, encoding):
    def served(page, media="text/html; charset=utf-8"):
        return api.request("PUT", f"{root}/", page.encode(), {"As": media, "Accept-Encoding": encoding}).data.decode()

    root = f"{PODS}/web/proxy"
    kept = "<P class=a>é <a href='next'><a href=//shop.test/><script>'<a href=/a>'</script>\r\n"
    page = f"{kept}<A HREF=/a?b&amp;c title='é\"'>x</A>{kept}<img src='/i'/>"
    assert served(page) == f'{kept}<a href="{root}/a?b&amp;c" title="é&quot;">x</A>{kept}<img src="{root}/i"/>'
    if encoding == "identity":
        assert served(page, "text/plain") == page
        large = page + " " * stated("Bytes in which links are rewritten")
        assert served(large) == large


def test_what_a_pod_sends_after_its_answer_does_not_end_the_clients_connection(api, port):
    address = api.credentials.server.removeprefix("https://")
    with closing(http.client.HTTPSConnection(address, context=api.tls, timeout=20)) as connection:
        for _ in range(2):
            connection.request("HEAD", f"{PODS}/web/proxy/", headers=dict(api.credentials.headers()))
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"")


@pytest.mark.parametrize(
    ("protocol", "expected"), [("binary.k8s.io", b"listening\n"), ("base64.binary.k8s.io", "bGlzdGVuaW5nCg==")]
)
async def test_a_log_over_a_websocket(api, port, protocol, expected):
    url = f"{api.credentials.server}{PODS}/web/log?limitBytes=10"
    async with (
        aiohttp.ClientSession(headers=api.credentials.headers()) as session,
        session.ws_connect(url, protocols=[protocol], ssl=api.tls) as socket,
    ):
        assert [message.data async for message in socket] == [expected]


def test_a_redirect_to_the_pod_itself_stays_in_the_proxy(api, port):
    def location(path, to):
        return api.request("GET", path, headers={"To": to}).headers["Location"]

    root = f"{PODS}/web/proxy"
    assert location(f"{root}?q=1", "") == f"{root}/?q=1"
    assert location(f"{root}/", "/login?a=b") == f"{root}/login?a=b"
    assert location(f"{root}/a/b", "http://SELF/login") == f"{root}/login"
    for elsewhere in ("next", "//shop.test/a", "https://shop.test/a"):
        assert location(f"{root}/a", elsewhere) == elsewhere


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("web/log?container=other", 400),
        ("web/log?tailLines=-1", 422),
        ("web/log?sinceTime=noon", 400),
        ("web/log?previous=true", 400),
        ("web/exec?command=true&stdout=1", 400),
        ("absent/log", 404),
    ],
)
def test_a_stream_that_cannot_be_had_says_why(api, port, path, code):
    assert api.request("GET", f"{PODS}/{path}").json["code"] == code
