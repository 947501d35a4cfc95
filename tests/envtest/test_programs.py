"""The stand-ins, started as envtest starts them."""

import os
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import has_condition
from hushkube.api.wellknown import TESTING_PATH
from hushkube.envtest.assets import write_assets
from tests.rigs.api import Api
from tests.rigs.bodies import named, pod
from tests.rigs.certificates import certify
from tests.rigs.envtest import ControlPlane, DidNotStart
from tests.rigs.process import processes
from tests.rigs.waiting import until

CONFIG_MAPS = k.CONFIG_MAPS.path("default")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def assets(tmp_path):
    folder = tmp_path / "it's a folder"
    write_assets(folder)
    return folder


def stand_ins():
    return processes(lambda command, _: b"hushkube.envtest" in command)


def with_extras(words):
    return {**os.environ, "HUSHKUBE_ENVTEST": words}


def test_users_come_from_certificates_and_nothing_runs_but_the_api(assets, tmp_path):
    with ControlPlane(assets, tmp_path) as plane:
        api = plane.api()
        assert len(api.items(k.NAMESPACES.path())) == 4
        assert api.items(k.NODES.path()) == api.items(k.SERVICE_ACCOUNTS.path()) == []
        assert api.request("POST", TESTING_PATH + "advance", {"seconds": 1}).code == 404
        user = Api(plane.add_user("dev", "team"))
        assert user.request("GET", CONFIG_MAPS).code == 403
        assert "team" in user.create(k.SELF_SUBJECT_REVIEWS.path(), {})["status"]["userInfo"]["groups"]
        etcd = HTTPConnection("127.0.0.1", plane.etcd_port)
        etcd.request("POST", "/v3/kv/range")
        assert b"holds no keys" in etcd.getresponse().read()
        etcd.close()
    assert "Traceback" not in plane.output("kube-apiserver") + plane.output("etcd")
    assert not (assets / "errors.log").exists()


def test_objects_outlive_a_restart_which_an_open_watch_does_not_delay(assets, tmp_path):
    with ControlPlane(assets, tmp_path, "--authorization-mode=AlwaysAllow") as plane:
        made = Api(plane.add_user("anyone")).create(CONFIG_MAPS, named("a"))
        with plane.api().watch(CONFIG_MAPS):
            plane.stop("kube-apiserver")
        plane.start_server()
        assert plane.api().items(CONFIG_MAPS)[0]["metadata"] == made["metadata"]


def test_a_second_server_on_one_etcd_is_refused(assets, tmp_path):
    with ControlPlane(assets, tmp_path / "one") as first:
        second = ControlPlane(assets, tmp_path / "two")
        second.etcd_port = first.etcd_port
        with pytest.raises(DidNotStart, match="another kube-apiserver"):
            second.start_server()


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--audit-log-path=-", "cannot honour --audit-log-path"),
        ("--enable-admission-plugins=AlwaysPullImages", "AlwaysPullImages cannot be enabled"),
    ],
)
def test_a_refusal_is_also_in_a_file(assets, tmp_path, flag, words):
    with pytest.raises(DidNotStart, match=words), ControlPlane(assets, tmp_path, flag):
        pass
    (line,) = (assets / "errors.log").read_text().splitlines()
    assert line.startswith("kube-apiserver: ") and words in line


def test_token_keys_that_do_not_belong_together_are_refused(assets, tmp_path):
    (tmp_path / "other.crt").write_bytes(certify("other").pem)
    flag = f"--service-account-key-file={tmp_path / 'other.crt'}"
    plane = ControlPlane(assets, tmp_path, flag, without=["service-account-key-file"])
    with pytest.raises(DidNotStart, match="two halves"), plane:
        pass


def test_the_data_of_a_real_etcd_is_refused_and_left_alone(assets, tmp_path):
    (tmp_path / "etcd/member").mkdir(parents=True)
    with pytest.raises(DidNotStart, match="real etcd"), ControlPlane(assets, tmp_path):
        pass
    assert os.listdir(tmp_path / "etcd") == ["member"]


def test_both_programs_end_with_a_test_process_that_is_killed(assets, tmp_path):
    script = (
        "import sys, pathlib; from tests.rigs.envtest import ControlPlane; "
        "plane = ControlPlane(*map(pathlib.Path, sys.argv[1:])).__enter__(); "
        "print(*(each.pid for each in plane.processes.values()), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, assets, tmp_path], cwd=ROOT, **pipes) as suite:
        pids = set(map(int, suite.stdout.readline().split()))
        before = pids & stand_ins()
        suite.send_signal(signal.SIGKILL)
    assert len(before) == 2
    until(lambda: not pids & stand_ins())


def test_garbage_and_namespaces_can_be_collected_with_nothing_else_running(assets, tmp_path):
    with ControlPlane(assets, tmp_path, env=with_extras("gc")) as plane:
        api = plane.api()
        uid = api.create(CONFIG_MAPS, named("owner"))["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}
        api.create(CONFIG_MAPS, named("child", ownerReferences=[owner]))
        api.create(k.NAMESPACES.path(), named("shop", ""))
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        api.create(k.PERSISTENT_VOLUME_CLAIMS.path("shop"), {**named("a", "shop"), "spec": claim})
        api.call("DELETE", f"{CONFIG_MAPS}/owner")
        api.call("DELETE", k.NAMESPACES.path("", "shop"))
        until(lambda: not api.items(CONFIG_MAPS) and len(api.items(k.NAMESPACES.path())) == 4)
        assert api.items(k.SERVICE_ACCOUNTS.path()) == []


def test_controllers_nodes_and_faults_can_be_added(assets, tmp_path):
    with ControlPlane(assets, tmp_path, env=with_extras("controllers, nodes=2, faults")) as plane:
        api = plane.api()
        template = pod("", labels={"app": "web"})
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
        until(lambda: [node["spec"].get("taints") for node in api.items(k.NODES.path())] == [None, None])
        api.create(k.DEPLOYMENTS.path("default"), {**named("web"), "spec": spec})

        def serving():
            return [each["spec"]["nodeName"] for each in api.items(k.PODS.path()) if has_condition(each, "Ready")]

        (first,) = until(serving)
        api.create(TESTING_PATH + "kill-node", {"node": first})
        api.create(TESTING_PATH + "advance", {"seconds": 400})
        until(lambda: serving() and first not in serving())
        assert api.get(k.CLUSTER_ROLES.path("", "view"))["rules"]
    assert "Traceback" not in plane.output("kube-apiserver")
