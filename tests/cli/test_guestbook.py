"""examples/guestbook.yaml on three nodes, for an ordinary user who has nothing but `hushkube start` and kubectl."""

import http.client
import os
import re
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from hushkube.api.kinds import DEPLOYMENTS, HORIZONTAL_POD_AUTOSCALERS, INGRESSES
from hushkube.node.keeper.id_maps import remove_tree
from tests.rigs.images import image_file
from tests.rigs.process import HUSHKUBE, Process, Reachable
from tests.rigs.users import NOBODY, as_user
from tests.rigs.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")]

EXAMPLE = Path(__file__).parents[2] / "examples/guestbook.yaml"


class Guestbook(Reachable):
    def __init__(self, home):
        self.home = home
        self.folder = home / "state/hushkube/clusters/default"
        self.kubeconfig = self.folder / "kubeconfig"

    def hushkube(self, *arguments):
        own = f"HOME={self.home}", f"XDG_STATE_HOME={self.home}/state", f"HUSHKUBE_IMAGE_STORE={self.home}/store"
        argv = [*as_user(subordinate=False), "env", "-u", "KUBECONFIG", *own, *HUSHKUBE, *arguments]
        command = Process(argv, self.home / "commands.log")
        command.start()
        assert command.popen.wait(200) == 0, command.output

    def visit(self, entry=None, host="guestbook.localhost"):
        [shown] = self.api().get(INGRESSES.path("default", "guestbook"))["status"]["loadBalancer"]["ingress"]
        with closing(http.client.HTTPConnection(shown["ip"], shown["ports"][0]["port"], timeout=60)) as connection:
            connection.request("POST" if entry else "GET", "/", entry and urlencode({"entry": entry}), {"Host": host})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def reaches(self, pod, service):
        done = self.kubectl("exec", pod, "--", "timeout", "3", "wget", "-qO-", f"http://{service}/", check=False)
        return done.returncode == 0


@pytest.fixture(scope="module")
def guestbook():
    home = Path(tempfile.mkdtemp(prefix="hushkube-guestbook-"))
    os.chown(home, NOBODY, NOBODY)
    image = image_file(home, "busybox:1.37")
    image.chmod(0o644)
    cluster = Guestbook(home)
    try:
        cluster.hushkube("start", "--nodes", "3", "--import-image", image, "--ingress-ports", "0,0")
        assert not cluster.kubectl("apply", "-f", EXAMPLE).stderr
        until(lambda: cluster.api().get(DEPLOYMENTS.path("default", "guestbook"))["status"]["readyReplicas"] >= 3)
        until(lambda: cluster.visit()[0] == 200)
        yield cluster
        assert "Traceback" not in (cluster.folder / "log").read_text()
    finally:
        with suppress(AssertionError):
            cluster.hushkube("delete")
        remove_tree(home)


def test_an_entry_is_shown_by_the_front_ends_of_all_three_nodes(guestbook):
    until(lambda: guestbook.visit("Grüße & <b>more</b>")[0] == 200)
    nodes = set()

    def has_seen_all():
        code, page = guestbook.visit()
        assert code == 200 and "<p>Grüße &amp; &lt;b&gt;more&lt;/b&gt;</p>" in page, page
        nodes.update(re.findall(r" on (\S+)</footer>", page))
        return len(nodes) == 3

    until(has_seen_all)
    assert guestbook.visit(host="other.localhost")[0] == 404


def test_the_policies_hold_between_pods_and_through_the_ingress(guestbook):
    guestbook.kubectl("run", "stranger", "--image=busybox:1.37")
    guestbook.kubectl("wait", "pod/stranger", "--for=condition=Ready", "--timeout=60s")
    guestbook.kubectl("create", "ingress", "back-door", "--rule=store.localhost/*=guestbook-store:http")
    code, text = guestbook.visit(host="store.localhost")
    assert code == 504 and "NetworkPolicy" in text
    assert not guestbook.reaches("stranger", "guestbook-store")
    assert not guestbook.reaches("stranger", "guestbook")
    guestbook.kubectl("delete", "networkpolicy", "guestbook-store")
    until(lambda: guestbook.visit(host="store.localhost")[0] == 200)
    until(lambda: guestbook.reaches("stranger", "guestbook-store"))
    guestbook.kubectl("apply", "-f", EXAMPLE)


def test_visitors_show_in_top_and_make_the_autoscaler_add_front_ends(guestbook):
    api = guestbook.api()

    def has_grown():
        for _ in range(20):
            guestbook.visit()
        return api.get(DEPLOYMENTS.path("default", "guestbook"))["status"]["readyReplicas"] > 3

    until(has_grown, 180, 0)
    assert api.get(HORIZONTAL_POD_AUTOSCALERS.path("default", "guestbook"))["status"]["desiredReplicas"] > 3
    assert "guestbook-store-0" in guestbook.kubectl("top", "pods").stdout
    assert len(guestbook.kubectl("top", "nodes", "--no-headers").stdout.splitlines()) == 3
