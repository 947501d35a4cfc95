"""Real servers that share an etcd, as their users meet them."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from secrets import token_hex

import pytest

from hushkube.auth.pki import Pki
from hushkube.server.peers.identity_lease import LEASE_SECONDS
from tests.rigs.api import account_token
from tests.rigs.bodies import definition, named, pod
from tests.rigs.cables import Cable
from tests.rigs.etcd import WatchStaller, running_etcd
from tests.rigs.nodes import is_ready
from tests.rigs.ports import free_port
from tests.rigs.process import HUSHKUBE, Hushkube, Process, hushkube
from tests.rigs.servers import MAPS, PODS, SETS, leader_of, metric, replica_set, start_together
from tests.rigs.waiting import until
from tests.rigs.webhook import Webhooks

BUILT_IN = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/hushkube:kubelet-access"
REFUSING_HOOK = """
import http.server, json, pathlib, ssl, sys
class Refuse(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers['Content-Length'])))
        body = json.dumps({**review, 'response': {'uid': review['request']['uid'], 'allowed': False}}).encode()
        self.send_response(200)
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        self.wfile.write(body)
pathlib.Path('/tmp/hook.pem').write_text(sys.argv[2])
(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain('/tmp/hook.pem')
server = http.server.HTTPServer(('', int(sys.argv[1])), Refuse)
server.socket = tls.wrap_socket(server.socket, server_side=True)
print('listening')
server.serve_forever()
"""


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as started:
        yield started


@pytest.fixture(scope="module")
def servers(etcd, tmp_path_factory):
    """Started at the same moment. The first has a process node, and each has a hollow one."""
    folder = tmp_path_factory.mktemp("servers")
    flags = ("--store", etcd.url(), "--hollow-nodes", 1)
    runtimes = ("process", "hollow", "none")
    with ExitStack() as stack:
        yield start_together(stack, [Hushkube(folder / runtime, *flags, runtime=runtime) for runtime in runtimes])


def refusal(*arguments):
    done = subprocess.run([*HUSHKUBE, "up", "--port", "0", *map(str, arguments)], text=True, capture_output=True)
    assert done.returncode and "Traceback" not in done.stderr
    return done.stderr


def ports_of(api):
    slices = api.items(
        "/apis/discovery.k8s.io/v1/endpointslices", labelSelector="kubernetes.io/service-name=kubernetes"
    )
    subsets = api.get("/api/v1/namespaces/default/endpoints/kubernetes")["subsets"]
    ports = [sorted(each["ports"][0]["port"] for each in listed) for listed in (slices, subsets)]
    assert ports[0] == ports[1]
    return set(ports[0])


def test_one_kubeconfig_works_on_all_and_each_is_listed_with_nodes_of_its_own(servers):
    for server in servers:
        assert servers[0].kubectl("--server", f"https://127.0.0.1:{server.port}", "get", "namespace", "default")
    until(lambda: ports_of(servers[0].api()) == {server.port for server in servers})
    until(lambda: len(servers[0].api().items("/api/v1/nodes")) == 5)


def test_rights_accounts_and_kinds_made_on_one_server_work_at_once_on_the_others(servers):
    one, two, three = (server.api() for server in servers)
    token = account_token(one, "reader", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]})
    assert two.request("GET", PODS, headers={"Authorization": f"Bearer {token}"}).code == 200
    body = definition()
    made = one.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{made['metadata']['name']}"
    until(lambda: two.get(path)["status"]["acceptedNames"]["kind"])
    assert three.items(f"/apis/{body['spec']['group']}/v1/widgets") == []
    revision = int(one.create(MAPS, named("fresh"))["metadata"]["resourceVersion"])
    assert three.request("GET", MAPS, resourceVersion=revision).code == 200
    assert three.request("GET", MAPS, resourceVersion=revision + 10**6).json["reason"] == "Timeout"


def test_a_request_asks_etcd_for_the_head_once(tmp_path):
    with running_etcd(tmp_path / "etcd") as own, Hushkube(tmp_path / "data", "--store", own.url()) as server:
        api = server.api()

        def is_at_rest():
            """The controllers' first work asks etcd too."""
            api.get("/api/v1/namespaces/default/serviceaccounts/default")
            calls = own.members[0].calls("Range")
            time.sleep(0.5)
            return own.members[0].calls("Range") == calls

        until(is_at_rest)
        before = own.members[0].calls("Range")
        renewed = metric(server, "hushkube_storage_writes_total")
        for number in range(20):
            api.create(MAPS, named(f"a{number}"))
            assert api.request("PATCH", f"{MAPS}/a{number}", {"data": {"a": "b"}}).code == 200
            api.get(f"{MAPS}/a{number}")
        asked = own.members[0].calls("Range") - before
        renewals = metric(server, "hushkube_storage_writes_total") - renewed - 40
        assert 60 - renewals - 2 <= asked <= 60 + renewals + 2


def run_on_first(servers, name, *arguments):
    """A Python program that prints something once it listens, whose log the last server has read."""
    api = servers[2].api()
    node = (servers[0].folder / "node-name").read_text().strip()
    until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
    container = {"command": ["python3", "-u", *map(str, arguments)]}
    api.create(
        PODS, pod(name, labels={"app": name}, container=container, nodeName=node, terminationGracePeriodSeconds=1)
    )
    until(lambda: (log := api.request("GET", f"{PODS}/{name}/log")).code == 200 and log.data, 60)


def test_streams_reach_a_pod_whose_node_is_linked_to_another_server(servers, tmp_path):
    other = servers[2]
    port = free_port()
    near = free_port()
    run_on_first(servers, "web", "-m", "http.server", port, "-d", "/etc")
    with Process(other.command("kubectl", "port-forward", "web", f"{near}:{port}"), tmp_path / "log") as forward:
        until(lambda: "Forwarding" in forward.output)
        with closing(HTTPConnection("127.0.0.1", near, timeout=30)) as connection:
            connection.request("GET", "/passwd")
            assert b"root" in connection.getresponse().read()
    lines = "".join(f"{number}\n" for number in range(200_000))
    done = other.kubectl("exec", "-i", "web", "--", "sh", "-c", "cat; exit 3", stdin=lines, check=False)
    assert (done.returncode, done.stdout == lines) == (3, True)
    assert b"root" in other.api().request("GET", f"{PODS}/web:{port}/proxy/passwd").data
    assert "previous terminated container" in other.kubectl("logs", "-p", "web", check=False).stderr
    assert until(lambda: other.kubectl("top", "pod", "web", "--no-headers", check=False).stdout).startswith("web ")


def test_a_webhook_is_reached_in_a_pod_whose_node_is_linked_to_another_server(servers, tmp_path):
    api = servers[2].api()
    port = free_port()
    pki = Pki(tmp_path, time.time())
    pki.server_context(["hook.default.svc"])
    run_on_first(servers, "hook", "-c", REFUSING_HOOK, port, (tmp_path / "server.pem").read_text())
    spec = {"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": port}]}
    api.create("/api/v1/namespaces/default/services", {**named("hook"), "spec": spec})
    hook = Webhooks(pki.ca_pem).hook("no", None, resources=["podtemplates"], operations=["CREATE"])
    hook["clientConfig"] |= {"url": None, "service": {"namespace": "default", "name": "hook"}}
    configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    api.create(configurations, {"metadata": {"name": "no"}, "webhooks": [hook]})
    body = {**named("any"), "template": {"spec": pod("any")["spec"]}}
    until(lambda: b"denied the request" in api.request("POST", "/api/v1/namespaces/default/podtemplates", body).data)


