"""Network probes, against servers of the test's own on loopback."""

import asyncio
import io
import ssl
from contextlib import asynccontextmanager, closing

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived

from hushkube.node.runtimes.checks import check
from hushkube.node.sandbox.protocol import HandlerResult
from tests.rigs.ports import free_port


async def ask(kind, port, purpose="readiness", seconds=60, **fields):
    handler = {kind: {"port": port, **fields}, "timeoutSeconds": seconds}
    return await check(handler, purpose, "127.0.0.1", lambda host, port: asyncio.open_connection("127.0.0.1", port))


@asynccontextmanager
async def serving(handle, tls=None):
    async def serve(reader, writer):
        with closing(writer):
            await handle(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]


def web(requests):
    """Answers with the code that the path names, or else redirects."""

    async def handle(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        path = requests[-1].split()[1]
        targets = {"/here": "/500", "/away": "http://elsewhere.invalid/", "/loop": "/loop"}
        answer = f"302 Found\r\nLocation: {targets[path]}" if path in targets else f"{path[1:4]} Whatever"
        writer.write(f"HTTP/1.1 {answer}\r\n\r\n".encode())

    return handle


@pytest.mark.parametrize(
    ("path", "ok"),
    [
        ("/200", True),
        ("204?a=b c", True),
        ("/304", True),
        ("/404", False),
        ("/here", False),
        ("/away", True),
        ("/loop", False),
        ("/bad", False),
    ],
)
async def test_http_succeeds_below_400_and_follows_redirects_on_its_own_host(path, ok):
    async with serving(web([])) as port:
        assert (await ask("httpGet", port, path=path)).ok == ok


async def test_http_sends_the_given_headers_and_refuses_one_with_a_line_break():
    requests = []
    async with serving(web(requests)) as port:
        await ask("httpGet", port, path="/200", httpHeaders=[{"name": "host", "value": "example"}])
        assert requests[0].lower().count("host: ") == 1
        assert "Host: example\r\n" in requests[0] and "User-Agent: kube-probe/1.34\r\n" in requests[0]
    async with serving(lambda reader, _: reader.read()) as port:
        result = await ask("httpGet", port, httpHeaders=[{"name": "a", "value": "b\r\nc: d"}])
        assert not result.ok and "line break" in result.message


def saying(answer, *, hangs):
    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)
        if hangs:
            await reader.read()

    return handle


OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    ("answer", "hangs", "verdict"),
    [
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + OK + b"\r\n", False, "ok"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 500 No\r\n\r\n", False, "failed"),
        (b"HTTP/1.0 200 OK\n\nbare line ends", False, "ok"),
        (OK + b"Content-Length: 4\r\n\r\nfull", True, "ok"),
        (OK + b"Content-Length: 99999\r\n\r\n" + bytes(10240), True, "ok"),
        (OK + b"Content-Length: 100\r\n\r\nhalf", False, "errored"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", False, "errored"),
        (b"", False, "failed"),
        (b"SSH-2.0\r\n\r\n", False, "failed"),
    ],
    ids=range(9),
)
async def test_a_probe_skips_interim_answers_and_reads_the_first_10_kib_of_the_body(answer, hangs, verdict):
    async with serving(saying(answer, hangs=hangs)) as port:
        result = await ask("httpGet", port)
        assert (result.ok, result.errored) == (verdict == "ok", verdict == "errored")


@pytest.mark.virtual_time
@pytest.mark.parametrize(("answer", "errored"), [(OK, False), (OK + b"Content-Length: 9\r\n\r\nhalf", True)])
async def test_a_late_head_is_a_failure_and_a_late_body_an_error(answer, errored):
    async def dial(host, port):
        reader = asyncio.StreamReader()
        reader.feed_data(answer)
        return reader, io.BytesIO()

    result = await check({"httpGet": {"port": 80}, "timeoutSeconds": 3}, "liveness", "127.0.0.1", dial)
    assert (result.ok, result.errored) == (False, errored) and "timed out" in result.message


async def test_a_redirect_that_is_not_followed_is_worth_a_warning():
    async with serving(web([])) as port:
        assert "terminated redirects" in (await ask("httpGet", port, path="/away")).warning


@pytest.mark.parametrize(("path", "ok"), [("/404", True), ("/here", True), ("/loop", False), ("/bad", False)])
async def test_a_hook_succeeds_on_any_answer(path, ok):
    requests = []
    async with serving(web(requests)) as port:
        assert (await ask("httpGet", port, "postStart", path=path)).ok == ok
        assert "User-Agent: kube-lifecycle/1.34\r\n" in requests[0]


async def test_only_a_hook_falls_back_from_https_and_then_keeps_its_secret():
    requests = []

    async def plain(reader, writer):
        requests.append(await reader.read(1 << 16))
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    fields = {"scheme": "HTTPS", "httpHeaders": [{"name": name, "value": "x"} for name in ("authorization", "Kept")]}
    async with serving(plain) as port:
        assert not (await ask("httpGet", port, **fields)).ok
        result = await ask("httpGet", port, "preStop", **fields)
        assert result.ok and "retry with HTTP succeeded" in result.warning
        assert b"Kept: x" in requests[-1] and b"authorization" not in requests[-1]


async def test_https_accepts_any_certificate(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout key -out cert"
    await (await asyncio.create_subprocess_exec(*command.split(), cwd=tmp_path)).wait()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    async with serving(web([]), tls) as port:
        assert (await ask("httpGet", port, path="/200", scheme="HTTPS")).ok


@pytest.mark.parametrize("kind", ["tcpSocket", "httpGet", "grpc"])
async def test_a_closed_port_is_named(kind):
    port = free_port()
    assert await ask(kind, port) == HandlerResult(False, f"127.0.0.1:{port}: connection refused")


async def test_tcp_needs_only_a_connection():
    async with serving(lambda reader, _: reader.read()) as port:
        assert (await ask("tcpSocket", port)).ok


async def health(reader, writer):
    states = {b"": b"\x08\x01", b"\x0a\x04sick": b"\x08\x02", b"\x0a\xc8\x01" + b"x" * 200: b"\x08\x01"}
    connection = H2Connection(H2Configuration(client_side=False))
    connection.initiate_connection()
    while data := await reader.read(4096):
        for event in connection.receive_data(data):
            if isinstance(event, DataReceived):
                connection.send_headers(1, [(":status", "200"), ("content-type", "application/grpc")])
                if state := states.get(event.data[5:]):
                    connection.send_data(1, b"\0\0\0\0\2" + state)
                connection.send_headers(1, [("grpc-status", "0" if state else "5")], end_stream=True)
        writer.write(connection.data_to_send())


@pytest.mark.parametrize(
    ("service", "fault"), [("", None), ("x" * 200, None), ("sick", "NOT_SERVING"), ("other", "status 5")]
)
async def test_grpc_asks_the_health_service(service, fault):
    async with serving(health) as port:
        result = await ask("grpc", port, service=service)
        assert result.ok if fault is None else not result.ok and fault in result.message
