"""`hushkube up` with bad input, and with files as people save them."""

import json
import socket
import stat
import subprocess

import pytest

from hushkube import __version__
from tests.rigs.bodies import definition, named
from tests.rigs.process import HUSHKUBE, Hushkube

MAPS = "/api/v1/namespaces/default/configmaps"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  text: |\n    one\n    two\n"
POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - name: a\n    image: a\n"


def refusal(folder, *flags, stdin=""):
    """The one line with which a start fails."""
    argv = [*HUSHKUBE, "up", "--data-dir", folder, "--port", 0, "--runtime", "none", *flags]
    done = subprocess.run(list(map(str, argv)), input=stdin, text=True, capture_output=True, timeout=30)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and not done.stdout, done
    return done.stderr


def test_help_and_version():
    version, usage = (subprocess.check_output([*HUSHKUBE, flag], text=True) for flag in ("--version", "--help"))
    assert version.startswith(f"hushkube {__version__} ") and "up " in usage


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(tmp_path, "--port", taken.getsockname()[1])


def test_a_data_folder_that_is_locked_damaged_or_a_file(tmp_path):
    with Hushkube(folder := tmp_path / "data") as cluster:
        assert f"in use by process {cluster.popen.pid}" in refusal(folder)
    assert "not a folder" in refusal(cluster.kubeconfig)
    (folder / "pki/ca.crt").write_text("nonsense")
    assert "are damaged" in refusal(folder)
    (folder / "cluster.db").write_text("nonsense" * 100)
    assert "is damaged" in refusal(folder)


def test_an_unknown_controller_or_a_missing_file(tmp_path):
    assert "did you mean job" in refusal(tmp_path, "--controllers", "*,-jobb")
    assert "absent.yaml: No such file" in refusal(tmp_path, "-f", "absent.yaml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            POD + "    ports:\n    - containerPort: 70000\n",
            ("<stdin>:19:", "spec.containers[0].ports[0].containerPort"),
        ),
        (POD + "    command: 5\n", ("<stdin>:18:", "spec.containers[0].command")),
        (POD + "    imagePulPolicy: Never\n", ("<stdin>:18:", "imagePulPolicy")),
        (POD + "   bad: indent\n", ("<stdin>:18:",)),
        (POD.replace("Pod", '"P\\e[31mod"'), ("<stdin>:11:", "\\x1b[31m")),
        (POD.replace("v1", "apps/v1"), ("<stdin>:10:", "a Pod is in v1")),
    ],
)
def test_a_broken_manifest_is_named_by_line_and_field_and_nothing_is_applied(tmp_path, text, expected):
    line = refusal(tmp_path / "data", "-f", "-", stdin=MAP % "first" + "---\n" + text)
    assert all(part in line for part in expected), line
    database = tmp_path / "data/cluster.db"
    assert not database.exists() or b"configmaps/default/first" not in database.read_bytes()


def test_manifests_are_read_however_they_were_saved_and_applied_once(tmp_path):
    (folder := tmp_path / "manifests").mkdir()
    (folder / "plain.yaml").write_text(MAP % "plain")
    (folder / "windows.yml").write_bytes(
        ("\ufeff---\n# nothing\n---\n" + MAP % "windows" + "---\n").replace("\n", "\r\n").encode()
    )
    (folder / "notes.txt").write_text("not a manifest")
    custom = [
        {"apiVersion": "shop.test/v1", "kind": "Widget", **named("w", "later")},
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", **definition()},
        {"apiVersion": "v1", "kind": "Namespace", **named("later", "")},
    ]
    (folder / "list.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": custom}))
    with Hushkube(tmp_path / "data", "-f", folder) as cluster:
        api = cluster.api()
        before = [
            api.get(path)
            for path in (f"{MAPS}/plain", f"{MAPS}/windows", "/apis/shop.test/v1/namespaces/later/widgets/w")
        ]
        assert before[0]["data"] == before[1]["data"] == {"text": "one\ntwo\n"}
        cluster.kill()
        cluster.start()
        assert api.get(f"{MAPS}/windows") == before[1]


def test_secrets_on_disk_are_private(tmp_path):
    with Hushkube(tmp_path / "data") as cluster:
        files = [cluster.kubeconfig, *cluster.folder.glob("cluster.db*"), *(cluster.folder / "pki").iterdir()]
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
