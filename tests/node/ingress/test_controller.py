import asyncio
import base64
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner

from hushkube.api.kinds import INGRESS_CLASSES, INGRESSES, SECRETS
from hushkube.base import certificates
from hushkube.cli import up
from hushkube.cli.clusters import flags
from hushkube.node.ingress import controller
from hushkube.node.ingress.annotations import PREFIX
from hushkube.node.ingress.settings import DEFAULT_CLASS_ANNOTATION
from hushkube.server.testing.time_travel import settle
from hushkube.testing import Cluster
from tests.rigs.bodies import named
from tests.rigs.cluster import running_cluster
from tests.rigs.ingress import backend, ingress, ingress_on, messages, nginx, ports_of, rule
from tests.rigs.network import greeting
from tests.rigs.ports import free_port
from tests.rigs.waiting import eventually, until

OTHER = {**named("other", "", annotations={DEFAULT_CLASS_ANNOTATION: "true"}), "spec": {"controller": "other.test/a"}}


async def status_of(cluster, name="web"):
    return (await cluster.client.get(INGRESSES, "default", name))["status"]["loadBalancer"]


async def test_it_listens_from_the_first_ingress_of_its_class_and_leaves_others_alone():
    ports = free_port(), free_port()
    async with running_cluster("") as cluster, ingress_on(cluster, ports=ports):
        client = cluster.client
        await client.create(INGRESSES, ingress("foreign", ingressClassName="nginx", defaultBackend=backend()))
        assert "set ingressClassName to hushkube" in (await eventually(lambda: messages(client, "UnknownClass")))[0]
        assert await greeting(ports[0]) is None
        assert (await client.create(INGRESSES, ingress()))["spec"]["ingressClassName"] == "hushkube"
        await ports_of(client)
        shown = [{"port": port, "protocol": "TCP"} for port in ports]
        assert await status_of(cluster) == {"ingress": [{"ip": "127.0.0.1", "ports": shown}]}
        urls = f"Served at http://127.0.0.1:{ports[0]} and https://127.0.0.1:{ports[1]}"
        assert await eventually(lambda: messages(client, "Serving")) == [urls]
        assert await status_of(cluster, "foreign") == {}
        await client.patch(INGRESSES, "default", "web", {"spec": {"ingressClassName": "nginx"}})

        async def is_given_up():
            return await status_of(cluster) == {}

        await eventually(is_given_up)


async def test_an_unknown_class_in_the_older_annotation_is_warned_of_too():
    async with running_cluster("") as cluster, ingress_on(cluster):
        await cluster.client.create(INGRESSES, ingress("old", {"kubernetes.io/ingress.class": "nginx"}))
        [warning] = await eventually(lambda: messages(cluster.client, "UnknownClass"))
        assert "set kubernetes.io/ingress.class to hushkube" in warning


async def test_a_default_class_that_was_there_first_stays_the_default():
    async with running_cluster("") as cluster:
        await cluster.client.create(INGRESS_CLASSES, OTHER)
        async with ingress_on(cluster):
            assert (await cluster.client.create(INGRESSES, ingress()))["spec"]["ingressClassName"] == "other"


async def test_a_port_that_is_taken_is_told_of_and_tried_again(monkeypatch):
    monkeypatch.setattr(controller, "RETRY_SECONDS", 0.05)
    ports = free_port(), free_port()
    async with running_cluster("") as cluster, ingress_on(cluster, ports=ports):
        with socket.create_server(("127.0.0.1", ports[1])):
            await cluster.client.create(INGRESSES, ingress())
            [message] = await eventually(lambda: messages(cluster.client, "PortUnavailable"))
            assert f"port {ports[1]}: address already in use" in message and await status_of(cluster) == {}
        assert await ports_of(cluster.client) == [*ports]


async def test_controllers_of_several_servers_do_not_fight_over_the_status():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with (
            running_cluster("") as cluster,
            ingress_on(cluster),
            ingress_on(cluster),
            ingress_on(cluster, ports=(taken.getsockname()[1], 0)),
        ):
            await cluster.client.create(INGRESSES, ingress())

            async def has_come_to_rest():
                before = cluster.revision
                await settle(cluster.registry.store, cluster.env.clock, 1)
                return len(await messages(cluster.client, "Serving")) == 2 and cluster.revision == before

            await eventually(has_come_to_rest)
            assert await ports_of(cluster.client)


async def test_with_no_choice_it_takes_the_first_usual_port_that_it_can_and_keeps_it_across_starts(monkeypatch):
    usual = (free_port(), free_port()), (free_port(), free_port())
    monkeypatch.setattr(controller, "USUAL_PORTS", usual)
    async with running_cluster("") as cluster:
        await cluster.client.create(INGRESSES, ingress())
        with socket.create_server(("127.0.0.1", usual[0][0])):
            async with ingress_on(cluster, ports=None):
                assert await ports_of(cluster.client) == [usual[0][1], usual[1][0]]
        async with ingress_on(cluster, ports=None):
            await cluster.client.create(INGRESSES, ingress("later"))
            assert await ports_of(cluster.client, "later") == [usual[0][1], usual[1][0]]


