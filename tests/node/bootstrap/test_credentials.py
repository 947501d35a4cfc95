"""What a token is good for, and the life of a node's certificate."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hushkube.auth.pki import Pki
from hushkube.base import certificates
from hushkube.base.errors import FatalError
from hushkube.node.bootstrap import join
from hushkube.node.bootstrap.identity import Identity
from tests.rigs import joining as j
from tests.rigs.limits import lowered
from tests.rigs.ports import free_port
from tests.rigs.process import HUSHKUBE, Hushkube, Process, hushkube
from tests.rigs.waiting import until

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
DAY = 86400


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(
        tmp_path_factory.mktemp("joining") / "data", "--store", "memory", "--redial-grace", "100ms"
    ) as started:
        started.join = j.join_command(started)
        yield started


def hollow(command, folder, *flags):
    return [*command, "--runtime", "hollow", "--data-dir", folder / "node", *flags]


def running(command, folder, *flags):
    return Process([*HUSHKUBE, *hollow(command, folder, *flags)], folder / "log")


def refusal(command, folder, *flags):
    done = hushkube(*hollow(command, folder, *flags), check=False)
    assert done.returncode and "Traceback" not in done.stderr
    return done.stderr


def invitation(cluster):
    server, token, pin = (j.flag_of(cluster.join, flag) for flag in ("--server", "--token", "--ca-hash"))
    return join.JoinSettings((server,), token, pin)


def is_attached(cluster, name):
    lease = cluster.api().get(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}")
    return lease["metadata"]["annotations"]["link.hushkube.io/state"] == "attached" and lease["spec"]["renewTime"]


def join_once(cluster, command, folder, name):
    with running(command, folder, "--name", name):
        until(lambda: is_attached(cluster, name))
    until(lambda: not is_attached(cluster, name))


def test_a_server_on_loopback_is_named_with_advice(cluster):
    done = hushkube("join-token", "--kubeconfig", cluster.kubeconfig)
    assert f"--server https://127.0.0.1:{cluster.port} " in done.stdout and "--bind" in done.stderr


def test_another_ca_is_refused_and_nothing_is_asked_for(cluster, tmp_path):
    before = cluster.api().items(REQUESTS)
    command = [*cluster.join, "--ca-hash", "sha256:" + "0" * 64]
    assert "does not match --ca-hash" in refusal(command, tmp_path, "--name", "fooled")
    assert cluster.api().items(REQUESTS) == before


@contextmanager
def impostor(folder, page):
    """A server with a CA of its own, which answers everything with `page`. Yields its URL and the headers it got."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(page), page))

    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(1) as thread:
        tls = Pki(folder / "pki", time.time()).server_context(["127.0.0.1"])
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread.submit(server.serve_forever, 0.05)
        try:
            yield f"https://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def test_a_server_that_only_shows_the_right_ca_never_hears_the_token(cluster, tmp_path):
    page = cluster.api().request("GET", "/api/v1/namespaces/kube-public/configmaps/cluster-info").data
    with (
        impostor(tmp_path, page) as (url, heard),
        running(["node", "--server", url, *cluster.join[1:]], tmp_path, "--name", "wary"),
    ):
        until(lambda: is_attached(cluster, "wary"))
    assert len(heard) == 1 and j.flag_of(cluster.join, "--token") not in heard[0]


def test_an_expired_token_lets_nobody_in_and_the_joined_restart_all_the_same(cluster, tmp_path):
    api = cluster.api()
    command = j.join_command(cluster)
    join_once(cluster, command, tmp_path, "early")
    secret = f"/api/v1/namespaces/kube-system/secrets/bootstrap-token-{j.flag_of(command, '--token')[:6]}"
    api.call("PATCH", secret, {"stringData": {"expiration": "2020-01-01T00:00:00Z"}})
    until(lambda: api.request("GET", secret).code == 404)
    assert "has expired" in refusal(command, tmp_path / "other", "--name", "late")
    join_once(cluster, command, tmp_path, "early")
    assert 'credentials of node "early"' in refusal(command, tmp_path, "--name", "renamed")
    with running(["node"], tmp_path):
        until(lambda: is_attached(cluster, "early"))