def test_only_a_server_may_ask_for_a_relay(servers):
    api = servers[0].api()
    path = "/apis/link.hushkube.io/v1/relay"
    assert api.request("GET", path, headers={"Authorization": f"Bearer {account_token(api, 'plain')}"}).code == 403
    assert api.request("GET", path, headers={"Authorization": None}).code == 401


def test_a_leader_that_was_stopped_and_continued_makes_no_surplus_pod(servers):
    leader = leader_of(servers)
    api = next(server for server in servers if server is not leader).api()
    body = replica_set("many", 150)
    body["spec"]["template"]["spec"]["nodeSelector"] = {"no": "such"}
    with api.watch(PODS, labelSelector="app=many") as events:
        api.create(SETS, body)
        next(events)
        leader.send(signal.SIGSTOP)
    try:
        until(lambda: len(api.items(PODS, labelSelector="app=many")) == 150 and len(ports_of(api)) == 2, 60, 0.3)
        before = {each["metadata"]["uid"] for each in api.items(PODS, labelSelector="app=many")}
    finally:
        leader.send(signal.SIGCONT)
    until(lambda: len(ports_of(api)) == 3 and not metric(leader, "hushkube_leading"), 60)
    assert {each["metadata"]["uid"] for each in api.items(PODS, labelSelector="app=many")} == before


