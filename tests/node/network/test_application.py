"""examples/web.yaml on `hushkube up`, as an unprivileged user."""

import http.client
import os
import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.rigs.nodes import is_ready, main
from tests.rigs.ports import free_port
from tests.rigs.process import NOBODY, UNPRIVILEGED, Hushkube
from tests.rigs.waiting import until

EXAMPLE = Path(__file__).parents[3] / "examples/web.yaml"
PODS = "/api/v1/namespaces/default/pods"
SERVICES = "/api/v1/namespaces/default/services"
ASK_THE_API = """
import ssl, urllib.request as web
account = "/var/run/secrets/kubernetes.io/serviceaccount"
headers = {"Authorization": "Bearer " + open(f"{account}/token").read()}
for host in ("kubernetes.default.svc", __import__("os").environ["KUBERNETES_SERVICE_HOST"]):
    request = web.Request(f"https://{host}/api", headers=headers)
    print(web.urlopen(request, context=ssl.create_default_context(cafile=f"{account}/ca.crt")).status)
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        port = free_port()
        (folder / "web.yaml").write_text(EXAMPLE.read_text().replace("8080", str(port)))
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
        cluster = Hushkube(folder / "cluster", "-f", folder / "web.yaml", runtime="process")
        cluster.argv[:0] = UNPRIVILEGED
        cluster.web_port = port
        with cluster:
            until(lambda: sum(map(is_ready, cluster.api().items(PODS))) == 4, 60)
            until(lambda: try_visit(cluster))
            yield cluster


def visit(cluster, port=None):
    """The name of the pod that answers."""
    with closing(http.client.HTTPConnection("127.0.0.1", port or cluster.web_port, timeout=20)) as connection:
        connection.request("GET", "/")
        words = connection.getresponse().read().decode().split()
    assert words[0] == "visit"
    return words[-1]


def try_visit(cluster, port=None):
    try:
        return visit(cluster, port)
    except ConnectionError:
        return None


def addresses(cluster):
    return {
        pod["metadata"]["name"]: (pod["status"]["podIP"], main(pod)["containerID"]) for pod in cluster.api().items(PODS)
    }


def test_the_load_balancer_shows_its_address_and_leads_to_all_replicas(cluster):
    assert "127.0.0.1" in cluster.kubectl("get", "service", "web").stdout
    assert len({visit(cluster) for _ in range(6)}) == 3


@pytest.mark.parametrize("node_ports", [True, False])
def test_a_load_balancers_port_below_1024_is_moved_to_one_that_its_status_and_an_event_name(cluster, node_ports):
    if int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) <= 80:
        pytest.skip("anybody may open port 80 here")
    api = cluster.api()
    web = api.get(f"{SERVICES}/web")["spec"]
    ports = [{"port": 80, "targetPort": web["ports"][0]["targetPort"]}]
    spec = {"type": "LoadBalancer", "selector": web["selector"], "ports": ports}
    name = f"low-{node_ports}".lower()
    api.create(SERVICES, {"metadata": {"name": name}, "spec": {**spec, "allocateLoadBalancerNodePorts": node_ports}})
    [shown] = until(lambda: api.get(f"{SERVICES}/{name}")["status"]["loadBalancer"]["ingress"])
    [port] = [each["port"] for each in shown["ports"]]
    assert until(lambda: try_visit(cluster, port)).startswith("web-")
    until(lambda: f"80/TCP: it is at 127.0.0.1:{port}" in cluster.kubectl("describe", "service", name).stdout)


def test_a_host_port_below_1024_is_moved_to_one_that_an_event_names(cluster):
    if int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) <= 80:
        pytest.skip("anybody may open port 80 here")
    serve = ["python3", "-m", "http.server", "-d", "/tmp", "80"]
    main = {"name": "main", "image": "none", "command": serve, "ports": [{"containerPort": 80, "hostPort": 80}]}
    spec = {"containers": [main], "terminationGracePeriodSeconds": 0}
    cluster.api().create(PODS, {"metadata": {"name": "low"}, "spec": spec})
    moved = re.compile(r"80/TCP: it is at 127\.0\.0\.1:(\d+)")
    port = int(until(lambda: moved.search(cluster.kubectl("describe", "pod", "low").stdout))[1])

    def answers():
        with suppress(ConnectionError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("HEAD", "/")
            return connection.getresponse().status == 200

    until(answers)
    cluster.kubectl("delete", "pod", "low")


def test_in_cluster_configuration_reaches_the_server(cluster):
    assert cluster.kubectl("exec", "counter-0", "--", "python3", "-c", ASK_THE_API).stdout.split() == ["200", "200"]


def test_after_sigkill_pods_keep_their_addresses_and_the_service_answers_again(cluster):
    before = addresses(cluster)
    cluster.kill()
    cluster.start()
    until(lambda: try_visit(cluster))
    assert len({visit(cluster) for _ in range(6)}) == 3
    assert addresses(cluster) == before


def test_no_request_fails_during_a_rolling_update(cluster):
    done = threading.Event()
    old = set(addresses(cluster)) - {"counter-0"}

    def keep_visiting():
        return {visit(cluster) for _ in iter(lambda: done.wait(0.005), True)}

    with ThreadPoolExecutor() as pool:
        visitors = [pool.submit(keep_visiting) for _ in range(2)]
        try:
            cluster.kubectl("rollout", "restart", "deployment", "web")
            cluster.kubectl("rollout", "status", "deployment", "web")
            until(lambda: not old & {pod["metadata"]["name"] for pod in cluster.api().items(PODS)})
        finally:
            done.set()
        assert len(set.union(*(visitor.result() for visitor in visitors))) == 6


def test_where_network_namespaces_are_refused_the_node_says_so_and_pods_share_the_hosts(tmp_path):
    cluster = Hushkube(tmp_path / "cluster", runtime="process")
    forbid = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'  # a limit of the new user namespace alone
    cluster.argv[:0] = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh"]
    with cluster:
        for name in "ab":
            until(lambda: cluster.api().get("/api/v1/namespaces/default/serviceaccounts/default"))
            cluster.kubectl("run", name, "--image=none", "--command", "--", "sleep", "100")
        until(lambda: sum(map(is_ready, cluster.api().items(PODS))) == 2)
        assert all(pod["status"]["podIP"] == pod["status"]["hostIP"] for pod in cluster.api().items(PODS))
        assert cluster.output.count("pods share the host's network") == 1


def test_without_pasta_up_has_nothing_to_warn_of(tmp_path):
    cluster = Hushkube(tmp_path / "cluster", runtime="process")
    cluster.argv[:0] = ["env", f"PATH={tmp_path}"]
    with cluster:
        until(lambda: cluster.api().get("/api/v1/namespaces/default/serviceaccounts/default"))
        cluster.kubectl("run", "a", "--image=none", "--command", "--", "/bin/sleep", "100")
        [pod] = until(lambda: list(filter(is_ready, cluster.api().items(PODS))))
        assert pod["status"]["podIP"] != pod["status"]["hostIP"]
        assert "outside the cluster" not in cluster.output
