import asyncio
import gzip
import socket
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hushkube.api.kinds import ENDPOINT_SLICES, INGRESSES, SERVICES
from hushkube.auth.pki import Pki
from hushkube.node.ingress import backends, forwarding, listeners
from hushkube.node.network.addresses import HOST, HOST_NAME
from tests.rigs.ingress import backend, nginx, rule, running_front
from tests.rigs.limits import lowered, stated
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

GET = b"GET / HTTP/1.1\r\nHost: a\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@asynccontextmanager
async def in_front_of(folder, handler):
    """`handler` is aiohttp's. Gives the front, and a client."""
    async with running_front(folder) as front, RawTestServer(handler) as server:
        await front.lead_to(server.port)
        async with aiohttp.ClientSession(auto_decompress=False) as session:
            yield front, session


@asynccontextmanager
async def in_front_of_bytes(folder, answer=OK, *, then_close=True):
    """The backend gives one answer to the head of any request. `front.heads` has what it was sent."""
    ended = asyncio.Event()

    async def serve(reader, writer):
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            front.heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(answer)
            if not then_close:
                await ended.wait()

    async with running_front(folder) as front, await asyncio.start_server(serve, "127.0.0.1", limit=1 << 17) as server:
        front.heads = []
        await front.lead_to(server.sockets[0].getsockname()[1])
        try:
            yield front
        finally:
            ended.set()


