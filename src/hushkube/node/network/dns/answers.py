"""From a DNS question to its answer: the cluster's names from the cache, and others from the host's resolver."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import closing, suppress

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rdataclass
import dns.rrset
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from hushkube.node.linux.descriptors import readable
from hushkube.node.network.addresses import HOST_NAME, Address
from hushkube.node.network.dns.records import ZONE, DnsRecord, lookup, reverse_lookup
from hushkube.node.network.dns.resolv_conf import DNS_PORT, DNS_SERVICE, DOMAIN, host_resolver
from hushkube.node.network.services import ServiceView
from hushkube.node.network.sockets import connected, host_socket

TTL = 5
FORWARD_SECONDS = 2.0
MAX_ALIASES = 8
PLAIN_DATAGRAM = 512
LARGEST = 65535

_REVERSE = ("in-addr", "arpa")
_OWN_NAME = (*reversed(DNS_SERVICE), "svc", *ZONE)
_AUTHORITY = dns.rrset.from_text(f"{DOMAIN}.", TTL, "IN", "SOA", f"ns.{DOMAIN}. nobody.{DOMAIN}. 1 60 60 60 {TTL}")


class DnsAnswerer:
    """Answers a DNS query from the node's cache of Services, or forwards it."""

    def __init__(self, view: ServiceView | None, resolvers: Sequence[Address], host: str, own: str) -> None:
        """With no `view`, every question is forwarded. With no `resolvers`, it is forwarded to the host's.

        `host` is the address at which pods reach the host, and `own` that of this name server.
        """
        self._host = host
        self._own = own
        self._view = view
        self._resolvers = resolvers

    async def to(self, packet: bytes, kind: int) -> bytes | None:
        """None for a packet that is not one question. `kind` is the type of the socket that it came by."""
        try:
            query = dns.message.from_wire(packet)
            if len(query.question) != 1 or query.opcode() != dns.opcode.QUERY:
                return None
            response = dns.message.make_response(query, recursion_available=True)
            await self._resolve(query.question[0].name, query.question[0], response)
            room = max(query.payload, PLAIN_DATAGRAM) if kind == socket.SOCK_DGRAM else LARGEST
            return response.to_wire(max_size=room, prefer_truncation=True)
        except (dns.exception.DNSException, ValueError):
            return None

    async def _resolve(self, name: dns.name.Name, question: dns.rrset.RRset, response: dns.message.Message) -> None:
        for _ in range(MAX_ALIASES):
            labels = tuple(label.decode("latin-1").lower() for label in name.labels[:-1])
            if ".".join(labels) == HOST_NAME:
                return _fill(response, name, question.rdtype, [DnsRecord("A", self._host)])
            if self._view is None or question.rdclass != dns.rdataclass.IN:
                break
            found = reverse_lookup(self._view, labels[:-2]) if labels[-2:] == _REVERSE else None
            if found is not None:
                return _fill(response, name, question.rdtype, found or None)
            if labels[-len(ZONE) :] != ZONE:
                break
            if not self._view.complete:
                return response.set_rcode(Rcode.SERVFAIL)
            records = lookup(self._view, labels[: -len(ZONE)])
            if records is None and labels == _OWN_NAME:  # a proxy's configuration may name its resolver so
                records = [DnsRecord("A", self._own)]
            if not records or records[0].kind != "CNAME" or question.rdtype == RdataType.CNAME:
                return _fill(response, name, question.rdtype, records)
            _fill(response, name, RdataType.CNAME, records)
            name = dns.name.from_text(records[0].value)
        else:
            return response.set_rcode(Rcode.SERVFAIL)
        return await self._forward(name, question, response)

    async def _forward(self, name: dns.name.Name, question: dns.rrset.RRset, response: dns.message.Message) -> None:
        query = dns.message.make_query(name, question.rdtype, question.rdclass, use_edns=0)
        response.set_rcode(Rcode.SERVFAIL)
        for host, port in self._resolvers or [(host, DNS_PORT) for host in host_resolver().servers or ["127.0.0.1"]]:
            with suppress(dns.exception.DNSException, OSError, EOFError, ValueError):
                async with asyncio.timeout(FORWARD_SECONDS):
                    answer = await _ask(query, (host, port))
                if query.is_response(answer) and answer.rcode() in (Rcode.NOERROR, Rcode.NXDOMAIN):
                    response.set_rcode(answer.rcode())
                    response.answer += answer.answer
                    response.authority += answer.authority
                    return


async def _ask(query: dns.message.Message, server: Address) -> dns.message.Message:
    """The library's own client would more than double the memory that DNS takes."""
    packet = query.to_wire()
    with await connected(host_socket(server[0], socket.SOCK_DGRAM), server) as handle:
        handle.send(packet)
        await readable(handle.fileno())
        with suppress(dns.message.Truncated):
            return dns.message.from_wire(handle.recv(LARGEST), raise_on_truncation=True)
    reader, writer = await asyncio.open_connection(*server)
    with closing(writer):
        writer.write(len(packet).to_bytes(2) + packet)
        return dns.message.from_wire(await reader.readexactly(int.from_bytes(await reader.readexactly(2))))


def _fill(response: dns.message.Message, name: dns.name.Name, kind: RdataType, records: list[DnsRecord] | None) -> None:
    response.flags |= dns.flags.AA
    values = [record.value for record in records or () if record.kind == kind.name]
    if values:
        response.answer.append(dns.rrset.from_text_list(name, TTL, "IN", kind, values))
    elif name.is_subdomain(_AUTHORITY.name):
        response.authority.append(_AUTHORITY)
    if records is None:
        response.set_rcode(Rcode.NXDOMAIN)