def test_the_local_nodes_of_a_server_that_loses_etcd_move_to_another(etcd, tmp_path):
    with Cable(etcd.members[0].port) as cable, ExitStack() as stack:
        other = stack.enter_context(Hushkube(tmp_path / "other", "--store", etcd.url("cut")))
        cut = Hushkube(tmp_path / "cut", "--store", f"etcd://{cable.endpoint}/cut", runtime="hollow")
        stack.enter_context(cut)
        stack.callback(cable.mend)
        until(lambda: metric(cut, "hushkube_attached_nodes"))
        with cut.api().watch(MAPS) as events:
            cable.cut()
            assert len([*events]) < 5  # and so it ends
        until(lambda: metric(other, "hushkube_attached_nodes"), 60)
        assert cut.api().request("GET", "/livez").code == 200


def test_a_full_etcd_fails_writes_with_advice_and_nothing_else_until_it_is_freed(tmp_path):
    with running_etcd(tmp_path / "etcd", 1, "--quota-backend-bytes=6000000") as full, ExitStack() as stack:
        flags = "--store", full.url(), "--hollow-nodes", 1
        one, two = start_together(stack, [Hushkube(tmp_path / name, *flags) for name in ("one", "two")])
        api = one.api()
        until(lambda: sum(map(is_ready, api.items("/api/v1/nodes"))) == 2)
        stored = api.create(MAPS, named("big"))
        while (reply := api.request("PUT", f"{MAPS}/big", {**stored, "data": {"x": token_hex(100_000)}})).code == 200:
            stored = reply.json
        assert reply.code == 500 and "out of space" in reply.json["message"]
        until(lambda: all("cannot renew" in server.output for server in (one, two)))
        time.sleep(LEASE_SECONDS)  # after which a server would count as gone
        for server in (one, two):
            assert server.api().get(f"{MAPS}/big") == stored and server.api().request("GET", "/readyz").code == 200
            assert metric(server, "hushkube_attached_nodes") == 1
        full.ctl("compact", "--physical", api.get(MAPS)["metadata"]["resourceVersion"])
        full.ctl("defrag")
        full.ctl("alarm", "disarm")
        api.create(SETS, replica_set("after", 2))
        until(lambda: api.get(f"{SETS}/after")["status"]["readyReplicas"] == 2, 60)
        assert "counts as gone" not in one.output + two.output


def test_servers_start_on_a_full_etcd_to_read_and_delete_and_join_once_it_is_freed(tmp_path):
    with running_etcd(tmp_path / "etcd", 1, "--quota-backend-bytes=4000000") as full, ExitStack() as stack:
        flags = "--store", full.url(), "--hollow-nodes", 1
        (tmp_path / "later.json").write_text(json.dumps({"apiVersion": "v1", "kind": "ConfigMap", **named("later")}))
        old = stack.enter_context(Hushkube(tmp_path / "old", *flags))
        old.api().create(MAPS, named("big"))
        old.api().create(SETS, replica_set("before", 1))
        until(lambda: old.api().get(f"{SETS}/before")["status"]["readyReplicas"])
        full.fill()
        assert old.api().request("DELETE", BUILT_IN).code == 200  # so that a start has something to make
        old.kill()
        old.start()
        new = stack.enter_context(Hushkube(tmp_path / "new", *flags, "-f", tmp_path / "later.json"))
        assert "can only be read and deleted" in old.output and "can only be read and deleted" in new.output
        assert new.api().request("POST", MAPS, named("more")).code == 500
        new.kubectl("delete", "configmap", "big")
        assert old.api().request("GET", f"{MAPS}/big").code == 404
        old.kubectl("delete", "pods", "--all", "--force")
        assert new.api().items(PODS) == []
        full.free()
        api = new.api()
        until(lambda: api.get(f"{MAPS}/later") and api.get(BUILT_IN) and ports_of(api) == {old.port, new.port}, 60)
        until(lambda: all(metric(server, "hushkube_attached_nodes") == 1 for server in (old, new)), 60)
        until(lambda: sum(map(is_ready, api.items(PODS))) == 1, 60)


