"""Moving between servers, and waiting when one asks for it. The servers are stand-ins on loopback."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web

from hushkube.api.status import TooManyRequests, Unavailable
from hushkube.base.env import Env
from hushkube.client import transport as transport_module
from hushkube.client.blocking import BlockingClient
from hushkube.client.credentials import Credentials
from hushkube.client.http import connect
from hushkube.client.pauses import MAX_PAUSES, asked_pause
from hushkube.client.servers import Servers
from tests.rigs.limits import stated
from tests.rigs.ports import free_port


class StandIn:
    """Answers with each of `codes` in turn, and then with the last. None is silence."""

    def __init__(self, *codes, retry_after="1"):
        self.codes = list(codes)
        self.retry_after = retry_after
        self.visits = []

    async def answer(self, request):
        self.visits.append(time.monotonic())
        if (code := self.codes.pop(0) if self.codes[1:] else self.codes[0]) is None:
            await asyncio.Future()
        if code == 200 and "Upgrade" in request.headers:
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.receive()
            return socket
        return web.Response(status=code, text='{"type": "ADDED"}\n', headers={"Retry-After": self.retry_after})


@asynccontextmanager
async def wire_to(*stand_ins):
    """A stand-in of None is a closed port."""
    async with AsyncExitStack() as stack:
        ports = [free_port() for _ in stand_ins]
        for stand_in, port in zip(stand_ins, ports, strict=True):
            if stand_in is not None:
                await (runner := web.ServerRunner(web.Server(stand_in.answer), shutdown_timeout=0.01)).setup()
                stack.push_async_callback(runner.cleanup)
                await web.TCPSite(runner, "127.0.0.1", port).start()
        credentials = Credentials("", verify=False).at([f"http://127.0.0.1:{port}" for port in ports])
        yield (await stack.enter_async_context(connect(credentials, Env(), "test"))).transport


async def read(transport):
    await transport.request("GET", "/")


async def watch(transport):
    assert [event async for event in transport.watch("/", {})]


async def link(transport):
    async with transport.websocket_to_current("/", 100):
        pass


async def read_blocking(transport):
    await asyncio.to_thread(
        BlockingClient(Credentials(transport.servers.current, verify=False), "test").request, "GET", "/"
    )


@pytest.mark.parametrize("use", [read, watch, link])
async def test_a_server_that_is_gone_unavailable_or_silent_is_passed_over_and_not_asked_again(use, monkeypatch):
    monkeypatch.setattr(transport_module, "SILENT_SECONDS", 1)
    monkeypatch.setattr(transport_module, "SILENT_DIAL_SECONDS", 1)
    async with wire_to(None, unavailable := StandIn(503), StandIn(None), good := StandIn(200)) as transport:
        await use(transport)
        await use(transport)
        assert (len(unavailable.visits), len(good.visits)) == (1, 2)


async def link_and_write(transport):
    async with transport.websocket_to_current("/", 100):
        with pytest.raises(Unavailable):
            await transport.request("POST", "/")
        await asyncio.Future()


async def test_a_failed_write_is_not_repeated_and_takes_the_link_along_to_the_next_server():
    async with wire_to(StandIn(200, 503), second := StandIn(200)) as transport:
        with pytest.raises(TimeoutError):
            await link_and_write(transport)
        assert not second.visits and transport.servers.current == transport.servers.known[1]


async def test_a_link_that_falls_silent_moves_on_and_one_that_closes_does_not():
    async with wire_to(StandIn(200), StandIn(200)) as transport:
        await link(transport)
        assert transport.servers.current == transport.servers.known[0]
        with pytest.raises(TimeoutError):
            async with transport.websocket_to_current("/", 100):
                raise TimeoutError
        assert transport.servers.current == transport.servers.known[1]


@pytest.mark.parametrize("use", [read, watch, link, read_blocking])
async def test_a_429_is_waited_out_on_the_same_server(use):
    async with wire_to(busy := StandIn(429, 200), other := StandIn(200)) as transport:
        await use(transport)
        assert busy.visits[1] - busy.visits[0] > 0.99 and not other.visits


async def test_the_only_server_is_left_alone_for_as_long_as_its_503_asks():
    async with wire_to(starting := StandIn(503, 200)) as transport:
        with pytest.raises(Unavailable):
            await read(transport)
        await read(transport)
        assert starting.visits[1] - starting.visits[0] > 0.99


async def test_a_closed_port_is_named_in_plain_words():
    async with wire_to(None) as transport:
        with pytest.raises(Unavailable, match=r"^cannot reach http://127\.0\.0\.1:\d+: connection refused$"):
            await read(transport)


@pytest.mark.parametrize(("retry_after", "visits"), [("0", MAX_PAUSES + 1), ("soon", 1)])
@pytest.mark.parametrize("use", [read, read_blocking])
async def test_a_429_that_lasts_is_raised(use, retry_after, visits):
    async with wire_to(busy := StandIn(429, retry_after=retry_after)) as transport:
        with pytest.raises(TooManyRequests):
            await use(transport)
        assert len(busy.visits) == visits


def test_a_pause_is_bounded():
    limit = stated("The pause that a `Retry-After` can ask of it")
    assert [asked_pause(text) for text in (str(limit), str(limit + 1), "9" * 5000)] == [limit] * 3


def test_servers_are_learned_only_from_a_list_that_names_a_known_one():
    servers = Servers(["a"])
    servers.learn(["x", "y"])
    assert servers.known == ("a",)
    servers.learn(["b", "a", "c"])
    servers.learn(["c"])
    assert servers.known == ("a", "c")
