"""The bounds of an SPDY session, against a client on a pipe."""

import asyncio
import struct
from contextlib import asynccontextmanager

import pytest

from hushkube.link.pipe import CAPACITY, pipe
from hushkube.streams.spdy import Frames, SpdySession
from tests.rigs.limits import stated

pytestmark = pytest.mark.virtual_time


class Client(Frames):
    def __init__(self, end):
        super().__init__(end)
        self.end = end
        self.streams = []

    async def is_accepted(self, number, **headers):
        await self.open(number, headers)
        answer = asyncio.ensure_future(self.receive())
        await asyncio.wait([answer, self.session], return_when=asyncio.FIRST_COMPLETED)
        return not answer.cancel()


@asynccontextmanager
async def connected():
    near, far = pipe()
    client = Client(near)
    async with asyncio.TaskGroup() as tasks:
        client.session = tasks.create_task(SpdySession(far).run(client.streams.append))
        try:
            yield client
        finally:
            client.session.cancel()


async def test_only_so_many_streams_are_open():
    async with connected() as client:
        limit = stated("SPDY streams")
        assert [await client.is_accepted(2 * index + 1) for index in range(limit + 1)] == [True] * limit + [False]


async def test_the_number_of_an_open_stream_cannot_be_used_again():
    async with connected() as client:
        assert [await client.is_accepted(1) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("surplus", [0, 1])
async def test_headers_are_bounded_however_well_they_compress(surplus):
    async with connected() as client:
        value = "v" * (stated("An SPDY stream's headers") - len("k") - 3 * 4 + surplus)
        assert await client.is_accepted(1, k=value) == (not surplus)


@pytest.mark.parametrize("surplus", [0, 1])
async def test_a_frame_is_bounded(surplus):
    async with connected() as client:
        length = stated("An SPDY frame") + surplus
        await client.end.send(struct.pack(">II", 9, length) + bytes(length))
        assert await client.is_accepted(1) == (not surplus)


async def test_streams_share_one_allowance_of_unread_data_and_none_is_lost():
    async with connected() as client:
        numbers = range(1, 201, 2)
        piece = bytes(stated("Unread SPDY data") // 4)
        sent = []
        assert all([await client.is_accepted(number) for number in numbers])

        async def flood():
            for number in numbers:
                await client.write(number, piece)
                sent.append(number)

        flooding = asyncio.ensure_future(flood())
        await asyncio.sleep(1)
        assert len(sent) == 4 + CAPACITY
        assert all([await stream.read() == piece for stream in client.streams])
        await flooding
