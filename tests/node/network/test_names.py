"""Cluster DNS: its records, and how pods come to ask it."""

import asyncio
import random
import socket
from contextlib import asynccontextmanager

import dns.flags
import dns.message
import dns.rrset
import pytest

from hushkube.api.kinds import ENDPOINT_SLICES, SERVICES
from hushkube.base.tasks import background
from hushkube.node.network.addresses import HOST, Subnet
from hushkube.node.network.dns.answers import DnsAnswerer
from hushkube.node.network.dns.resolv_conf import ResolvConf, pod_resolver
from hushkube.node.network.services import ServiceView
from tests.rigs.cluster import running_cluster
from tests.rigs.network import TRUNCATED, becomes, expose, inside, networked_node, own_resolver, serve
from tests.rigs.nodes import uplink_of
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually

OWN = "10.112.0.1"
SVC = "default.svc.cluster.local."
HEADLESS = {"clusterIP": "None", "ports": [{"name": "sql", "port": 1}]}
SPECS = {
    "web": {"clusterIP": "10.96.0.7", "ports": [{"name": "http", "port": 80}]},
    "db": HEADLESS,
    "many": HEADLESS,
    "none": HEADLESS,
    "alias": {"type": "ExternalName", "externalName": f"web.{SVC}"},
    "far": {"type": "ExternalName", "externalName": "outside.test"},
    "loop": {"type": "ExternalName", "externalName": f"loop.{SVC}"},
}
ENDPOINTS = {
    "db": [
        {"addresses": ["10.112.0.3"], "hostname": "db-0"},
        {"addresses": ["10.112.0.4"]},
        {"addresses": ["10.112.0.5"], "hostname": "db-2", "conditions": {"ready": False}},
    ],
    "many": [{"addresses": [f"10.112.1.{number}"]} for number in range(100)],
}


@asynccontextmanager
async def answering():
    async with running_cluster("") as cluster, own_resolver() as resolver:
        for name, spec in SPECS.items():
            await cluster.client.create(SERVICES, {"metadata": {"name": name}, "spec": spec})
        for name, endpoints in ENDPOINTS.items():
            metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
            part = {"addressType": "IPv4", "endpoints": endpoints, "ports": [{"name": "sql", "port": 5432}]}
            await cluster.client.create(ENDPOINT_SLICES, {"metadata": metadata, **part})
        view = ServiceView(uplink_of(cluster))
        async with background(view.run(lambda key: None, tuple)):
            await eventually(lambda: view.complete)
            yield DnsAnswerer(view, [resolver], HOST, OWN)


async def ask(answers, name, kind, over=socket.SOCK_DGRAM):
    return dns.message.from_wire(await answers.to(dns.message.make_query(name, kind).to_wire(), over))


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        (f"WEB.{SVC}", "A", {"10.96.0.7"}),
        (f"web.{SVC}", "AAAA", set()),
        (f"_http._tcp.web.{SVC}", "SRV", {f"0 100 80 web.{SVC}"}),
        (f"db.{SVC}", "A", {"10.112.0.3", "10.112.0.4"}),
        (f"db-0.db.{SVC}", "A", {"10.112.0.3"}),
        (f"db-2.db.{SVC}", "A", "NXDOMAIN"),
        (f"_sql._tcp.db.{SVC}", "SRV", {f"0 100 5432 db-0.db.{SVC}", f"0 100 5432 10-112-0-4.db.{SVC}"}),
        (f"none.{SVC}", "A", "NXDOMAIN"),
        (f"absent.{SVC}", "A", "NXDOMAIN"),
        (f"alias.{SVC}", "A", {f"web.{SVC}", "10.96.0.7"}),
        (f"far.{SVC}", "A", {"outside.test.", "192.0.2.7"}),
        (f"loop.{SVC}", "A", "SERVFAIL"),
        ("10-112-0-9.default.pod.cluster.local.", "A", {"10.112.0.9"}),
        ("7.0.96.10.in-addr.arpa.", "PTR", {f"web.{SVC}"}),
        ("3.0.112.10.in-addr.arpa.", "PTR", {f"db-0.db.{SVC}"}),
        ("kube-dns.kube-system.svc.cluster.local.", "A", {OWN}),
        ("kube-dns.kube-system.svc.cluster.local.", "AAAA", set()),
        ("outside.test.", "A", {"192.0.2.7"}),
        ("unknown.test.", "A", "NXDOMAIN"),
    ],
)
async def test_records(name, kind, expected):
    async with answering() as answers:
        answer = await ask(answers, name, kind)
        found = {str(record) for records in answer.answer for record in records}
        assert (answer.rcode().name if answer.rcode() else found) == expected


