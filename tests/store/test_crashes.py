"""A real server on SQLite is killed, or its disk fails. HUSHKUBE_CRASHES=200 gives the full run."""

import os
import random
import resource
import subprocess
import time
from pathlib import Path

import pytest

from tests.rigs.histories import History
from tests.rigs.process import Hushkube, Process
from tests.rigs.waiting import until

CRASHES = int(os.environ.get("HUSHKUBE_CRASHES", "8"))
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


def bulky(name):
    return {"metadata": {"name": name}, "data": {"bulk": "x" * 100_000}}


@pytest.mark.timeout(60 + 10 * CRASHES)
def test_no_acknowledged_write_is_lost_to_sigkill_and_a_watcher_sees_each_once(tmp_path):
    chance = random.Random(7)
    with Hushkube(tmp_path / "data") as cluster, History([cluster.api()], seed=7).recording() as history:
        for _ in range(CRASHES):
            history.after(chance.randint(1, 120))
            time.sleep(chance.uniform(0, 0.005))
            cluster.kill()
            cluster.start()
        history.after(20)
    assert sum(done.code is None for done in history.operations) >= CRASHES


@pytest.mark.parametrize("made", ["cluster.db", "pki/ca.key", "kubeconfig", "cluster.db-mark"])
def test_a_first_start_that_is_killed_is_finished_by_the_next(tmp_path, made):
    cluster = Hushkube(tmp_path / "data")
    Process.start(cluster)
    until((cluster.folder / made).exists, 60, 0.0005)
    cluster.kill()
    with cluster:
        assert cluster.api().get("/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"] == "10.96.0.1"


def write_until_refused(api):
    stored = []
    while (reply := api.request("POST", CONFIG_MAPS, bulky(f"m{len(stored)}"))).code == 201:
        stored.append(reply.json["metadata"]["name"])
        assert len(stored) < 200
    return stored, reply


def names(api):
    return {item["metadata"]["name"] for item in api.items(CONFIG_MAPS)} - {"kube-root-ca.crt"}


def fails_clearly_and_recovers(cluster, cause, mend):
    api = cluster.api()
    with api.watch(CONFIG_MAPS, fieldSelector="metadata.name=later") as events:
        stored, refusal = write_until_refused(api)
        assert (refusal.code, refusal.json["kind"]) == (500, "Status") and cause in refusal.json["message"]
        assert api.request("POST", CONFIG_MAPS, bulky("refused")).code == 500
        assert stored and names(api) == set(stored)
        mend()
        api.create(CONFIG_MAPS, bulky("later"))
        assert next(events)["type"] == "ADDED"
    assert cluster.output.count("cannot write") == cluster.output.count("takes writes again") >= 1
    return {*stored, "later"}


def test_an_io_error_fails_writes_clearly_while_reads_go_on_and_it_recovers(tmp_path):
    with Hushkube(tmp_path / "data") as cluster:
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(cluster.popen.pid, resource.RLIMIT_FSIZE, (3 << 20, usual[1]))
        kept = fails_clearly_and_recovers(
            cluster, "disk I/O error", lambda: resource.prlimit(cluster.popen.pid, resource.RLIMIT_FSIZE, usual)
        )
        cluster.kill()
        cluster.start()
        assert names(cluster.api()) == kept


def test_a_full_disk_fails_writes_clearly_while_reads_go_on_and_it_recovers(tmp_path):
    cluster = Hushkube(tmp_path / "data")
    cluster.folder.mkdir()
    small_disk = 'mount -t tmpfs -o size=6m tmpfs "$0" && head -c 3000000 /dev/zero >"$0/ballast" && exec "$@"'
    cluster.argv = ["unshare", "-Urm", "sh", "-c", small_disk, str(cluster.folder), *cluster.argv]
    with cluster:
        inside = Path(f"/proc/{cluster.popen.pid}/root{cluster.folder}")
        cluster.kubeconfig = inside / "kubeconfig"
        fails_clearly_and_recovers(cluster, "disk is full", (inside / "ballast").unlink)


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "stopped"])
def test_a_start_on_a_full_disk_says_so_in_one_line(tmp_path, is_new):
    cluster = Hushkube(tmp_path / "data")
    source = Hushkube(tmp_path / "source")
    cluster.folder.mkdir()
    source.folder.mkdir()
    if not is_new:
        source.start()
        source.stop()
    fill = (
        'mount -t tmpfs -o size=6m tmpfs "$0" && cp -r "$1/." "$0"; cat /dev/zero >"$0/ballast" 2>&-; shift; exec "$@"'
    )
    argv = ["unshare", "-Urm", "sh", "-c", fill, cluster.folder, source.folder, *cluster.argv]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "disk is full" in done.stderr, done.stderr


def garble(path, at, size=600):
    with open(path, "r+b") as file:
        file.seek(int(at * path.stat().st_size) // 4096 * 4096)
        file.write(b"\xa5" * size)


DAMAGE = {
    "the log is garbled": ("kill", lambda folder: garble(folder / "cluster.db-wal", 0.5)),
    "the log's head is garbled": ("kill", lambda folder: garble(folder / "cluster.db-wal", 0)),
    "the log is gone": ("kill", lambda folder: (folder / "cluster.db-wal").unlink()),
    "the file is empty": ("kill", lambda folder: (folder / "cluster.db").write_bytes(b"")),
    "the file is gone": ("stop", lambda folder: (folder / "cluster.db").unlink()),
    "a page is garbled": ("stop", lambda folder: garble(folder / "cluster.db", 0.5)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_refused_with_advice_and_left_as_it_is(tmp_path, damage):
    (ending, spoil) = DAMAGE[damage]
    cluster = Hushkube(tmp_path / "data")
    cluster.start()
    getattr(cluster, ending)()
    spoil(cluster.folder)
    kept = [path for path in cluster.folder.glob("cluster.db*") if path.suffix != ".db-shm"]
    before = [path.read_bytes() for path in kept]
    done = subprocess.run(cluster.argv, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert "is damaged" in done.stderr and "hushkube restore" in done.stderr
    assert [path.read_bytes() for path in kept] == before