async def test_the_backend_gets_the_request_as_it_was_sent_and_only_true_forwarding_headers(tmp_path):
    async with in_front_of_bytes(tmp_path) as front:
        lies = "X-Forwarded-For: 192.0.2.1\r\nx_forwarded_prefix: /a\r\nForwarded: for=a\r\nX-Real-IP: b\r\n"
        of_one_hop = "Connection: Secret, Host, Upgrade\r\nSecret: a\r\nUpgrade: h2c\r\n"
        own = "Cookie: a=1\r\ncookie: b=ü\r\n"
        request = f"GET /a%2Fb//c?x=%20+y HTTP/1.1\r\nHost: Shop.test:81\r\n{lies}{own}{of_one_hop}\r\n"
        assert await front.ask(request.encode()) == (200, "ok")
        assert front.heads[0].decode().split("\r\n")[:-2] == [
            *("GET /a%2Fb//c?x=%20+y HTTP/1.1", "Host: Shop.test:81", "Cookie: a=1", "cookie: b=ü"),
            *("X-Real-IP: 127.0.0.1", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Host: Shop.test:81"),
            *(f"X-Forwarded-Port: {front.port}", "X-Forwarded-Proto: http", "Connection: close"),
        ]
        async with aiohttp.ClientSession() as session, session.get(f"https://127.0.0.1:{front.tls_port}", ssl=False):
            assert b"X-Forwarded-Proto: https" in front.heads[1]


async def test_a_rewritten_path_keeps_the_clients_query(tmp_path):
    async with in_front_of_bytes(tmp_path) as front:
        spec = {"rules": [rule("a", ("ImplementationSpecific", "/api(/|$)(.*)", "web"))]}
        for target, expected in (("/$2", "/b?c=%20"), ("/?p=$2", "/?p=b&c=%20"), ("/$2?", "/b"), ("$2", None)):
            change = {"metadata": {"annotations": nginx(rewrite_target=target)}, "spec": spec}
            await front.client.patch(INGRESSES, "default", "web", change)
            code, _ = await front.ask(b"GET /api/b?c=%20 HTTP/1.1\r\nHost: a\r\n\r\n")
            assert (front.heads.pop().split()[1].decode() if code == 200 else code) == (expected or 500)


async def test_on_request_http_is_redirected_and_the_backend_is_spoken_to_over_tls(tmp_path):
    async def scheme(request):
        return web.Response(text=request.scheme)

    async with running_front(tmp_path) as front, aiohttp.ClientSession() as session:
        server = RawTestServer(scheme)
        await server.start_server(ssl=Pki(tmp_path / "keys", time.time()).server_context(["backend"]))
        async with server:
            await front.lead_to(server.port)

            async def answer_with(url, host, **annotations):
                change = {"metadata": {"annotations": nginx(backend_protocol="https", **annotations)}}
                change["spec"] = {"tls": [{"hosts": ["a"], "secretName": "a"}]}
                await front.client.patch(INGRESSES, "default", "web", change)
                async with session.get(url, headers={"Host": host}, allow_redirects=False, ssl=False) as response:
                    return response.status, response.headers.get("Location") or await response.text()

            port = front.tls_port
            assert await answer_with(front.url, "a") == (200, "https")
            assert await answer_with(f"{front.url}/b?c", "a:1", ssl_redirect="true") == (308, f"https://a:{port}/b?c")
            assert await answer_with(front.url, "other") == (200, "https")
            assert await answer_with(front.url, "other", force_ssl_redirect="true") == (308, f"https://other:{port}/")
            assert await answer_with(f"https://127.0.0.1:{port}", "a") == (200, "https")


async def test_the_client_gets_the_answer_as_it_was_given(tmp_path):
    body = gzip.compress(b"page")
    headers = "Location: /b\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Encoding: gzip\r\n"
    answer = f"HTTP/1.0 302 Over there\r\n{headers}Keep-Alive: timeout=1\r\n\r\n".encode() + body
    async with in_front_of_bytes(tmp_path, answer) as front, front.peer() as peer:
        for _ in range(2):
            peer.writer.write(GET + b"\r\n")
            head = (await peer.reader.readuntil(b"\r\n\r\n")).decode()
            assert head.startswith(f"HTTP/1.1 302 Over there\r\n{headers}") and await peer.body() == body
            assert not any(name in head for name in ("Content-Type", "Server", "Keep-Alive"))


async def test_head_and_http_1_0_work(tmp_path):
    async def page(request):
        return web.Response(text="page")

    async with in_front_of(tmp_path, page) as (front, session):
        async with session.head(front.url) as response:
            assert (response.headers["Content-Length"], await response.read()) == ("4", b"")
        assert await front.ask(b"GET / HTTP/1.0\r\n\r\n") == (200, "page")


async def test_bodies_are_streamed_both_ways_at_once(tmp_path):
    async def echo(request):
        response = web.StreamResponse()
        await response.prepare(request)
        async for data in request.content.iter_any():
            await response.write(data)
        return response

    async with in_front_of(tmp_path, echo) as (front, session):
        async with front.peer(POST + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n") as peer:
            assert [await peer.code(), await peer.code()] == [100, 200]
            for chunk in (b"3\r\none\r\n", b"3\r\ntwo\r\n", b"0\r\n\r\n"):
                peer.writer.write(chunk)
                assert await peer.reader.readexactly(len(chunk)) == chunk

        async def pieces():
            for _ in range(320):
                yield bytes(range(256)) * 256

        async with session.post(front.url, data=pieces()) as response:
            assert await response.read() == bytes(range(256)) * 256 * 320


async def test_a_websocket_passes_through_and_a_refused_one_does_not(tmp_path):
    async def echo(request):
        if request.path == "/closed":
            return web.Response(status=403)
        channel = web.WebSocketResponse(protocols=["chat"])
        await channel.prepare(request)
        async for message in channel:
            await channel.send_str(message.data.upper())
        return channel

    async with in_front_of(tmp_path, echo) as (front, session):
        for url in (front.url, f"https://127.0.0.1:{front.tls_port}"):
            async with session.ws_connect(url, protocols=["chat"], ssl=False) as channel:
                await channel.send_str("a" * 1_000_000)
                assert (channel.protocol, await channel.receive_str()) == ("chat", "A" * 1_000_000)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await session.ws_connect(f"{front.url}/closed")


async def test_a_client_that_leaves_frees_its_backend(tmp_path):
    left = asyncio.Event()

    async def stream(request):
        await web.StreamResponse().prepare(request)
        try:
            await asyncio.Future()
        finally:
            left.set()

    async with in_front_of(tmp_path, stream) as (front, _):
        async with front.peer(GET + b"\r\n") as peer:
            assert await peer.code() == 200
        await eventually(left.is_set)


async def test_what_is_in_the_way_of_a_backend_is_named(tmp_path):
    async with in_front_of_bytes(tmp_path) as front:

        async def answer_with(spec):
            await front.client.patch(INGRESSES, "default", "web", {"spec": spec})
            code, text = await front.ask()
            return code, text.removeprefix("hushkube ingress: ").strip()

        web_ = "the Service default/web"
        named_port = {"service": {"name": "web", "port": {"name": "tcp", "number": None}}}
        assert await answer_with({"defaultBackend": backend(number=81)}) == (503, f"{web_} has no TCP port 81")
        assert await answer_with({"defaultBackend": backend("b")}) == (503, "the Service default/b does not exist")
        assert await answer_with({"defaultBackend": named_port}) == (200, "ok")
        closed = free_port()
        await front.lead_to(closed)
        assert await answer_with({}) == (502, f"cannot connect to port {closed} of {web_}: connection refused")
        await front.lead_to(closed, {"addresses": [HOST], "conditions": {"ready": False}})
        assert await answer_with({}) == (503, f"{web_} has no ready endpoint")
        await front.lead_to(closed, {"addresses": [HOST], "nodeName": "elsewhere"})
        assert "cannot reach" in (await answer_with({}))[1]
        circle = {"type": "ExternalName", "externalName": "web.default.svc"}
        await front.client.patch(SERVICES, "default", "web", {"spec": circle})
        assert await answer_with({}) == (503, f"{web_} is an ExternalName for another one")
        await front.client.patch(SERVICES, "default", "web", {"spec": {"externalName": "a" * 64}})
        assert (await answer_with({}))[0] == 502
        only_b = {"defaultBackend": None, "rules": [rule("b", ("Prefix", "/", "web"))]}
        assert await answer_with(only_b) == (404, "no Ingress has a rule for this host and path")


async def test_an_external_name_leads_to_another_service_the_host_or_what_the_host_looks_up(tmp_path):
    async with in_front_of_bytes(tmp_path) as front:
        port = (await front.client.get(ENDPOINT_SLICES, "default", "web"))["ports"][0]["port"]
        for alias, name, ports, asked in (
            ("service", "web.default.svc.cluster.local.", [], 80),
            ("host", HOST_NAME, [], port),
            ("outside", "localhost", [{"port": 80, "targetPort": port}], 80),
        ):
            spec = {"type": "ExternalName", "externalName": name, "ports": ports}
            await front.client.create(SERVICES, {"metadata": {"name": alias}, "spec": spec})
            change = {"spec": {"defaultBackend": backend(alias, number=asked)}}
            await front.client.patch(INGRESSES, "default", "web", change)
            assert await front.ask() == (200, "ok")


async def test_an_endpoint_that_terminates_is_the_last_resort(tmp_path):
    async with running_front(tmp_path) as front:
        leaving = {"addresses": [HOST], "conditions": {"ready": False, "serving": True, "terminating": True}}
        await front.lead_to(free_port(), leaving)
        assert (await front.ask())[0] == 502


async def test_a_backend_that_takes_no_connection_is_given_up(tmp_path, monkeypatch):
    lowered(monkeypatch, backends, "CONNECT_SECONDS", "Its wait for one endpoint to take a connection", 0.1)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        async with running_front(tmp_path) as front:
            await front.lead_to(full.getsockname()[1])
            code, text = await front.ask()
            assert code == 504 and "did not take the connection in time" in text


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"HTTP/1.1 101 Go\r\n\r\n",
        b"HTTP/1.1 200 \x01\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nColour: \x1b[31m\r\n\r\n",
    ],
)
async def test_a_backend_that_speaks_no_http_is_a_bad_gateway(tmp_path, answer):
    async with in_front_of_bytes(tmp_path, answer) as front:
        assert (await front.ask())[0] == 502


