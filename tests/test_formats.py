"""What earlier releases stored opens whole."""

import json
import tarfile
from pathlib import Path

import pytest

from hushkube.api.objects import has_condition
from tests.rigs.process import Hushkube, hushkube
from tests.rigs.waiting import until

FIXTURES = Path(__file__).parent / "fixtures"
PODS = "/api/v1/namespaces/shop/pods"
LEADS_TO_THE_SERVER = ("Endpoints", "kubernetes"), ("EndpointSlice", "kubernetes")


@pytest.fixture
def unpacked(tmp_path):
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


def assert_whole(cluster, unpacked, *, same_revisions):
    stored = json.loads((unpacked / "objects.json").read_bytes())["items"]
    kinds = ",".join({f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}" for obj in stored})
    served = json.loads(cluster.kubectl("get", kinds, "-A", "-o", "json", "--show-managed-fields").stdout)["items"]
    by_uid = {obj["metadata"]["uid"]: obj for obj in served}
    assert len(stored) > 50
    for obj in stored:
        found = by_uid[obj["metadata"]["uid"]]
        if not same_revisions:
            assert int(found["metadata"].pop("resourceVersion")) > int(obj["metadata"].pop("resourceVersion"))
        if (obj["kind"], obj["metadata"]["name"]) not in LEADS_TO_THE_SERVER:
            assert found == obj


def test_a_database_of_format_1(unpacked):
    with Hushkube(unpacked / "data", "--controllers", "") as cluster:
        assert_whole(cluster, unpacked, same_revisions=True)


def test_a_backup_of_format_1(unpacked):
    hushkube("restore", FIXTURES / "backup-1.gz", "--data-dir", unpacked / "restored")
    with Hushkube(unpacked / "restored", "--controllers", "") as cluster:
        assert_whole(cluster, unpacked, same_revisions=False)


def test_cel_that_only_an_earlier_release_accepted(tmp_path):
    with tarfile.open(FIXTURES / "cel-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    with Hushkube(tmp_path / "data", "--controllers", "") as cluster:
        assert_verdicts_of_the_release(cluster)


def assert_verdicts_of_the_release(cluster):
    api = cluster.api()

    def create(name, **spec):
        body = {"apiVersion": "shop.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}
        return api.request("POST", "/apis/shop.test/v1/namespaces/default/widgets", body)

    def assert_verdicts(name):
        assert create(name, count=1, label="a", sizes=list(range(1000))).code == 201
        causes = json.loads(create("bad", count=2, label="A", sizes=[2, 1, 1]).data)["details"]["causes"]
        failed = [cause["message"].rpartition(": ")[2] for cause in causes]
        assert failed == ["literal", "numbers", "format", "sort", "distinct", "range", "flatten"]
        assert b"failed calling webhook" in create("hooked", count=1, label="a", sizes=[0]).data

    assert_verdicts("first")
    for target, path, value in (
        ("crd/widgets.shop.test", "/spec/versions/0/schema/openAPIV3Schema/description", "new"),
        ("validatingwebhookconfiguration/unreachable", "/webhooks/0/timeoutSeconds", 5),
    ):
        cluster.kubectl("patch", target, "--type=json", "-p", json.dumps([{"op": "add", "path": path, "value": value}]))
    assert_verdicts("second")


def test_a_node_folder_of_format_1(unpacked):
    def restarted(pod):
        return has_condition(pod, "Ready") and pod["status"]["containerStatuses"][0]["restartCount"] == 1

    with Hushkube(unpacked / "data", runtime="process") as cluster:
        api = cluster.api()
        web = until(lambda: next(filter(restarted, api.items(PODS, labelSelector="app=web")), None))
        log = f"{PODS}/{web['metadata']['name']}/log"
        until(lambda: api.request("GET", log).data == b"start\n" * 4)  # the claim and the emptyDir each kept a line
        assert api.request("GET", log, previous="true").data == b"start\n" * 2
        assert api.request("GET", f"{PODS}/finished/log").data == b"all done\n"
        assert api.get(f"{PODS}/finished")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
