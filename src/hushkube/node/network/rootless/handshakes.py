"""Holds back a pod's first packet to the outside until the host has connected, so that a closed port refuses the pod.

A rule marks each such SYN. The listener ignores marked packets, and a raw socket takes only those. The SYN is then
sent again under another mark: to the listener if the host has connected, and else to no socket, so that it is reset.
"""

from __future__ import annotations

import asyncio
import ctypes
import socket
import struct
from contextlib import suppress

from hushkube.node.network.addresses import Address
from hushkube.node.network.nftables import expressions as nft
from hushkube.node.network.nftables.messages import OUTPUT, Hook
from hushkube.node.network.nftables.table import Chain
from hushkube.node.network.proxy.relay import Dial
from hushkube.node.network.sockets import BURST, MAX_DATAGRAM, Traffic

CONNECT_SECONDS = 30.0
ACCEPT_SECONDS = 10.0
"""How long the host's connection waits for the pod to finish its handshake."""

_HELD = 1
_ADMITTED = 2
_REFUSED = 3
_ATTACH_FILTER = 26  # SO_ATTACH_FILTER
_WHOLE_PACKET = 0xFFFFFFFF
_BEFORE_TRACKING = -300

Ends = tuple[Address, Address]
"""The pod's, and the one that it dials."""


def holding_rules() -> list[bytes]:
    """They go just before the rule that gives TCP to the listener."""
    hold = _has_mark(0) + nft.is_tcp_syn() + nft.set_fact(nft.MARK, nft.number_key(_HELD))
    return [_has_mark(_REFUSED) + nft.accept(), hold]


def replaying_chain() -> Chain:
    """A SYN that is sent again is tracked already, perhaps under the address of a Service."""
    rules = [_has_mark(mark) + nft.do_not_track() for mark in (_ADMITTED, _REFUSED)]
    return Chain([Hook("filter", OUTPUT, _BEFORE_TRACKING)], rules)


class Handshakes:
    """Dials from the host for each SYN that is held, and keeps the connection until the listener has the pod's."""

    def __init__(self, raw: socket.socket, listener: socket.socket, traffic: Traffic, dial: Dial) -> None:
        """`raw` is a raw TCP socket in the listener's namespace. Raises OSError."""
        self._raw = raw
        self._traffic = traffic
        self._dial = dial
        self._dialing: set[Ends] = set()
        self._waiting: dict[Ends, tuple[socket.socket, asyncio.Event]] = {}
        raw.setsockopt(socket.IPPROTO_IP, socket.IP_HDRINCL, 1)
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, _ADMITTED)  # if it is not allowed, fail before holding any
        _filter(raw, held=_WHOLE_PACKET, others=0)
        with suppress(BlockingIOError):
            while True:  # until it had the filter, it took a copy of every packet
                raw.recv(1)
        _filter(listener, held=0, others=_WHOLE_PACKET)
        asyncio.get_running_loop().add_reader(raw.fileno(), self._read)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._raw.fileno())

    def take(self, ends: Ends) -> socket.socket | None:
        """The host's connection for these ends, which is the caller's from now on."""
        if ends not in self._waiting:
            return None
        backend, taken = self._waiting.pop(ends)
        taken.set()
        return backend

    def _read(self) -> None:
        with suppress(OSError):
            for _ in range(BURST):
                syn = self._raw.recv(MAX_DATAGRAM)
                ends = _ends_of(syn)
                if ends in self._waiting:
                    self._replay(syn, _ADMITTED)
                elif ends not in self._dialing and not self._traffic.full:
                    self._dialing.add(ends)
                    self._traffic.spawn(self._answer(syn, ends))

    async def _answer(self, syn: bytes, ends: Ends) -> None:
        clock = self._traffic.clock
        try:
            async with clock.timeout(CONNECT_SECONDS):
                backend = await self._dial(ends[1], socket.SOCK_STREAM)
        except TimeoutError:
            return  # the pod gets no answer either
        except OSError:
            self._replay(syn, _REFUSED)
            return
        finally:
            self._dialing.remove(ends)
        taken = asyncio.Event()
        self._waiting[ends] = backend, taken
        try:
            self._replay(syn, _ADMITTED)
            with suppress(TimeoutError):
                async with clock.timeout(ACCEPT_SECONDS):
                    await taken.wait()
        finally:
            if not taken.is_set():
                del self._waiting[ends]
                backend.close()

    def _replay(self, syn: bytes, mark: int) -> None:
        with suppress(OSError):  # the pod sends it again
            self._raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
            self._raw.sendto(_with_checksum(syn), _ends_of(syn)[1])


def _has_mark(mark: int) -> bytes:
    return nft.load_fact(0, nft.MARK) + nft.equals(0, nft.number_key(mark))


def _filter(handle: socket.socket, *, held: int, others: int) -> None:
    """Say how many bytes the socket takes of each packet, in classic BPF."""
    load_mark = 0x20, 0, 0, 0xFFFFF014
    skip_unless_held = 0x15, 0, 1, _HELD
    keep = 0x06, 0, 0
    steps = load_mark, skip_unless_held, (*keep, held), (*keep, others)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    handle.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))


def _tcp_start(packet: bytes) -> int:
    return (packet[0] & 0xF) * 4


def _ends_of(packet: bytes) -> Ends:
    source_port, destination_port = struct.unpack_from("!HH", packet, _tcp_start(packet))
    return (socket.inet_ntoa(packet[12:16]), source_port), (socket.inet_ntoa(packet[16:20]), destination_port)


def _with_checksum(packet: bytes) -> bytes:
    """A veth pair never fills in TCP's, but the kernel checks that of a packet from a raw socket."""
    start = _tcp_start(packet)
    place = start + 16
    segment = packet[start:place] + bytes(2) + packet[place + 2 :]
    pseudo_header = packet[12:20] + struct.pack("!HH", socket.IPPROTO_TCP, len(segment))
    padding = bytes(len(segment) % 2)
    checksum = -int.from_bytes(pseudo_header + segment + padding) % 0xFFFF
    return packet[:place] + checksum.to_bytes(2) + packet[place + 2 :]