async def test_an_answer_that_breaks_off_does_not_look_complete(tmp_path):
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
    async with in_front_of_bytes(tmp_path, answer) as front:
        with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
            await front.ask()


async def test_a_backend_that_is_silent_is_a_timeout(tmp_path, monkeypatch):
    lowered(monkeypatch, forwarding, "ANSWER_SECONDS", "Its wait for the head of an answer", 0.1)
    async with in_front_of_bytes(tmp_path, b"", then_close=False) as front:
        assert await front.ask() == (504, "hushkube ingress: the backend did not answer within 0.1 s\n")


async def test_bad_http_is_refused_and_the_next_client_is_served(tmp_path):
    size = stated("A URL or one header's value, at the Ingress")
    count = stated("Headers of a request to the Ingress")
    async with in_front_of_bytes(tmp_path) as front:
        for request, code in (
            (b"\x00\xff nonsense\r\n\r\n", 400),
            (b"GET / HTTP/1.1\r\n\r\n", 400),
            (GET + b"Host: b\r\n\r\n", 400),
            (GET + b"Bad Name: a\r\n\r\n", 400),
            (b"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", 400),
            (b"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n", 400),
            (POST + b"Content-Length: -1\r\n\r\n", 400),
            (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
            (POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
            (GET + b"A: " + b"a" * (size + 1) + b"\r\n\r\n", 400),
            (b"GET /" + b"a" * size + b" HTTP/1.1\r\nHost: a\r\n\r\n", 400),
            (GET + b"A: a\r\n" * count + b"\r\n", 400),
        ):
            assert (await front.ask(request))[0] == code, request[:60]
        assert front.heads == []
        assert (await front.ask(GET + b"A: " + b"a" * (size - 1) + b"\r\n\r\n"))[0] == 200
        assert (await front.ask(GET + b"A: a\r\n" * (count - 1) + b"\r\n"))[0] == 200
        async with front.peer(GET + b"\r\n", front.tls_port) as peer:
            await eventually(peer.is_closed)


async def test_a_body_that_turns_bad_is_refused(tmp_path):
    request = POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
    async with in_front_of_bytes(tmp_path, b"", then_close=False) as front, front.peer(request) as peer:
        await eventually(lambda: front.heads)
        peer.writer.write(b"nonsense\r\n")
        assert await peer.code() == 400


async def test_slow_clients_are_told_so_and_dropped(tmp_path, monkeypatch):
    lowered(
        monkeypatch, listeners, "HEAD_SECONDS", "Its wait for a TLS handshake, and again for the head of a request", 0.3
    )
    lowered(monkeypatch, forwarding, "BODY_SECONDS", "A pause in the body of a request to the Ingress", 0.3)
    async with in_front_of_bytes(tmp_path, b"", then_close=False) as front:
        for request in (b"", GET, POST + b"Content-Length: 9\r\n\r\nhalf"):
            async with front.peer(request) as peer:
                assert await peer.code() == 408 and b"0.3 s" in await peer.body()
        async with front.peer(b"\x16\x03", front.tls_port) as peer:
            await eventually(peer.is_closed)


async def test_a_connection_that_rests_between_requests_is_closed_without_a_word(tmp_path, monkeypatch):
    lowered(monkeypatch, listeners, "IDLE_SECONDS", "Its wait for the next request on a connection", 3)
    async with in_front_of_bytes(tmp_path) as front, front.peer(GET + b"\r\n") as resting:
        assert await resting.code() == 200 and await resting.body() == b"ok"
        assert await resting.reader.read() == b""


async def test_a_client_that_does_not_read_holds_back_its_backend_and_is_dropped(tmp_path, monkeypatch):
    lowered(monkeypatch, listeners, "STALL_SECONDS", "Its wait for a client or a backend to read more", 0.5)
    sent = []

    async def flood(request):
        response = web.StreamResponse()
        await response.prepare(request)
        total = 0
        try:
            while total < 1 << 30:
                await response.write(bytes(1 << 16))
                total += 1 << 16
        except ConnectionError:
            pass
        finally:
            sent.append(total)
        return response

    async with in_front_of(tmp_path, flood) as (front, _), front.peer(GET + b"\r\n"):
        assert (await eventually(lambda: sent))[0] < 128 << 20


async def test_only_so_many_connections_are_taken(tmp_path, monkeypatch):
    limit = lowered(monkeypatch, listeners, "MAX_CONNECTIONS", "Its connections", 3)
    async with in_front_of_bytes(tmp_path) as front:
        async with AsyncExitStack() as held:
            for _ in range(limit):
                assert await (await held.enter_async_context(front.peer(GET + b"\r\n"))).code() == 200
            assert await front.ask(b"") == (503, "hushkube ingress: it has 3 connections already\n")

        async def is_served():
            with suppress(OSError):
                return (await front.ask())[0] == 200

        await eventually(is_served)
