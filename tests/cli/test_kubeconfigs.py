"""Our commands with kubeconfigs as kubectl users keep them."""

import json
import os
import pwd
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hushkube.base.env import Env
from hushkube.cli.sudo import share_kubeconfig
from hushkube.client.blocking import BlockingClient
from hushkube.client.credentials import Credentials
from hushkube.client.http import connect
from hushkube.client.kubeconfig import load_kubeconfig, read_kubeconfig
from tests.rigs.bodies import named, pod
from tests.rigs.ports import free_port
from tests.rigs.process import HUSHKUBE, NOBODY, Hushkube, hushkube
from tests.rigs.proxy import running_proxy
from tests.rigs.waiting import until

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("cluster") / "data", runtime="hollow") as started:
        yield started


def variant(started, folder, **changes):
    """The cluster's kubeconfig, with more fields in its `cluster`, `user` or `context`."""
    config = read_kubeconfig(started.kubeconfig)
    for what, fields in changes.items():
        config[f"{what}s"][0][what] |= fields
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


def test_a_second_start_keeps_what_the_user_has_set(tmp_path):
    with Hushkube(tmp_path / "data") as first:
        first.kubectl("config", "set-context", "--current", "--namespace", "shop")
        first.kubectl("config", "set-cluster", "work", "--server", f"https://127.0.0.1:{free_port()}")
        first.kubectl("config", "set-context", "work", "--cluster", "work")
        first.kubectl("config", "use-context", "work")
    with Hushkube(tmp_path / "data") as second:
        assert second.kubectl("config", "current-context").stdout == "work\n"
        assert "in shop namespace" in second.kubectl("--context", "hushkube", "get", "pods").stderr
        assert "Saved" in hushkube("backup", tmp_path / "backup", "--data-dir", second.folder).stdout


def test_a_list_of_kubeconfigs_is_merged_and_its_namespace_is_the_default(cluster, tmp_path):
    api = cluster.api()
    api.create("/api/v1/namespaces", named("shop", ""))
    until(lambda: api.request("POST", "/api/v1/namespaces/shop/pods", pod("till") | named("till", "shop")).code == 201)
    (tmp_path / "mine").write_text(
        "current-context: shop\n"
        "contexts: [{name: shop, context: {cluster: hushkube, user: hushkube-admin, namespace: shop}}]"
    )
    variables = os.environ | {"KUBECONFIG": f"{tmp_path}/absent:{tmp_path}/mine::{cluster.kubeconfig}"}
    assert "Pod shop/till" in subprocess.check_output([*HUSHKUBE, "why", "till"], env=variables, text=True)


async def test_both_clients_act_as_the_user_that_the_kubeconfig_names(cluster, tmp_path):
    acting = {"as": "jo", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"shop.test/till": ["1", "2"]}}
    credentials = load_kubeconfig(variant(cluster, tmp_path, user=acting))
    expected = {
        "username": "jo",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"shop.test/till": ["1", "2"]},
    }
    assert BlockingClient(credentials, "test").request("POST", WHO, {})["status"]["userInfo"] == expected
    async with connect(credentials, Env(), "test") as client:
        assert (await client.transport.request("POST", WHO, body={}))["status"]["userInfo"] == expected


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_both_clients_go_through_the_proxy(cluster, tmp_path, scheme):
    with running_proxy(cluster.port) as proxy:
        hidden = {
            "server": "https://hidden.test:6443",
            "tls-server-name": "localhost",
            "proxy-url": f"{scheme}://127.0.0.1:{proxy.server_address[1]}",
        }
        credentials = load_kubeconfig(variant(cluster, tmp_path, cluster=hidden))
        assert BlockingClient(credentials, "test").request("GET", "/version")["minor"] == "34"
        async with connect(credentials, Env(), "test") as client:
            assert (await client.transport.request("GET", "/version"))["minor"] == "34"
        assert proxy.asked == ["hidden.test:6443"] * 2


def test_a_proxy_that_is_down_is_named(cluster, tmp_path):
    config = variant(cluster, tmp_path, cluster={"proxy-url": f"http://me:secret@127.0.0.1:{free_port()}"})
    refusal = hushkube("top", "--once", "--kubeconfig", config, check=False).stderr
    assert "proxy failed" in refusal
    assert "secret" not in refusal


def test_a_simulated_pods_log_says_so(cluster):
    cluster.kubectl("run", "quiet", "--image=unused")
    cluster.kubectl("wait", "--for=condition=Ready", "pod/quiet", "--timeout=60s")
    [line] = cluster.kubectl("logs", "quiet").stdout.splitlines()
    assert "this pod is simulated" in line
    assert cluster.kubectl("logs", "quiet", "--tail=0").stdout == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can have come through sudo")
def test_the_user_who_ran_sudo_gets_a_kubeconfig_of_their_own(monkeypatch, caplog):
    with TemporaryDirectory() as home:
        user = pwd.struct_passwd(("jo", "x", NOBODY, NOBODY, "", home, "/bin/sh"))
        monkeypatch.setattr(pwd, "getpwuid", lambda uid: user)
        credentials = Credentials("https://127.0.0.1:1", "CA", "token")
        assert share_kubeconfig(str(NOBODY), Path("/data"), credentials) is None  # the folder is still root's
        assert "kubectl needs sudo too" in caplog.text
        os.chown(home, NOBODY, NOBODY)
        path = share_kubeconfig(str(NOBODY), Path("/data"), credentials)
        assert path.parent == Path(home, ".kube")
        assert (path.stat().st_uid, path.parent.stat().st_uid, path.stat().st_mode & 0o777) == (NOBODY, NOBODY, 0o600)
        assert read_kubeconfig(path)["users"][0]["user"] == {"token": "token"}
