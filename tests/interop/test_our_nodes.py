"""Our nodes with no link: on upstream's API server, which shows them no credentials, and on ours, which does."""

from contextlib import ExitStack

import pytest

from hushkube.client.credentials import server_url
from tests.rigs import joining as j
from tests.rigs.bodies import named
from tests.rigs.lan import HUB, own_lan
from tests.rigs.process import Hushkube, agent
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until


@pytest.fixture(scope="module", params=["upstream", "hushkube"])
def cluster(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        stack.enter_context(own_lan())
        if request.param == "upstream":
            cluster = stack.enter_context(running_upstream(folder / "data", controllers=False))
            flags = ()
            until(lambda: cluster.api().create("/api/v1/namespaces/default/serviceaccounts", named("default")))
        else:
            cluster = stack.enter_context(Hushkube(folder / "data"))
            flags = ("--heartbeat", "lease")
        own = "--name", "n1", "--data-dir", folder / "node", "--address", HUB, *flags
        stack.enter_context(agent(cluster, "node", *own, log=folder / "node.log"))
        j.run_talker(cluster.api(), "n1")
        yield cluster


def ask_node(cluster, path, token=None, pem=b""):
    """Straight at its port, with these credentials."""
    api = cluster.api()
    port = api.get("/api/v1/nodes/n1")["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
    api.credentials = api.credentials._replace(server=server_url(HUB, port), verify=False, client_pem=pem.decode())
    api.tls = api.credentials.tls()
    return api.request("GET", path, headers={"Authorization": token and f"Bearer {token}"})


@pytest.mark.parametrize("check", j.STREAM_CHECKS)
def test_streams_go_through_the_listener(cluster, check):
    check(cluster)


def test_the_listener_lets_in_only_those_whom_the_cluster_allows(cluster):
    log = "/containerLogs/default/talker/app"
    admin = cluster.api().credentials.token
    powerless = cluster.kubectl("create", "token", "default").stdout.strip()
    assert [ask_node(cluster, log, token).code for token in (None, "wrong", powerless, admin)] == [401, 401, 403, 200]
    holders = j.certificate_for(cluster, "guest"), j.certificate_for(cluster, "boss", "system:masters")
    assert [ask_node(cluster, log, pem=pem).code for pem in holders] == [403, 200]


def test_the_listener_names_what_is_wrong_with_a_request(cluster):
    paths = (
        "/containerLogs/default/gone/app",
        "/containerLogs/default/talker/app?tailLines=x",
        "/exec/default/talker/app",
    )
    assert [ask_node(cluster, path, cluster.api().credentials.token).code for path in paths] == [404, 400, 400]


def test_a_hollow_fleet_is_ready_and_renews_its_leases(cluster, tmp_path):
    api = cluster.api()
    with agent(cluster, "hollow", "--nodes", 20, "--heartbeat", "lease", log=tmp_path / "log"):
        until(lambda: len(api.items("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases")) == 21)
        assert all(j.is_ready(api, f"hollow-{number}") for number in range(20))