def test_only_a_token_made_for_it_takes_the_name_of_a_node_that_exists(cluster, tmp_path):
    cluster.api().create("/api/v1/nodes", {"metadata": {"name": "old.shop"}})
    assert "exists already" in refusal(cluster.join, tmp_path, "--name", "old.shop")
    tied = j.join_command(cluster, "--name", "old.shop")
    assert "for another node" in refusal(tied, tmp_path, "--name", "other")
    with running(tied, tmp_path):
        until(lambda: is_attached(cluster, "old.shop"))


def test_a_name_may_be_longer_than_a_certificate_usually_allows(cluster, tmp_path):
    name = ".".join(["n" * 62] * 4)
    join_once(cluster, j.join_command(cluster, "--name", name), tmp_path, name)
    assert "Warning" not in (tmp_path / "log").read_text() + cluster.output


async def test_of_two_machines_that_ask_for_one_name_at_once_one_gets_it(cluster, tmp_path):
    async def join_from(place):
        identity = await join.identity_for("twin", "", tmp_path / place, invitation(cluster))
        cluster.api().create("/api/v1/nodes", {"metadata": {"name": "twin"}})
        return identity

    outcomes = await asyncio.gather(join_from("a"), join_from("b"), return_exceptions=True)
    [refused] = [outcome for outcome in outcomes if not isinstance(outcome, Identity)]
    assert str(refused).startswith('cannot join: a node named "twin" exists already')


async def test_a_join_that_came_to_nothing_does_not_use_up_its_name(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(join, "HEAD_START_SECONDS", 0)
    (tmp_path / "file").touch()
    with pytest.raises(FatalError, match="cannot keep the node's credentials"):
        await join.identity_for("again", "", tmp_path / "file/identity", invitation(cluster))
    assert (await join.identity_for("again", "", tmp_path / "identity", invitation(cluster))).name == "again"


async def test_a_first_join_gives_up_on_a_server_that_is_not_there(cluster, tmp_path, monkeypatch):
    lowered(monkeypatch, join, "GIVE_UP_SECONDS", "The wait for a server, at its first join", 0)
    nowhere = invitation(cluster)._replace(servers=(f"https://127.0.0.1:{free_port()}",))
    with pytest.raises(FatalError, match=r"connection refused; .* --bind"):
        await join.identity_for("lost", "", tmp_path, nowhere)


def test_a_port_that_cannot_be_is_refused(cluster, tmp_path):
    assert "is not an address" in refusal(cluster.join, tmp_path, "--server", "127.0.0.1:99999")


def test_a_certificate_is_renewed_on_the_same_link_and_an_expired_one_is_named(cluster, tmp_path):
    join_once(cluster, cluster.join, tmp_path, "aging")
    file = tmp_path / "node/identity/node.pem"
    holder = ("system:node:aging", "system:nodes")
    file.write_bytes(j.certificate_for(cluster, *holder, now=time.time() - 2 * DAY))
    assert "join-token --name aging" in refusal(["node"], tmp_path)
    file.write_bytes(old := j.certificate_for(cluster, *holder, now=time.time() - 6 * DAY + 3, days=9))
    with running(["node"], tmp_path):
        since = until(lambda: is_attached(cluster, "aging"))
        name, _, end = certificates.holder_and_life(until(lambda: (new := file.read_bytes()) != old and new))
        assert name == holder[0] and end > time.time() + 364 * DAY
        assert is_attached(cluster, "aging") == since


@pytest.mark.parametrize(
    ("content", "said"), [(b'{"format": 2}', "from a newer hushkube"), (b"", "remove that folder and join again")]
)
def test_credentials_that_cannot_be_read_are_refused(tmp_path, content, said):
    (folder := tmp_path / "node/identity").mkdir(parents=True)
    (folder / "node.pem").touch()
    (folder / "cluster.json").write_bytes(content)
    assert said in refusal(["node"], tmp_path)
