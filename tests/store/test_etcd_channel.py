"""What HTTP/2 allows a server or a proxy to do, and etcd does not do on request."""

import asyncio

import hpack

from hushkube.store.etcd.channel import WINDOW_BYTES, Channel, header_block

DATA, HEADERS, _, RESET, SETTINGS, _, PING, GO_AWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, END_HEADERS, PADDED = 1, 4, 8
MAX_STREAMS, INITIAL_WINDOW = 3, 4
PREFACE_BYTES = 24


class FarEnd:
    """The transport of a channel, with a server's side of the frames."""

    def __init__(self):
        self.channel = Channel()
        self.is_aborted = False
        self._written = b""
        self._position = PREFACE_BYTES
        self.channel.connection_made(self)

    def write(self, data):
        self._written += data

    def is_closing(self):
        return self.is_aborted

    def abort(self):
        self.is_aborted = True

    def call(self, request=b""):
        return self.channel.start(header_block({":path": "/any"}), request, is_unary=True)

    def send(self, kind, stream, payload, flags=0):
        frame = len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload
        self.channel.data_received(frame[:5])
        self.channel.data_received(frame[5:])

    def set(self, setting, value):
        self.send(SETTINGS, 0, setting.to_bytes(2) + value.to_bytes(4))

    def finish(self, call):
        self.send(HEADERS, call.stream, hpack.Encoder().encode({"grpc-status": "0"}), END_STREAM | END_HEADERS)

    async def received(self, kind):
        """The streams and payloads of one kind of frame, since the last time that any were asked for."""
        await asyncio.sleep(0)
        frames = []
        while head := self._written[self._position : self._position + 9]:
            start = self._position + 9
            self._position = start + int.from_bytes(head[:3])
            if head[3] == kind:
                frames.append((int.from_bytes(head[5:]), self._written[start : self._position]))
        return frames

    async def data_bytes(self):
        return sum(len(payload) for _, payload in await self.received(DATA))


async def test_a_server_that_goes_away_finishes_what_it_has_taken_and_the_rest_fails_at_once():
    far = FarEnd()
    taken, ignored = far.call(), far.call()
    await far.received(HEADERS)
    unsent = far.call()
    far.send(GO_AWAY, 0, taken.stream.to_bytes(4) + bytes(4))
    assert isinstance(ignored.error, ConnectionError) and isinstance(unsent.error, ConnectionError)
    assert not await far.received(HEADERS) and not far.is_aborted
    far.finish(taken)
    assert taken.has_ended and taken.error is None and far.is_aborted


async def test_a_request_waits_for_both_windows_which_settings_may_shrink():
    far = FarEnd()
    far.set(INITIAL_WINDOW, 1000)
    call = far.call(bytes(100_000))
    assert await far.data_bytes() == 1000
    far.set(INITIAL_WINDOW, 400)
    far.send(WINDOW_UPDATE, call.stream, (700).to_bytes(4))
    assert await far.data_bytes() == 100
    far.set(INITIAL_WINDOW, 1 << 20)
    assert await far.data_bytes() == 65535 - 1100
    far.send(WINDOW_UPDATE, 0, (1 << 20).to_bytes(4))
    assert await far.data_bytes() == 100_005 - 65535


async def test_a_long_answer_gets_room_only_when_its_reader_asks_for_more():
    far = FarEnd()
    call = far.call()
    await far.received(HEADERS)
    for _ in range(WINDOW_BYTES // 16384):
        far.send(DATA, call.stream, bytes(16384))
    assert {stream for stream, _ in await far.received(WINDOW_UPDATE)} == {0}
    far.channel.arrival(call)
    assert await far.received(WINDOW_UPDATE) == [(call.stream, WINDOW_BYTES.to_bytes(4))]


async def test_calls_wait_for_a_stream_and_a_reset_frees_one():
    far = FarEnd()
    far.set(MAX_STREAMS, 1)
    first, second = far.call(), far.call()
    assert len(await far.received(HEADERS)) == 1
    far.send(RESET, first.stream, bytes(4))
    assert isinstance(first.error, ConnectionError)
    assert [stream for stream, _ in await far.received(HEADERS)] == [second.stream]


async def test_an_answer_may_be_padded_continued_and_interrupted_by_a_ping():
    far = FarEnd()
    call = far.call()
    await far.received(HEADERS)
    far.send(DATA, call.stream, b"\2" + b"\0\0\0\0\2ok" + bytes(2), PADDED)
    far.send(PING, 0, b"12345678")
    trailers = hpack.Encoder().encode({"grpc-status": "0"})
    far.send(HEADERS, call.stream, b"\1" + trailers[:3] + bytes(1), END_STREAM | PADDED)
    far.send(CONTINUATION, call.stream, trailers[3:], END_HEADERS)
    assert call.has_ended and call.error is None and call.take() == [b"ok"]
    assert await far.received(PING) == [(0, b"12345678")]


def test_headers_suit_a_proxy_that_keeps_no_table_of_them():
    decoder = hpack.Decoder()
    decoder.max_allowed_table_size = 0
    assert decoder.decode(header_block({":path": "/any"})) == [(":path", "/any")]
