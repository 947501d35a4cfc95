import gzip
import json
import os
import shutil
import signal
import threading
from itertools import count

import pytest

from tests.rigs.api import account_token
from tests.rigs.etcd import running_etcd
from tests.rigs.process import HUSHKUBE, Hushkube, Process, hushkube
from tests.rigs.waiting import until

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


def revision(obj):
    return int(obj["metadata"]["resourceVersion"])


def contents(api):
    return {item["metadata"]["name"]: (item["metadata"]["uid"], item["data"]) for item in api.items(CONFIG_MAPS)}


def refusal(*arguments):
    done = hushkube(*arguments, check=False)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup, taken from a folder whose cluster has stopped."""
    folder = tmp_path_factory.mktemp("saved")
    with Hushkube(folder / "data") as cluster:
        cluster.api().create(CONFIG_MAPS, {"metadata": {"name": "kept"}, "data": {"text": "line\nbreak ☃"}})
    hushkube("backup", folder / "backup", "--data-dir", cluster.folder)
    return folder / "backup"


def test_a_backup_under_writes_shows_one_moment(tmp_path):
    def write_in_turn():
        """So at any moment the ConfigMap is level with the Secret or one ahead, and far from it in a backup."""
        for n in count(1):
            for path in (f"{CONFIG_MAPS}/a", "/api/v1/namespaces/default/secrets/z"):
                api.call("PATCH", path, {"metadata": {"labels": {"n": str(n)}}})
            if done.is_set():
                return

    with Hushkube(tmp_path / "first") as cluster:
        api = cluster.api()
        done = threading.Event()
        api.create(CONFIG_MAPS, {"metadata": {"name": "a"}})
        for n in range(20):
            api.create(CONFIG_MAPS, {"metadata": {"name": f"bulk-{n}"}, "data": {"x": "x" * 900_000}})
        api.create("/api/v1/namespaces/default/secrets", {"metadata": {"name": "z"}})
        (writer := threading.Thread(target=write_in_turn)).start()
        until(lambda: "labels" in api.get("/api/v1/namespaces/default/secrets/z")["metadata"])
        hushkube("backup", tmp_path / "backup", "--kubeconfig", cluster.kubeconfig)
        done.set()
        writer.join()
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
    hushkube("restore", tmp_path / "backup", "--data-dir", tmp_path / "second")
    with Hushkube(tmp_path / "second") as restored:
        first, last = (
            restored.api().get(f"/api/v1/namespaces/default/{name}") for name in ("configmaps/a", "secrets/z")
        )
        assert int(first["metadata"]["labels"]["n"]) - int(last["metadata"]["labels"]["n"]) in (0, 1)


def test_a_cluster_moves_to_etcd_and_back_with_its_credentials_and_revisions_only_go_forward(tmp_path):
    backup = tmp_path / "backup"
    port = None
    with running_etcd(tmp_path / "etcd") as etcd:
        for number, store in enumerate(("sqlite", etcd.url(), "sqlite")):
            cluster = Hushkube(tmp_path / f"data-{number}", "--store", store, port=port)
            if number:
                hushkube("restore", backup, "--data-dir", cluster.folder, "--store", store)
            with cluster:
                if not number:
                    api = cluster.api()
                    port = cluster.port
                    had = {}
                    newest = 0
                    token = account_token(api, "mover")
                else:
                    assert contents(api) == had and min(map(revision, api.items(CONFIG_MAPS))) > newest
                    with api.watch(CONFIG_MAPS, resourceVersion=newest) as events:
                        assert next(events)["object"]["code"] == 410
                    assert api.request("GET", "/api", headers={"Authorization": f"Bearer {token}"}).code == 200
                api.create(CONFIG_MAPS, {"metadata": {"name": f"m{number}"}, "data": {"n": str(number)}})
                had = contents(api)
                hushkube("backup", backup, "--data-dir", cluster.folder)
                newest = revision(api.create(CONFIG_MAPS, {"metadata": {"name": "too-late"}, "data": {"a": ""}}))
        assert "already holds a cluster" in refusal(
            "restore", backup, "--data-dir", tmp_path / "x", "--store", etcd.url()
        )


def test_the_database_that_a_cluster_left_for_etcd_is_not_taken_for_it(saved, tmp_path):
    folder = shutil.copytree(saved.parent / "data", tmp_path / "data")
    with running_etcd(tmp_path / "etcd") as etcd:
        hushkube("restore", saved, "--data-dir", folder, "--store", etcd.url())
        with Hushkube(folder, "--store", etcd.url()) as cluster:
            assert cluster.api().get(f"{CONFIG_MAPS}/kept")
    assert "has been on etcd" in refusal("backup", tmp_path / "backup", "--data-dir", folder)


def test_a_second_restore_of_one_file_goes_past_the_first(saved, tmp_path):
    newest = 0
    for name in ("first", "second"):
        hushkube("restore", saved, "--data-dir", tmp_path / name)
        with Hushkube(tmp_path / name) as cluster:
            kept = cluster.api().get(f"{CONFIG_MAPS}/kept")
            assert kept["data"] == {"text": "line\nbreak ☃"} and revision(kept) > newest
            newest = revision(cluster.api().create(CONFIG_MAPS, {"metadata": {"name": "new"}}))


def repacked(change):
    return lambda data: gzip.compress(change(gzip.decompress(data)))


def with_entry(key, value):
    line = json.dumps({"type": "object", "key": key, "value": value}).encode()
    return repacked(lambda text: text.replace(text.split(b"\n")[5], line))


SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "b", "uid": "u"}}
SPOILED = {
    "empty": (lambda data: b"", "is not a backup"),
    "other text": (lambda data: b"kind: Pod\n", "is not a backup"),
    "other gzip": (lambda data: gzip.compress(b'{"a": 1}\n'), "is not a backup"),
    "cut short": (lambda data: data[:-100], "damaged or incomplete"),
    "a byte changed": (lambda data: data[:-300] + bytes([data[-300] ^ 1]) + data[-299:], "damaged or incomplete"),
    "no last line": (repacked(lambda text: text[: text.rindex(b'{"type":"end"')]), "ends too soon"),
    "a line missing": (repacked(lambda text: text.replace(text.split(b"\n")[5] + b"\n", b"")), "count of objects"),
    "no object": (with_entry("secrets/a/b", [1]), "Expected `object`"),
    "no name": (with_entry("secrets/a/b", SECRET | {"metadata": {}}), "'secrets/a/b': Object missing"),
    "another name": (with_entry("secrets/a/c", SECRET), "of another name"),
    "a short key": (with_entry("secrets", SECRET), "of another name"),
    "a line twice": (repacked(lambda text: text.replace(*text.split(b"\n")[5:7])), "twice"),
    "a revision too large": (
        repacked(lambda text: text.replace(b'"revision":', b'"revision":' + b"9" * 18, 1)),
        "revision",
    ),
    "newer": (repacked(lambda text: text.replace(b'"format":1', b'"format":3', 1)), "from a newer hushkube"),
}


@pytest.mark.parametrize("fault", SPOILED)
def test_restore_refuses_a_spoiled_file_and_makes_nothing(saved, tmp_path, fault):
    spoil, complaint = SPOILED[fault]
    (tmp_path / "backup").write_bytes(spoil(saved.read_bytes()))
    assert complaint in refusal("restore", tmp_path / "backup", "--data-dir", tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_restore_replaces_no_cluster_and_no_keys(saved, tmp_path):
    with Hushkube(tmp_path / "data") as cluster:
        assert "in use" in refusal("restore", saved, "--data-dir", cluster.folder)
    assert "is not empty" in refusal("restore", saved, "--data-dir", cluster.folder)
    for path in cluster.folder.glob("cluster.db*"):
        path.unlink()
    assert "keys of another cluster" in refusal("restore", saved, "--data-dir", cluster.folder)
    assert not list(cluster.folder.glob("cluster.db*"))


def test_a_backup_that_fails_leaves_what_was_there(saved, tmp_path):
    data = saved.parent / "data"
    (tmp_path / "notes").write_text("mine")
    shutil.copy(saved, tmp_path / "older")
    assert "was not replaced" in refusal("backup", tmp_path / "notes", "--data-dir", data)
    assert "No such file" in refusal("backup", tmp_path / "no/folder", "--data-dir", data)
    assert "holds no cluster.db" in refusal("backup", tmp_path / "older", "--data-dir", tmp_path / "nothing")
    with Hushkube(tmp_path / "data", "--store", "memory") as cluster:
        weak = cluster.kubeconfig.read_text().replace(cluster.api().credentials.token, "wrong")
        (cluster.folder / "weak").write_text(weak)
        assert "Unauthorized" in refusal("backup", tmp_path / "older", "--kubeconfig", cluster.folder / "weak")
    assert "give its --data-dir" in refusal("backup", tmp_path / "older", "--kubeconfig", cluster.kubeconfig)
    assert ((tmp_path / "notes").read_text(), (tmp_path / "older").read_bytes()) == ("mine", saved.read_bytes())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "data.log", "notes", "older"]


def test_a_link_is_written_through_and_streams_are_refused(saved, tmp_path, monkeypatch):
    data = "--data-dir", saved.parent / "data"
    monkeypatch.chdir(tmp_path)
    os.symlink(shutil.copy(saved, "older"), "latest")
    before = os.stat("older").st_ino
    hushkube("backup", "latest", *data)
    assert os.path.islink("latest") and os.stat("older").st_ino != before
    os.mkfifo("pipe")
    for command in ("backup", "restore"):
        assert "not a plain file" in refusal(command, "pipe", *data)
        assert "not a stream" in hushkube(command, "-", *data, check=False).stderr
    assert sorted(os.listdir()) == ["latest", "older", "pipe"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_backup_that_is_stopped_leaves_no_file(tmp_path, number):
    (folder := tmp_path / "backups").mkdir()
    with Hushkube(tmp_path / "data", "--store", "memory") as cluster:
        cluster.send(signal.SIGSTOP)
        argv = [*HUSHKUBE, "backup", folder / "backup", "--kubeconfig", cluster.kubeconfig]
        with Process(argv, tmp_path / "backup.log") as backup:
            until(lambda: any(folder.iterdir()))
            backup.send(number)
            assert backup.popen.wait(30) and not any(folder.iterdir())