def test_a_server_whose_watches_stall_answers_503_and_recovers(etcd, tmp_path):
    with (
        WatchStaller(etcd.members[0].port) as staller,
        Hushkube(tmp_path / "data", "--store", f"etcd://{staller.endpoint}/stalled") as server,
    ):
        api = server.api()
        staller.is_stalling = True
        assert api.request("POST", MAPS, named("unseen")).code == 503
        assert "stalled" in server.output
        staller.is_stalling = False
        until(lambda: api.request("POST", SETS, replica_set("after", 1)).code in (201, 409), 60)
        until(lambda: api.items(PODS), 60)


def test_a_password_comes_from_the_url_a_file_or_the_environment_and_is_never_shown(tmp_path, monkeypatch):
    with running_etcd(tmp_path / "etcd", 1, "--bcrypt-cost=4") as guarded:
        guarded.require_login("kube", "s@me/1", "/")
        endpoint = guarded.members[0].endpoint
        (tmp_path / "password").write_text("s@me/1\n")
        with Hushkube(tmp_path / "one", "--store", f"etcd://kube:s%40me%2F1@{endpoint}") as one:
            one.api().create(MAPS, named("kept"))
            hushkube("backup", tmp_path / "backup", "--data-dir", one.folder)
        copy = "--store", guarded.url("copy"), "--etcd-user", "kube"
        by_file = "--etcd-password-file", tmp_path / "password"
        hushkube("restore", tmp_path / "backup", "--data-dir", tmp_path / "two", *copy, *by_file)
        monkeypatch.setenv("HUSHKUBE_ETCD_PASSWORD", "s@me/1")
        with Hushkube(tmp_path / "two", *copy) as two:
            assert two.api().get(f"{MAPS}/kept")
        wrong = refusal("--data-dir", tmp_path / "three", "--store", f"etcd://kube:s@me/2@{endpoint}")
        assert "password is wrong" in wrong and "me/" not in wrong + one.output + two.output


def test_a_folder_of_another_cluster_is_refused_and_left_as_it_is(etcd, servers, tmp_path):
    with Hushkube(tmp_path / "lone") as lone:
        pass
    before = {path: path.read_bytes() for path in (lone.kubeconfig, *(lone.folder / "pki").iterdir())}
    assert "keys of another cluster" in refusal("--data-dir", lone.folder, "--store", etcd.url())
    assert {path: path.read_bytes() for path in before} == before


def test_a_wrong_or_forgotten_store_never_brings_up_an_empty_cluster(etcd, tmp_path):
    folder = tmp_path / "data"
    store = ("--store", etcd.url("moved"))
    with Hushkube(folder) as lone:
        lone.api().create(MAPS, named("kept"))
    assert "hushkube backup" in refusal("--data-dir", folder, *store)
    hushkube("backup", tmp_path / "backup", "--data-dir", folder)
    hushkube("restore", tmp_path / "backup", "--data-dir", folder, *store)
    with Hushkube(folder, *store) as moved:
        assert moved.api().get(f"{MAPS}/kept")
    assert "has been part of one" in refusal("--data-dir", folder, "--store", etcd.url("mistyped"))
    with Hushkube(folder) as forgetful:
        assert "has been on etcd" in forgetful.output
    for path in folder.glob("cluster.db*"):
        path.unlink()
    assert "give its --store" in refusal("--data-dir", folder)


def test_of_two_servers_on_copies_of_one_folder_the_older_stops(etcd, tmp_path):
    with Hushkube(tmp_path / "one", "--store", etcd.url("copied")) as one:
        shutil.copytree(one.folder, tmp_path / "two")
        with Hushkube(tmp_path / "two", "--store", etcd.url("copied")) as two:
            assert one.popen.wait(60) == 1 and "is a copy" in one.output
            assert leader_of([two])


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--store", "etcd"], "is not sqlite, memory or etcd://"),
        (["--store", "etcd://a:b"], "is not HOST:PORT"),
        (["--etcd-cafile", sys.executable], "need --store etcd://"),
        (["--store", "etcd://127.0.0.1:1", "--etcd-certfile", sys.executable], "go together"),
        (["--advertise-address", "0.0.0.0"], "nobody can reach"),
        (["--store", "etcd://u@127.0.0.1:1"], "needs a password"),
        (["--store", "https://u:sesame@127.0.0.1:1"], "'...@127.0.0.1:1' is not sqlite"),
    ],
    ids=["store", "endpoint", "no-etcd", "no-key", "address", "no-password", "hidden-password"],
)
def test_bad_flags_are_explained(flags, advice, tmp_path):
    assert advice in refusal("--data-dir", tmp_path, *flags)