async def test_an_answer_too_long_for_a_datagram_is_marked_and_comes_whole_over_tcp():
    async with answering() as answers:
        assert (await ask(answers, f"many.{SVC}", "A")).flags & dns.flags.TC
        assert len((await ask(answers, f"many.{SVC}", "A", socket.SOCK_STREAM)).answer[0]) == 100


async def test_a_resolver_that_is_away_is_passed_over_and_a_truncated_answer_is_fetched_over_tcp():
    async def answer_in_full(reader, writer):
        response = dns.message.make_response(dns.message.from_wire((await reader.read(1000))[2:]))
        response.answer.append(dns.rrset.from_text(TRUNCATED, 60, "IN", "A", "192.0.2.8"))
        writer.write(response.to_wire(prepend_length=True))
        writer.close()

    away = "127.0.0.1", free_port()
    async with own_resolver() as resolver, await asyncio.start_server(answer_in_full, *resolver):
        assert (await ask(DnsAnswerer(None, [away], HOST, OWN), TRUNCATED, "A")).rcode().name == "SERVFAIL"
        answer = await ask(DnsAnswerer(None, [away, resolver], HOST, OWN), TRUNCATED, "A")
        assert str(answer.answer[0][0]) == "192.0.2.8"


async def test_a_damaged_packet_is_dropped_or_answered_and_raises_nothing():
    chance = random.Random(1)
    packet = dns.message.make_query(f"web.{SVC}", "A", use_edns=0).to_wire()
    async with answering() as answers:
        assert [await answers.to(packet[:size], socket.SOCK_DGRAM) for size in range(len(packet))] == [None] * len(
            packet
        )
        for _ in range(500):
            damaged = bytearray(packet)
            damaged[chance.randrange(len(packet))] = chance.randrange(256)
            answer = await answers.to(bytes(damaged), socket.SOCK_DGRAM)
            assert answer is None or answer[:2] == damaged[:2]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {},
            "nameserver {0.gateway}\nsearch a.svc.cluster.local svc.cluster.local cluster.local lan\noptions ndots:5\n",
        ),
        (
            {"dnsPolicy": "Default", "dnsConfig": {"searches": ["x"], "options": [{"name": "timeout", "value": "1"}]}},
            "nameserver {0.forwarder}\nsearch lan x\noptions timeout:1 rotate\n",
        ),
        ({"hostNetwork": True}, "nameserver {0.forwarder}\nsearch lan\noptions timeout:3 rotate\n"),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}, "nameserver 192.0.2.1\n"),
    ],
)
def test_resolv_conf_follows_the_policy(spec, expected):
    host = ResolvConf.parse("# made here\r\nnameserver 127.0.0.53\r\nsearch lan. ; old\r\noptions timeout:3 rotate")
    subnet = Subnet("node")
    assert pod_resolver({"metadata": {"namespace": "a"}, "spec": spec}, host, subnet).text() == expected.format(subnet)


async def test_pods_look_names_up_through_search_paths_aliases_and_the_hosts_resolver(tmp_path):
    async with networked_node(tmp_path) as pods:
        await expose(pods, clusterIP="None")
        aliases = [{"ip": "192.0.2.9", "hostnames": ["friend"]}]
        over_tcp = {"options": [{"name": "use-vc"}]}
        first = await serve(pods, "a", hostname="one", subdomain="web", hostAliases=aliases, dnsConfig=over_tcp)
        second = await serve(pods, "b", hostname="two", subdomain="web", dnsPolicy="Default")
        garbage = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'junk', ('{Subnet(pods.node).gateway}', 53))"
        assert await inside(pods, "a", garbage) == 4
        names = "two.web", "web.default", "kubernetes.default.svc", "friend", "outside.test"
        expected = [[second], sorted([first, second]), ["10.96.0.1"], ["192.0.2.9"], ["192.0.2.7"]]
        await becomes(pods, "a", f"list(map(addresses, {names}))", expected)
        assert await inside(pods, "b", "addresses('outside.test')") == ["192.0.2.7"]
        assert await inside(pods, "b", f"addresses('web.{SVC}')") == "gaierror"
