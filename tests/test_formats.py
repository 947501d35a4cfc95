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