async def test_what_it_does_not_act_on_gets_one_warning():
    foreign = ["kubernetes.io/ingress.allow-http", "nginx.ingress.kubernetes.io/auth-type", "nginx.org/rewrites"]
    harmless = ["cert-manager.io/issuer", "example.test/ingress", "meta.helm.sh/release-name"]
    async with running_cluster("") as cluster, ingress_on(cluster):
        bucket = {"resource": {"apiGroup": "example.test", "kind": "Bucket", "name": "a"}}
        await cluster.client.create(
            INGRESSES, ingress("web", dict.fromkeys(foreign + harmless, "x"), defaultBackend=bucket)
        )
        await ports_of(cluster.client)
        await eventually(lambda: messages(cluster.client, "UnsupportedBackend"))
        warned = await eventually(lambda: messages(cluster.client, "AnnotationsIgnored"))
        assert warned == [f"hushkube's Ingress does not act on {', '.join(foreign)}"]


async def test_a_value_or_a_pattern_that_cannot_be_used_gets_a_warning_and_a_good_one_none():
    given = {"use-regex": "true", "ssl-redirect": "false", "backend-protocol": "GRPC", "rewrite-target": "/$host"}
    rules = [rule("a", ("ImplementationSpecific", "/(?!b)", "web"), ("ImplementationSpecific", "/(b)", "web"))]
    async with running_cluster("") as cluster, ingress_on(cluster):
        await cluster.client.create(INGRESSES, ingress("web", nginx(**given), rules=rules))
        [warning] = await eventually(lambda: messages(cluster.client, "AnnotationsIgnored"))
        assert warning.endswith(f" on {PREFIX}backend-protocol='GRPC', {PREFIX}rewrite-target='/$host'")
        [warning] = await eventually(lambda: messages(cluster.client, "BadPath"))
        assert warning.startswith("The path '/(?!b)' matches nothing")


def key_pair(host):
    """A Secret's data, and a client's context that trusts only it."""
    key = certificates.new_key()
    signer = certificates.new_key()
    authority = certificates.new_authority(signer, time.time())
    issued = certificates.issue((authority, signer), key, host, now=time.time(), days=2, hosts=[host])
    as_saved = {"tls.crt": b"\xef\xbb\xbf" + issued.strip().replace(b"\n", b"\r\n"), "tls.key": key}
    data = {name: base64.b64encode(pem).decode() for name, pem in as_saved.items()}
    return data, ssl.create_default_context(cadata=authority.decode())


async def test_a_handshake_gets_the_newest_certificate_of_its_host_or_else_a_self_signed_one():
    first, trusts_first = key_pair("*.shop.test")
    second, trusts_second = key_pair("*.shop.test")
    async with running_cluster("") as cluster, ingress_on(cluster):
        client = cluster.client
        tls = [{"hosts": ["*.shop.test"], "secretName": "shop"}]
        await client.create(INGRESSES, ingress(tls=tls, defaultBackend=backend()))
        _, port = await ports_of(client)

        async def is_trusted(context, host="a.shop.test"):
            try:
                _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context, server_hostname=host)
            except ssl.SSLCertVerificationError:
                return False
            with closing(writer):
                return True

        assert "it does not exist" in (await eventually(lambda: messages(client, "BadCertificate")))[0]
        assert not await is_trusted(trusts_first)
        await client.create(SECRETS, {**named("shop"), "type": "kubernetes.io/tls", "data": first})
        assert await is_trusted(trusts_first) and not await is_trusted(trusts_first, "other.test")
        await client.patch(SECRETS, "default", "shop", {"data": second})
        assert await is_trusted(trusts_second) and not await is_trusted(trusts_first)
        await client.patch(SECRETS, "default", "shop", {"data": {"tls.key": first["tls.key"]}})
        assert not await is_trusted(trusts_second)

        async def has_warned():
            return any("the key that belongs to it" in text for text in await messages(client, "BadCertificate"))

        await eventually(has_warned)


def test_a_test_cluster_serves_it_on_request_and_says_that_hollow_pods_cannot_answer():
    with Cluster() as cluster:
        assert cluster.list("ingressclasses") == []
    with Cluster(ingress=True) as cluster:
        cluster.apply({"apiVersion": INGRESSES.api_version, "kind": "Ingress", **ingress()})
        [shown] = until(lambda: cluster.get("ingress/web")["status"]["loadBalancer"]["ingress"])
        with pytest.raises(HTTPError) as refusal:
            build_opener(ProxyHandler({})).open(f"http://{shown['ip']}:{shown['ports'][0]['port']}/")
        with closing(refusal.value) as answer:
            assert answer.code == 503 and b"no node that runs real pods" in answer.read()


def test_little_is_loaded_before_the_first_ingress():
    code = "import sys, hushkube.cli.serve, hushkube.node.ingress.launch; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True, check=True).stdout.split()
    ours = {name.rpartition(".")[2] for name in loaded if name.startswith("hushkube.node.ingress.")}
    assert ours == {"launch", "settings"}


@pytest.mark.parametrize("text", ["8080", "80,80", "80,443,1", "a,b", "80,70000", "-1,2", ""])
def test_bad_ports_are_refused(text):
    result = CliRunner().invoke(up.command, [f"--ingress-ports={text}"])
    assert result.exit_code == 2 and "is not two different ports" in result.output


def test_start_takes_the_last_word_on_whether_it_is_on(tmp_path):
    (tmp_path / "cluster.yaml").write_text("ingress: false\n")
    off = flags.from_config(tmp_path / "cluster.yaml")
    assert flags.arguments(off) == ["--no-ingress"]
    assert flags.arguments(flags.overridden(off, {"ingress": True})) == ["--ingress"]
    assert flags.arguments(flags.overridden({"ingress": True, "nodes": "3"}, off)) == ["--nodes=3", "--no-ingress"]
